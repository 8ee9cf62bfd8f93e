"""The DataModule for training on logged data alone."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from gymnasium import Space

from lightsac.core import targets
from lightsac.core.batch import Batch
from lightsac.core.errors import UserError
from lightsac.core.learner import Learner
from lightsac.datasets.dataset import Dataset
from lightsac.datasets.log import Log
from lightsac.datasets.parts import best_first
from lightsac.envs.factory import EnvFactory, EnvSource
from lightsac.loop.datamodule import Data, DataModule, as_dataset
from lightsac.loop.scoring import changed_task, task_of_run
from lightsac.settings.data import CameraSettings, PartSettings
from lightsac.settings.env import EnvSettings
from lightsac.settings.options import parse
from lightsac.settings.replay import ReplaySettings

HELD_OUT_WITHOUT_A_TASK = 0.1


class OfflineDataModule(DataModule):
    """`data` is a Minari id, a name such as "hopper-medium", a path, a `Log`, a `MinariDataset`, a dict of arrays, a
    data frame, or a list of these.

    `holdout` is the share of episodes that are only scored on. `eval` takes the `eval.` keys. `reading` are the
    other `data.` keys, such as `columns` and `derive`. `spaces` are an environment's observation and action spaces,
    with which the data is read; by default those of `eval["env"]`. `task` is the environment that the data is
    from, if it names none itself or other `env.` keys apply. With `holdout=None`, a tenth is held out where there is
    no environment.
    """

    unit = "updates"
    dataset: Dataset

    def __init__(
        self,
        data: Data,
        *,
        holdout: float | None = 0.0,
        task: EnvSource | EnvFactory | None = None,
        replay: Mapping[str, Any] | None = None,
        steps: int | None = None,
        seed: int | Sequence[int] | None = None,
        eval: Mapping[str, Any] | None = None,
        spaces: tuple[Space, Space] | None = None,
        **reading: Any,
    ) -> None:
        super().__init__(steps, seed, eval)
        self.settings = parse(ReplaySettings, replay or {}, "replay")
        if self.settings.changed("capacity"):
            raise UserError("replay.capacity has no effect offline, where all the data is held. Leave it out.")
        if holdout is not None and not 0 <= holdout < 1:
            raise UserError(f"holdout={holdout} must be a share of the episodes, from 0 to below 1.")
        if spaces is not None and not (
            isinstance(spaces, tuple | list) and [isinstance(x, Space) for x in spaces] == [True, True]
        ):
            raise UserError(f"Give spaces=(env.observation_space, env.action_space), not {spaces!r}.")
        if isinstance(data, Log | Dataset):
            later = {*PartSettings.model_fields, *CameraSettings.model_fields} if isinstance(data, Log) else ()
            if key := next((key for key in reading if key not in later), "spaces" if spaces else None):
                raise UserError(f"{key}= says how to read data, and a Log is already read. Leave it out.")
        elif spaces is None and self.eval_settings.episodes and task is None and self._eval_env_stands_alone():
            self.eval_env = changed_task(None, self.eval_env)
            spaces = self.eval_env.spaces
        self.dataset = dataset = as_dataset(data, spaces, **reading)
        self.spec = dataset.spec
        self.task: EnvFactory | None = None
        targets.allow(task)
        self._task_is_chosen = False
        if task is not None or holdout is None:  # otherwise no environment is made until one is needed
            self._choose_task(task)
        if holdout is None:
            holdout = 0.0 if self.task or self.evaluator.task else HELD_OUT_WITHOUT_A_TASK
        self.held_out_episodes = held_out = dataset.held_out(holdout)
        if held_out.any():
            self.evaluator.held_out = cache(lambda device: dataset.replay(held_out, device))

    @property
    def step(self) -> int:
        return self.updates

    def features(self) -> list[str]:
        return ["offline", *self.settings.changed("prioritized", "hindsight")]

    def check(self, learner: Learner, processes: int = 1) -> None:
        super().check(learner, processes)
        if getattr(learner, "needs_reward", True):
            self.dataset.log.require_reward(type(learner).__name__)
        if learner.sampling.best_episodes < 1:
            self.dataset.log.require_reward("algo.top_percent")
        log, chunk = self.dataset.log, learner.sampling.n_steps[0]
        if "taken" in learner.sampling.extras and chunk > (longest := log.episode_lengths().max()):
            raise UserError(f"algo.chunk={chunk} is longer than any episode of {log.id}. Give at most {longest}.")
        if learner.sampling.steps_per_update != 1:
            raise UserError("algo.steps_per_update has no effect offline, where steps counts updates. Set it to 1.")

    def setup(self, stage: str) -> None:
        if not self._task_is_chosen and (self.evaluates_in_fit or stage != "fit"):
            self._choose_task(None)
            nothing = self.evaluator.task is None and self.evaluator.held_out is None
            if nothing and self.eval_settings.episodes:
                raise UserError('This data names no environment to evaluate in. Give eval={"env": ...}, or holdout.')
        super().setup(stage)

    def allocate(self, device: torch.device) -> None:
        self.sampler = self.dataset.sampler(self.learner, self.seeds, device, self.settings, self._training_episodes())
        self.learner.observe_log(self.sampler.replay.pieces("vector"))
        self.learner.observe_rewards(np.full(len(self.seeds), self.largest_reward()))

    def sample(self) -> Batch:
        return self.sampler.sample(self.batch_size, self.progress)

    def largest_reward(self) -> float:
        return self.dataset.largest_reward()

    def local_state(self) -> dict[str, Any]:
        return self.sampler.state_dict()

    def load_local_state(self, state: dict[str, Any]) -> None:
        self.sampler.load_state_dict(state)

    def _choose_task(self, given: EnvSource | EnvFactory | None) -> None:
        says_something = given is not None and (not isinstance(given, EnvSettings) or given.changed())
        if says_something or (self.eval_settings.episodes and not self._eval_env_stands_alone()):
            self.task = task_of_run(given, self.dataset, required=self.eval_env is not None)
        self.evaluate_in(self.task)
        self._task_is_chosen = True

    def _eval_env_stands_alone(self) -> bool:
        return bool(self.eval_env["id"]) if isinstance(self.eval_env, dict) else self.eval_env is not None

    def _training_episodes(self) -> np.ndarray:
        sampling, dataset = self.learner.sampling, self.dataset
        if sampling.best_episodes == 1:
            return ~self.held_out_episodes
        candidates = np.unique(dataset.episode[dataset.usable & ~self.held_out_episodes[dataset.episode]])
        returns = dataset.discounted_returns(sampling.gammas[0])[candidates]
        best = candidates[best_first(returns, sampling.best_episodes)]
        return np.isin(np.arange(dataset.episodes), best)
