"""The replay buffer of off-policy learning: a ring of past steps, and a fixed ratio of updates to steps."""

import math
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor

from lightsac.core import ranks
from lightsac.core.arrays import Array
from lightsac.core.batch import Batch, Steps, each
from lightsac.core.learner import Learner
from lightsac.nets.memory import state_size
from lightsac.replay.hindsight import Goals, HindsightWindows
from lightsac.replay.sampler import Sampler
from lightsac.replay.storage import Replay
from lightsac.settings.replay import ReplaySettings


class ReplayBuffer:
    """It holds as many rows as the job is `expected` to store for each seed, and grows to `replay.capacity` if more
    come. Nothing is overwritten before that, so the size that it began with changes no result."""

    def __init__(
        self,
        learner: Learner,
        seeds: list[int],
        device: torch.device,
        envs: int,
        settings: ReplaySettings,
        mixed: tuple[Sampler, float] | None,
        goals: Goals | None = None,
        expected: float = math.inf,
    ) -> None:
        self.learner, sampling = learner, learner.sampling
        self.ratio = Fraction(sampling.steps_per_update).limit_denominator(10**6).as_integer_ratio()
        self.seeds, self.device, self.envs, self.settings, self.goals = seeds, device, envs, settings, goals
        self.limit = settings.capacity // ranks.count() * len(seeds)
        self._allocate(int(min(self.limit, expected * len(seeds))))
        batch_size = sampling.batch_size // ranks.count()
        self.logged = mixed[0] if mixed else None
        self.from_log = min(max(round(mixed[1] * batch_size), 1), batch_size - 1) if mixed else 0
        self.from_replay = batch_size - self.from_log
        self.holds_a_batch = False

    def update_is_due(self, steps: int, updates: int) -> bool:
        """After that many `steps` that call for updates."""
        return updates < steps * self.ratio[1] // self.ratio[0] and self.holds_a_batch

    def before_acting(self) -> None:
        pass

    def store(self, steps: Steps, envs: slice | Array, td_error: Tensor | None = None) -> None:
        if self.replay.added + len(steps.last) > self.replay.capacity:
            self.reserve(2 * self.replay.capacity + self.envs * len(self.seeds))
        rows = self.replay.add(steps, envs)
        self.sampler.admit(rows, td_error)
        if self.hindsight:
            self.hindsight.timelines.add(rows, envs)
        if self.sampler.returns_to_go is not None:
            rows = torch.as_tensor(rows)
            self.sampler.returns_to_go[rows] = -torch.inf  # unknown until the episode ends
            for row in rows[torch.as_tensor(steps.last, device=rows.device)].tolist():
                self._close_episode(row, self.sampler.returns_to_go)
        self._count()

    def reserve(self, rows: int) -> None:
        """Room for that many rows in all, as far as `replay.capacity` allows."""
        if min(rows, self.limit) > self.replay.capacity:
            state = self.state_dict()
            self._allocate(min(rows, self.limit))
            self._restore(state)

    def as_sampled(self, steps: Steps) -> Steps:
        return self.hindsight.as_sampled(steps) if self.hindsight else steps

    def next_batch(self, progress: float) -> Batch:
        batch = self.sampler.sample(self.from_replay, progress)
        if self.logged is None:
            return batch
        logged = self.logged.sample(self.from_log)
        if batch.weight is not None:
            ones = torch.ones_like(logged.reward[..., 0])
            logged = logged._replace(weight=ones, second=logged.second and logged.second._replace(weight=ones))
        return each(lambda new, old: torch.cat([new, old], 1), batch, logged)

    def state_dict(self) -> dict[str, Any]:
        hindsight = {"hindsight": self.hindsight.state_dict()} if self.hindsight else {}
        return {"replay": self.replay.state_dict(), "sampler": self.sampler.state_dict(), **hindsight}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.reserve(state["replay"]["added"])
        self._restore(state)
        self.holds_a_batch = False
        self._count()

    def _allocate(self, capacity: int) -> None:
        learner, settings, memory = self.learner, self.settings, state_size(self.learner.sampling.net)
        self.replay = Replay(learner.spec, capacity, self.device, memory, "Lower replay.capacity.", self.envs)
        self.sampler = Sampler(self.replay, learner, self.seeds, settings, interleaved=True)
        self.hindsight: HindsightWindows | None = None
        if settings.hindsight and self.goals:
            self.hindsight = HindsightWindows(self.replay, learner, self.seeds, self.goals, settings.hindsight)
            self.sampler.windows = self.hindsight
        if "return_to_go" in learner.sampling.extras:
            self.sampler.returns_to_go = torch.empty(capacity, dtype=torch.float32, device=self.device)

    def _restore(self, state: dict[str, Any]) -> None:
        self.replay.load_state_dict(state["replay"])
        self.sampler.load_state_dict(state["sampler"])
        if self.hindsight:
            self.hindsight.load_state_dict(state["hindsight"])

    def _count(self) -> None:
        self.holds_a_batch = self.holds_a_batch or not ranks.anyone(self.sampler.size < self.from_replay)

    def _close_episode(self, last_row: int, into: Tensor) -> None:
        backwards = [last_row]
        while (row := int(self.replay.preceding[backwards[-1]])) >= 0:
            backwards.append(row)
        rows = torch.tensor(backwards[::-1], device=into.device)
        into[rows] = self.sampler.returns_along(rows, rows == last_row)
