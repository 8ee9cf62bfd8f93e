"""`hydra/launcher=stacked`. It needs all configs before it trains, so each job passes through Hydra twice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from hydra._internal.callbacks import Callbacks
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, run_job, setup_globals
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict

from lightsac.commands.train import sweep
from lightsac.core.errors import UserError
from lightsac.core.messages import activity
from lightsac.run.config import Config
from lightsac.run.launch import Launch

TARGET = "hydra_plugins.lightsac.StackedLauncher"  # Hydra accepts only names in that package


@dataclass
class StackedSettings:
    _target_: str = TARGET
    max_jobs: int = 16  # in one stack


class Planned(NamedTuple):
    """What a job returns on its first pass."""

    name: str
    config: Config | Exception  # which is raised when the job's turn comes
    launch: Launch


def register() -> None:
    ConfigStore.instance().store("stacked", StackedSettings, group="hydra/launcher", provider="lightsac")
    Plugins.instance().class_name_to_class[TARGET] = StackedLauncher


class StackedLauncher(Launcher):
    def __init__(self, max_jobs: int) -> None:
        self.max_jobs = max_jobs

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        if self.max_jobs < 1:
            raise UserError(f"hydra.launcher.max_jobs={self.max_jobs} must be at least 1.")
        self.context, self.task_function, self.config = hydra_context, task_function, config

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        setup_globals()
        unwatched = replace(self.context, callbacks=Callbacks())
        with activity("Reading the jobs' settings"):
            configs = [self._composed(words, number) for number, words in enumerate(job_overrides, initial_job_idx)]
            plans = [_through_hydra(self.task_function, config, unwatched).return_value for config in configs]
            from lightsac.run.stack.groups import Job  # with PyTorch
            from lightsac.run.stack.sweep import StackedSweep

        jobs = {index: Job(x.config, x.launch) for index, x in enumerate(plans) if isinstance(x.config, Config)}
        stacks = StackedSweep(list(jobs.values()), self.max_jobs)

        def train(index: int, _: DictConfig) -> float:
            with sweep.as_job(plans[index].name, HydraConfig.get()):
                if index not in jobs:
                    raise plans[index].config
                return stacks.run(jobs[index])

        return [_through_hydra(partial(train, index), config, self.context) for index, config in enumerate(configs)]

    def _composed(self, overrides: Sequence[str], number: int) -> DictConfig:
        config = self.context.config_loader.load_sweep_config(self.config, list(overrides))
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = number
        return config


def _through_hydra(function: Any, config: DictConfig, context: HydraContext) -> JobReturn:
    return run_job(function, config, "hydra.sweep.dir", "hydra.sweep.subdir", context)
