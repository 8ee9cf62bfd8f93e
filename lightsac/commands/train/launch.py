"""From the command line, through Hydra's launcher, to one run for each job."""

import os
import shlex
import sys
from dataclasses import dataclass
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from lightsac.commands.train import stacked, sweep
from lightsac.commands.train.job_names import job_folder
from lightsac.core.errors import RunEnded, UserError
from lightsac.core.messages import activity
from lightsac.core.paths import CONF
from lightsac.core.secrets import concealed
from lightsac.run.compose import arguments, defaults, mistakes
from lightsac.run.compose.references import with_references
from lightsac.run.compose.request import config_of
from lightsac.run.compose.typos import refuse_typos
from lightsac.run.launch import Launch


@dataclass
class Job:
    """What Hydra calls. An object, because launchers pickle it for other processes."""

    argv: list[str]
    only_show: bool = False

    def run(self, composed: DictConfig) -> float | stacked.Planned:
        hydra_config = HydraConfig.get()
        if hydra_config.mode == RunMode.MULTIRUN:
            name = job_folder(list(hydra_config.overrides.task), self.argv, str(composed.run_dir))
            if hydra_config.launcher._target_ == stacked.TARGET:
                return self._plan(composed, hydra_config, name)
            with sweep.as_job(name, hydra_config):
                return self._train(composed, hydra_config, name)
        try:
            if self.only_show:
                return _show(composed, hydra_config)
            return self._train(composed, hydra_config)
        except (UserError, RunEnded) as error:
            raise sweep.PastHydra(error) from None

    def _train(self, composed: DictConfig, hydra_config: Any, job_name: str = "") -> float:
        with activity("Starting"):
            config = config_of(composed, hydra_config, job_folder=job_name)
            from lightsac.run import job  # with PyTorch, which a mistyped key need not wait for
        return job.run(config, self._launch(composed, in_sweep=bool(job_name)))

    def _plan(self, composed: DictConfig, hydra_config: Any, job_name: str) -> stacked.Planned:
        launch = self._launch(composed, in_sweep=True)
        try:
            return stacked.Planned(job_name, config_of(composed, hydra_config, job_folder=job_name), launch)
        except Exception as error:
            return stacked.Planned(job_name, error, launch)

    def _launch(self, composed: DictConfig, in_sweep: bool) -> Launch:
        words = ["lightsac", *map(arguments.without_secret, self.argv)]
        if "run_dir" not in map(arguments.key_of, self.argv):
            words.append(f"run_dir={composed.run_dir}")
        return Launch(to_go_on=shlex.join(words), in_sweep=in_sweep)


def main(argv: list[str]) -> None:
    defaults.register()
    stacked.register()
    sweep.maximise_by_default()
    arguments.choose_new_run_dir(argv)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach this function
    argv, only_show = arguments.without_cfg_job(argv)
    task = Job(argv, only_show)
    before, sys.argv = sys.argv, [sys.argv[0], *arguments.for_hydra(argv)]
    try:
        with mistakes.explained(), sweep.relaying_signals(argv):
            hydra.main(str(CONF), "config", version_base="1.3")(lambda config: task.run(config))()
    except sweep.PastHydra as carried:
        raise carried.error from None
    finally:
        sys.argv = before
    if arguments.is_sweep(argv) and not {"--cfg", "-c", "--info", "-i"} & set(argv):
        sweep.print_ending(arguments.run_dir_in(argv))


def _show(composed: DictConfig, hydra_config: Any) -> float:
    if composed.get("algo") or composed.get("init_from"):
        shown = config_of(composed, hydra_config, needs_task=False).plain()
    else:
        shown = concealed(with_references(composed), [])
        refuse_typos(shown)
    print(OmegaConf.to_yaml(OmegaConf.create(shown)), end="")
    return 0.0
