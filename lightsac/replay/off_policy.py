"""The replay buffer of off-policy learning: a ring of past steps, and a fixed ratio of updates to steps."""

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
    def __init__(
        self,
        learner: Learner,
        seeds: list[int],
        device: torch.device,
        envs: int,
        settings: ReplaySettings,
        mixed: tuple[Sampler, float] | None,
        goals: Goals | None = None,
    ) -> None:
        self.learner, sampling = learner, learner.sampling
        self.ratio = Fraction(sampling.steps_per_update).limit_denominator(10**6).as_integer_ratio()
        capacity = settings.capacity // ranks.count() * len(seeds)
        self.replay = Replay(learner.spec, capacity, device, state_size(sampling.net), "Lower replay.capacity.", envs)
        self.sampler = Sampler(self.replay, learner, seeds, settings, interleaved=True)
        self.hindsight: HindsightWindows | None = None
        if settings.hindsight and goals:
            self.sampler.windows = self.hindsight = HindsightWindows(
                self.replay, learner, seeds, goals, settings.hindsight
            )
        if "return_to_go" in sampling.extras:
            self.sampler.returns_to_go = torch.empty(capacity, dtype=torch.float32, device=device)
        batch_size = sampling.batch_size // ranks.count()
        self.logged = mixed[0] if mixed else None
        self.from_log = min(max(round(mixed[1] * batch_size), 1), batch_size - 1) if mixed else 0
        self.from_replay = batch_size - self.from_log
        self.holds_a_batch = False

    def update_is_due(self, steps_since_warm_up: int, updates: int) -> bool:
        return updates < steps_since_warm_up * self.ratio[1] // self.ratio[0] and self.holds_a_batch

    def before_acting(self) -> None:
        pass

    def store(self, steps: Steps, envs: slice | Array, td_error: Tensor | None = None) -> None:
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
        self.replay.load_state_dict(state["replay"])
        self.sampler.load_state_dict(state["sampler"])
        if self.hindsight:
            self.hindsight.load_state_dict(state["hindsight"])
        self.holds_a_batch = False
        self._count()

    def _count(self) -> None:
        self.holds_a_batch = self.holds_a_batch or not ranks.anyone(self.sampler.size < self.from_replay)

    def _close_episode(self, last_row: int, into: Tensor) -> None:
        backwards = [last_row]
        while (row := int(self.replay.preceding[backwards[-1]])) >= 0:
            backwards.append(row)
        rows = torch.tensor(backwards[::-1], device=into.device)
        into[rows] = self.sampler.returns_along(rows, rows == last_row)
