"""One run, from its config to its last line of output."""

import gc
import math
import statistics
import tempfile
from contextlib import ExitStack

from lightsac.cluster import ddp
from lightsac.core import ranks
from lightsac.core.errors import RunEnded, UserError, require
from lightsac.run import process, resuming, summary
from lightsac.run.checkpoint_io import AtomicCheckpointIO
from lightsac.run.config import Config
from lightsac.run.fit import fit
from lightsac.run.folder import RunFolder
from lightsac.run.loggers import require_one_run_under_an_agent
from lightsac.run.trainer import build_trainer, dev_run_updates


def run(config: Config, to_go_on: str, in_sweep: bool = False) -> float:
    """Returns the last evaluation's mean return, which is what a search maximises."""
    try:
        if not dev_run_updates(config):
            return _run(config, to_go_on, in_sweep)
        with tempfile.TemporaryDirectory() as scratch:  # as in Lightning, a trial run keeps and uploads nothing
            trial = {"run_dir": scratch, "logger": "csv", "wandb": type(config.wandb)()}
            return _run(config.model_copy(update=trial), to_go_on, in_sweep)
    finally:
        if in_sweep:
            gc.collect()  # a Trainer, its model and its replay buffer refer to each other


def _run(config: Config, to_go_on: str, in_sweep: bool) -> float:
    with process.prepared():
        trainer = build_trainer(config, AtomicCheckpointIO())
        if in_sweep and trainer.world_size > 1:
            raise UserError("Under -m, each DDP process would repeat the whole sweep. Start DDP runs one at a time.")
        for name in {"wandb", "tensorboard"}.intersection(x for x in config.loggers if isinstance(x, str)):
            require(name, name)
        if "wandb" in config.loggers:
            require_one_run_under_an_agent(several=in_sweep or len(config.seeds or ()) > 1)
        folder = RunFolder(config.run_dir)
        members = {seed: RunFolder(folder.path / f"seed-{seed}") for seed in config.seeds or ()}
        members = members or {config.seed: folder}
        ddp.meet(trainer)
        with ExitStack() as held:
            ranks.from_first(lambda: held.enter_context(folder.locked()) if trainer.is_global_zero else None)
            if not ranks.from_first(lambda: resuming.is_finished(config, folder, list(members.values()))):
                fit(config, trainer, folder, members, to_go_on)
            elif trainer.is_global_zero:
                print(f"{folder.path} is already finished. Raise steps to go on.")
    if not trainer.is_global_zero:
        return math.nan
    results = {member.path: member.read_results() for member in members.values()}
    summary.print_ending(results, kept=not dev_run_updates(config))
    if failures := [f"{path} failed: {found['error']}." for path, found in results.items() if found["error"]]:
        raise RunEnded("\n".join(failures) + " The last good checkpoint, if one was saved, is kept.")
    returns = [found["return_mean"] for found in results.values()]
    return math.nan if None in returns else statistics.fmean(returns)
