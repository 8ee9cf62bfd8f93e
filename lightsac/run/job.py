"""One run, from its config to its last line of output."""

import gc
import math
import statistics
import tempfile
from contextlib import ExitStack

from lightsac.cluster import ddp
from lightsac.core import ranks, targets
from lightsac.core.errors import RunEnded, UserError, notice, require
from lightsac.core.results import read_results
from lightsac.run import process, resuming, summary
from lightsac.run.checkpoint_io import AtomicCheckpointIO
from lightsac.run.config import Config
from lightsac.run.fit import fit
from lightsac.run.folder import RunFolder
from lightsac.run.launch import Launch
from lightsac.run.loggers import require_one_run_under_an_agent
from lightsac.run.stored_settings import as_on_the_first_node
from lightsac.run.trainer import build_trainer, dev_run_updates


def run(config: Config, launch: Launch) -> float:
    """Returns the last evaluation's mean return, which is what a search maximises."""
    try:
        if not dev_run_updates(config):
            return _run(config, launch)
        if launch.from_python:
            raise UserError("trainer.fast_dev_run keeps no run to return. Give a small number of steps instead.")
        with tempfile.TemporaryDirectory() as scratch:  # as in Lightning, a trial run keeps and uploads nothing
            trial = {"run_dir": scratch, "logger": "csv", "wandb": type(config.wandb)()}
            return _run(config.model_copy(update=trial), launch)
    finally:
        if launch.in_sweep or launch.from_python:
            gc.collect()  # a Trainer, its model and its replay buffer refer to each other


def _run(config: Config, launch: Launch) -> float:
    folder = RunFolder(config.run_dir)
    members = {seed: RunFolder(folder.path / f"seed-{seed}") for seed in config.seeds or ()} or {config.seed: folder}
    with process.prepared(), targets.from_file(), ExitStack() as held:
        trainer = build_trainer(config, AtomicCheckpointIO())
        check_launch(config, launch, trainer.world_size)
        ddp.meet(trainer)
        resumed = ranks.from_first(lambda: config.plain() if folder.config.exists() else None)
        if resumed and ranks.index() > 0:
            config = as_on_the_first_node(config, resumed, (*ddp.OF_EACH_NODE, "trainer"))
        ranks.from_first(lambda: held.enter_context(folder.locked()) if trainer.is_global_zero else None)
        try:
            is_finished = ranks.from_first(lambda: resuming.is_finished(config, launch, folder, [*members.values()]))
        except resuming.OtherCode as error:
            if launch.from_python:  # the caller would take the old run for the new
                raise
            notice(str(error))  # a sweep goes on to its new jobs
            return math.nan
        if not is_finished:
            fit(config, trainer, folder, members, launch)
        elif trainer.is_global_zero:
            summary.say_already_finished(config)
    if not trainer.is_global_zero:
        return math.nan
    return outcome([*members.values()], kept=not dev_run_updates(config))


def outcome(members: list[RunFolder], kept: bool = True) -> float:
    """Of a run that has come to its end."""
    results = {member.path: read_results(member.results) for member in members}
    summary.say_ending(results, kept)
    failures = [f"{path} failed: {found.error}." for path, found in results.items() if found.error]
    if failures:
        raise RunEnded("\n".join(failures) + " The last good checkpoint, if one was saved, is kept.")
    return statistics.fmean(math.nan if x.return_mean is None else x.return_mean for x in results.values())


def check_launch(config: Config, launch: Launch, processes: int) -> None:
    if processes > 1 and launch.in_sweep:
        raise UserError("Under -m, each DDP process would repeat the whole sweep. Start DDP runs one at a time.")
    if processes > 1 and launch.from_python:
        raise UserError("Each DDP process would repeat the whole program. Start a DDP run from the command line.")
    for name in ("wandb", "tensorboard"):
        if name in config.loggers:
            require(name, name)
    if "wandb" in config.loggers:
        require_one_run_under_an_agent(several=launch.in_sweep or len(config.seeds or ()) > 1)
