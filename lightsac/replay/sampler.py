"""Random batches from one replay, with a generator and priorities of its own for each run."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lightsac.core import ranks
from lightsac.core.arrays import Array, join
from lightsac.core.batch import Batch
from lightsac.core.learner import Learner
from lightsac.core.randomness import Use, derive, restore
from lightsac.replay.priorities import Priorities
from lightsac.replay.returns import returns_to_go
from lightsac.replay.saving import first_rows, restore_rows
from lightsac.replay.storage import Storage
from lightsac.replay.windows import Windows
from lightsac.settings.replay import ReplaySettings


class Sampler:
    """With `interleaved`, run r owns rows r, r + runs, ...; otherwise every run draws from all rows.

    `logs` holds the count of rows and the weight of each log, where several lie one after another.
    """

    def __init__(
        self,
        replay: Storage,
        learner: Learner,
        seeds: Sequence[int],
        settings: ReplaySettings,
        interleaved: bool = False,
        stream: int = 0,
        logs: Sequence[tuple[int, float]] = (),
    ) -> None:
        self.replay, self.learner, self.settings = replay, learner, settings
        self.windows = Windows(replay, learner)
        self.interleaved = interleaved
        self.stride = len(seeds) if interleaved else 1
        self.offsets = torch.arange(len(seeds), device=replay.device)[:, None] % self.stride
        self.generators = [
            torch.Generator(replay.device).manual_seed(derive(seed, Use.SAMPLING, ranks.index(), stream))
            for seed in seeds
        ]
        limit = settings.capacity // ranks.count() if interleaved else 0
        self.priorities = [
            Priorities(replay.capacity // self.stride, settings.priority_exponent, replay.device, limit)
            for _ in seeds
            if settings.prioritized
        ]
        for priorities in self.priorities:
            priorities.fill(torch.ones(self.size, dtype=torch.float64))
        self.logs = WeightedLogs(logs, replay.device) if logs else None
        self.returns_to_go: Tensor | None = None
        self._drawn: tuple[Tensor, Tensor | None] | None = None

    @property
    def size(self) -> int:
        """Rows that one run can draw from."""
        return len(self.replay) // self.stride

    def uniform_rows(self, count: int) -> Tensor:
        """Within each log, if they have weights."""
        if self.logs:
            return torch.stack([self.logs.sample(count, generator) for generator in self.generators])
        size, device = self.size, self.replay.device
        return self._rows(
            join([torch.randint(size, (1, count), generator=g, device=device) for g in self.generators], 0)
        )

    def sample(self, steps: int, progress: float = 0.0) -> Batch:
        """`steps` that carry loss: with memory, fewer sequences."""
        count, weight = max(steps // self.windows.unroll, 1), None
        if self.priorities:
            beta = self.settings.beta + (self.settings.final_beta - self.settings.beta) * progress
            drawn = [tree.sample(count, beta, g) for tree, g in zip(self.priorities, self.generators, strict=True)]
            index, weight = (torch.stack(x) for x in zip(*drawn, strict=True))
            rows = self._rows(index)
        else:
            rows = self.uniform_rows(count)
        batch = self.windows.batch(rows)
        if weight is not None:
            self._drawn = index, batch.first(self.windows.sampling.net.span(acts=False)[1]).mask
            weight = weight if batch.mask is None else weight[..., None].expand_as(batch.mask)
            batch = batch._replace(weight=weight, second=batch.second and batch.second._replace(weight=weight))
        if self.returns_to_go is not None:
            batch = batch._replace(extras=(batch.extras or {}) | {"return_to_go": self.returns_to_go[rows]})
        return batch

    def returns_along(self, rows: Tensor, last: Tensor) -> Tensor:
        """Returns to go of whole episodes' `rows`, in the first stream's units."""
        raw, terminated = (self.replay.column(name)[rows, 0] for name in ("reward", "terminated"))
        reward = self.learner.reward_streams(raw[None], lambda: self.windows.single_steps(rows[None]))[0, :, 0]
        return returns_to_go(reward, last, terminated > 0, self.windows.sampling.gammas[0])

    def write_back(self, td_error: Tensor) -> None:
        """New priorities for the last batch. No row can have been overwritten since it was drawn."""
        if self._drawn is None:
            return
        (index, mask), self._drawn = self._drawn, None
        errors = mean_per_sequence(td_error[:, : index.shape[1]], mask)
        for tree, rows, error in zip(self.priorities, index, errors, strict=True):
            tree.update(rows, error)

    def admit(self, new_rows: Array, td_error: Tensor | None = None) -> None:
        for run, tree in enumerate(self.priorities):
            rows = torch.as_tensor(new_rows)
            if td_error is None:
                tree.admit(rows[run :: self.stride] // self.stride)
            else:
                tree.update(rows, td_error.to(rows.device))

    def state_dict(self) -> dict[str, Any]:
        returns = self.returns_to_go if self.interleaved else None  # a log's are computed again
        return {
            "generators": [generator.get_state() for generator in self.generators],
            "priorities": [tree.state_dict(self.size) for tree in self.priorities],
            "returns_to_go": None if returns is None else first_rows(returns, len(self.replay)),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore(self.generators, state["generators"])
        for tree, saved in zip(self.priorities, state["priorities"], strict=True):
            tree.load_state_dict(saved)
        if self.returns_to_go is not None and state["returns_to_go"] is not None:
            restore_rows(self.returns_to_go, state["returns_to_go"])

    def _rows(self, index: Tensor) -> Tensor:
        return index if self.stride == 1 else index * self.stride + self.offsets


class WeightedLogs:
    def __init__(self, logs: Sequence[tuple[int, float]], device: torch.device) -> None:
        self.sizes = torch.tensor([size for size, _ in logs], device=device)
        self.starts = self.sizes.cumsum(0) - self.sizes
        self.weights = torch.tensor([weight for _, weight in logs], dtype=torch.float64, device=device)

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        log = torch.multinomial(self.weights, count, replacement=True, generator=generator)
        within = torch.randint(1 << 62, (count,), generator=generator, device=log.device)
        return self.starts[log] + within % self.sizes[log]


def mean_per_sequence(x: Tensor, mask: Tensor | None) -> Tensor:
    return x if mask is None else x.where(mask, 0).sum(-1) / mask.sum(-1)
