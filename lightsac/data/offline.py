"""The DataModule for training on logged data alone."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from lightsac.core.batch import Batch
from lightsac.core.errors import UserError
from lightsac.core.learner import Learner
from lightsac.data.feed import Data, Feed, as_dataset
from lightsac.datasets.dataset import Dataset
from lightsac.replay.sampler import ReplaySettings
from lightsac.settings.options import parse


class OfflineDataModule(Feed):
    """`data` is a Minari id, a short name such as "hopper-medium", a file's path, or a `Log`."""

    unit = "updates"
    dataset: Dataset

    def __init__(
        self,
        data: Data,
        *,
        holdout: float = 0.0,
        replay: dict[str, Any] | None = None,
        steps: int | None = None,
        seed: int | Sequence[int] | None = None,
    ) -> None:
        super().__init__(steps, seed)
        self.settings = parse(ReplaySettings, replay or {}, "replay")
        if self.settings.changed("capacity"):
            raise UserError("replay.capacity has no effect offline, where all the data is held. Leave it out.")
        self.dataset = as_dataset(data)
        self.spec, self.held_out_episodes = self.dataset.spec, self.dataset.held_out(holdout)

    @property
    def step(self) -> int:
        return self.learner.updates

    def features(self) -> list[str]:
        return ["offline"] + ["prioritized"] * self.settings.prioritized

    def check(self, learner: Learner, processes: int = 1) -> None:
        super().check(learner, processes)
        if learner.sampling.steps_per_update != 1:
            raise UserError("algo.steps_per_update has no effect offline, where steps counts updates. Set it to 1.")

    def allocate(self, device: torch.device) -> None:
        learner, dataset = self.learner, self.dataset
        self.sampler = dataset.sampler(learner, self.seeds, device, self.settings, self._training_episodes())
        if self.held_out_episodes.any():
            self.held_out = dataset.replay(self.held_out_episodes, device)
        if learner.normaliser.enabled and not learner.normaliser.count.any():
            for vectors in self.sampler.replay.column("vector").split(1 << 16):
                learner.normaliser.update(vectors[None], from_every_rank=False)

    def next_batch(self) -> Batch:
        self.note_progress()
        self.sampler.write_back()
        return self.sampler.sample(self.batch_size)

    def largest_reward(self) -> float:
        return float(np.abs(self.dataset.log.reward).max())

    def local_state(self) -> dict[str, Any]:
        return self.sampler.state_dict()

    def load_local_state(self, state: dict[str, Any]) -> None:
        self.sampler.load_state_dict(state)

    def _training_episodes(self) -> np.ndarray:
        sampling, dataset = self.learner.sampling, self.dataset
        if sampling.best_episodes == 1:
            return ~self.held_out_episodes
        candidates = np.unique(dataset.episode[dataset.usable & ~self.held_out_episodes[dataset.episode]])
        ranking = np.argsort(-dataset.discounted_returns(sampling.gammas[0])[candidates], kind="stable")
        best = candidates[ranking[: math.ceil(round(sampling.best_episodes * len(candidates), 6))]]
        return np.isin(np.arange(dataset.episodes), best)
