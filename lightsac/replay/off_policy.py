"""The rhythm of off-policy learning: a ring of past steps, and a fixed ratio of updates to steps."""

from collections.abc import Hashable, Sequence
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor

from lightsac.core import ranks
from lightsac.core.batch import Batch, Steps, each
from lightsac.core.learner import Learner
from lightsac.nets.memory import state_size
from lightsac.replay.sampler import ReplaySettings, Sampler
from lightsac.replay.storage import Replay


class OffPolicyRhythm:
    def __init__(
        self,
        learner: Learner,
        seeds: list[int],
        device: torch.device,
        settings: ReplaySettings,
        learning_starts: int,
        mixed: tuple[Sampler, float] | None,
    ) -> None:
        sampling = learner.sampling
        self.learner, self.learning_starts = learner, learning_starts
        self.ratio = Fraction(sampling.steps_per_update).limit_denominator(10**6).as_integer_ratio()
        capacity = settings.capacity // ranks.count() * len(seeds)
        self.replay = Replay(learner.spec, capacity, device, state_size(sampling.net), "Lower replay.capacity.")
        self.sampler = Sampler(self.replay, learner, seeds, settings, interleaved=True)
        if sampling.returns_to_go:
            self.sampler.returns_to_go = torch.empty(capacity, dtype=torch.float32, device=device)
        batch_size = sampling.batch_size // ranks.count()
        self.logged = mixed[0] if mixed else None
        self.from_log = min(max(round(mixed[1] * batch_size), 1), batch_size - 1) if mixed else 0
        self.from_replay = batch_size - self.from_log

    def update_is_due(self, env_steps: int) -> bool:
        owed = (env_steps - self.learning_starts) * self.ratio[1] // self.ratio[0]
        return self.learner.updates < owed and self.sampler.size >= self.from_replay

    def before_acting(self) -> None:
        pass

    def store(self, steps: Steps, lanes: Sequence[Hashable], td_error: Tensor | None = None) -> None:
        rows = self.replay.add(steps, lanes)
        self.sampler.admit(rows, td_error)
        if self.learner.normaliser.enabled:
            self.learner.normaliser.update(
                steps.observation.vector.unflatten(0, (-1, self.learner.runs)).transpose(0, 1)
            )
        if self.sampler.returns_to_go is not None:
            self.sampler.returns_to_go[rows] = -torch.inf  # unknown until the episode ends
            for row in rows[steps.last.bool().to(rows.device)].tolist():
                self._close_episode(row, self.sampler.returns_to_go)

    def next_batch(self) -> Batch:
        batch = self.sampler.sample(self.from_replay)
        if self.logged is None:
            return batch
        logged = self.logged.sample(self.from_log)
        if batch.weight is not None:
            ones = torch.ones_like(logged.reward[..., 0])
            logged = logged._replace(weight=ones, second=logged.second and logged.second._replace(weight=ones))
        return each(lambda new, old: torch.cat([new, old], 1), batch, logged)

    def state_dict(self) -> dict[str, Any]:
        return {"replay": self.replay.state_dict(), "sampler": self.sampler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.replay.load_state_dict(state["replay"])
        self.sampler.load_state_dict(state["sampler"])

    def _close_episode(self, last_row: int, into: Tensor) -> None:
        backwards = [last_row]
        while (row := int(self.replay.preceding[backwards[-1]])) >= 0:
            backwards.append(row)
        rows = torch.tensor(backwards[::-1], device=into.device)
        into[rows] = self.sampler.returns_along(rows, rows == last_row)
