"""Sampling in proportion to priority (arXiv:1511.05952), a whole batch at a time."""

from typing import Any

import torch
from torch import Tensor

from lightsac.replay.saving import first_rows

FAN_OUT = 32  # a million rows are four levels deep, and each level is one gather


class Priorities:
    def __init__(self, capacity: int, exponent: float, device: torch.device, limit: int = 0) -> None:
        """The tree is as deep as for `limit` rows, so that what is drawn does not depend on how far it has grown."""
        self.exponent = exponent
        self.largest = torch.ones((), dtype=torch.float64, device=device)
        self.levels: list[Tensor] = []  # leaves first; entry i of a level is the sum of row i of the one below
        while not self.levels or max(capacity, limit) > 1:
            capacity, limit = -(-capacity // FAN_OUT), -(-limit // FAN_OUT)
            self.levels.append(torch.zeros(capacity, FAN_OUT, dtype=torch.float64, device=device))

    def admit(self, rows: Tensor) -> None:
        """New rows get the largest priority seen so far."""
        self._set(rows, self.largest.expand(len(rows)))

    def update(self, rows: Tensor, td_error: Tensor) -> None:
        priority = (td_error.double().abs().nan_to_num(0, 0) + 1e-4) ** self.exponent
        self.largest = self.largest.maximum(priority.max())
        self._set(rows, priority)

    def sample(self, count: int, beta: float, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Rows, and their importance weights relative to the batch's largest."""
        like = self.largest
        rows = torch.zeros(count, dtype=torch.long, device=like.device)
        # A fresh draw in (0, 1] at each level can never land on an empty entry, whatever the rounding.
        draws = 1 - torch.rand(len(self.levels), count, 1, generator=generator, dtype=like.dtype, device=like.device)
        for level, draw in zip(reversed(self.levels), draws, strict=True):
            cumulative = level.index_select(0, rows).cumsum(1)
            rows = torch.searchsorted(cumulative, draw * cumulative[:, -1:])[:, 0].add_(rows, alpha=FAN_OUT)
        priority = self.levels[0].view(-1)[rows]
        return rows, ((priority.min() / priority) ** beta).float()

    def state_dict(self, held: int) -> dict[str, Any]:
        return {"leaves": first_rows(self.levels[0].view(-1), held), "largest": self.largest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.largest = state["largest"].to(self.largest.device, copy=True)
        self.fill(state["leaves"])

    def fill(self, leaves: Tensor) -> None:
        for level in self.levels:
            level.view(-1)[: len(leaves)] = leaves
            leaves = level.sum(1)

    def _set(self, rows: Tensor, priority: Tensor) -> None:
        # A row drawn twice keeps its larger priority, whichever thread writes last.
        self.levels[0].view(-1).scatter_reduce_(0, rows, priority, "amax", include_self=False)
        for below, above in zip(self.levels, self.levels[1:], strict=False):
            rows = rows // FAN_OUT
            above.view(-1)[rows] = below.index_select(0, rows).sum(1)
