"""A log and a policy's actions in it, as the plain tensors that the rest of this package works on."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

HISTORY_WINDOWS = (1, 5, 20)


class PolicyActions(NamedTuple):
    """What a policy would do at each row's observation, at its successor, and at each start state."""

    now: Tensor
    next: Tensor
    start: Tensor


@dataclass(frozen=True)
class Transitions:
    """Rows are in time order. An action is its continuous part in [-1, 1], then one one-hot block per branch."""

    observation: Tensor  # standardised, like `next_observation` and `start`
    action: Tensor
    reward: Tensor
    next_observation: Tensor
    terminated: Tensor
    first: Tensor  # the row before is not this row's predecessor
    start: Tensor  # the observations that returns are counted from
    branches: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.reward)

    @property
    def continuous(self) -> int:
        return self.action.shape[1] - sum(self.branches)

    @cached_property
    def action_scale(self) -> tuple[Tensor, Tensor]:
        spread = self.action.std(0, correction=0).clamp(min=0.01)
        spread[self.continuous :] = 1
        return self.action.mean(0), spread

    def standardised(self, action: Tensor) -> Tensor:
        mean, spread = self.action_scale
        return (action - mean) / spread

    def return_range(self, gamma: float) -> tuple[float, float]:
        """The least and the greatest return that the logged rewards allow."""
        ends = [self.reward.min().item() / (1 - gamma), self.reward.max().item() / (1 - gamma)]
        if self.terminated.any():
            ends += [self.reward.min().item(), self.reward.max().item()]
        return min(ends), max(ends)

    def history(self, signals: Tensor) -> Tensor:
        """For each row, the means of `signals` over a few windows of the rows before it. Zero in a first row."""
        rows = torch.arange(len(self))
        earliest = (rows * self.first).cummax(0).values
        sums = torch.cat([torch.zeros(1, signals.shape[1]), signals]).cumsum(0, dtype=torch.float64)
        begins = [torch.maximum(rows - window, earliest) for window in HISTORY_WINDOWS]
        return torch.cat([(sums[rows] - sums[at]) / (rows - at).clamp(min=1)[:, None] for at in begins], 1).float()
