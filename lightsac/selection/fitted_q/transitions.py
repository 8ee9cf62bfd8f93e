"""A log and a policy's actions in it, as the plain tensors that the rest of this package works on."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from scipy.signal import lfilter
from torch import Tensor

HISTORY_STEPS = (1, 5, 20)


class PolicyActions(NamedTuple):
    """What a policy would do at each row's observation, and at its successor."""

    now: Tensor
    next: Tensor


@dataclass(frozen=True)
class Transitions:
    """Rows are in time order. An action is its continuous part in [-1, 1], then one one-hot block per branch."""

    observation: Tensor  # standardised, like `next_observation`
    action: Tensor
    reward: Tensor
    next_observation: Tensor
    terminated: Tensor
    first: Tensor  # the row before is not this row's predecessor
    start: Tensor  # the rows that returns are counted from
    branches: tuple[int, ...] = ()
    has_images: bool = False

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

    def running_mean(self, signals: Tensor, steps: int) -> Tensor:
        """For each row, an exponential mean of `signals` over about `steps` rows before it. Zero in a first row."""
        kept, rows = 1 - 1 / steps, torch.arange(len(self))
        through_gaps = torch.from_numpy(lfilter([0, 1 - kept], [1, -kept], signals.numpy(), axis=0)).float()
        earliest = (rows * self.first).cummax(0).values
        return through_gaps - (kept ** (rows - earliest))[:, None] * through_gaps[earliest]

    def history(self, signals: Tensor) -> Tensor:
        """What a controller with memory may have reacted to."""
        return torch.cat([self.running_mean(signals, steps) for steps in HISTORY_STEPS], 1)
