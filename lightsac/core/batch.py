"""What samplers hand to algorithms.

In shapes, `...` stands for [run, row], or [run, row, time] with memory. The run axis has one entry per seed
trained in this process. Losses need not know: they use `batch.mean` and index from the end.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightsac.core import ranks
from lightsac.core.arrays import Array

Metrics = dict[str, Tensor]


class History(NamedTuple):
    """For networks with memory, an observation holds a whole window, and this says how to read it."""

    previous_action: Tensor  # [run, row, window, action]
    exists: Tensor  # [run, row, lead]: false before the start of the episode
    memory: Tensor  # [run, row, memory]: what the policy remembered where its burn-in starts
    position: Tensor  # [run, row, time]: the steps wanted, counted from the end of the lead


class Carry:
    """While a policy with memory acts, this stands in for the history. Its encoder leaves the next `memory` here."""

    def __init__(self, memory: Tensor, previous_action: Tensor) -> None:
        self.memory, self.previous_action, self.next_memory = memory, previous_action, memory


class Observation(NamedTuple):
    """What networks read. Every part that is not an image lies in `vector`, with choices one-hot."""

    vector: Tensor  # [..., feature]
    image: Tensor | None = None  # [..., channel, height, width], uint8
    legal: Tensor | None = None  # [..., choice]
    history: History | Carry | None = None


class Batch(NamedTuple):
    """What an update learns from. Actions lie in [-1, 1], with choices one-hot."""

    observation: Observation
    action: Tensor  # [..., action]
    reward: Tensor  # [..., stream]: scaled, and summed over the n-step window
    discount: Tensor  # [..., stream]: γ^k, or 0 after a true ending
    next_observation: Observation
    weight: Tensor | None = None  # [...]: importance weights of prioritised replay
    mask: Tensor | None = None  # [...]: false on padding
    extras: dict[str, Tensor] | None = None  # [...] each: returns to go, advantages
    second: "Batch | None" = None  # the same rows with the algorithm's second n
    experience: "Batch | None" = None  # single steps for training learned rewards
    demonstrations: "Batch | None" = None

    def mean(self, x: Tensor) -> Tensor:
        """[..., *any] -> [run], skipping padding."""
        if self.mask is None:
            return x.flatten(1).mean(1)
        rows = x.reshape(*self.mask.shape, -1).mean(-1)
        count = ranks.mean(self.mask.flatten(1).sum(1).to(rows.dtype))
        return rows.where(self.mask, 0).flatten(1).sum(1) / count.clamp(min=1)

    def global_mean(self, x: Tensor) -> Tensor:
        """The same over every rank's part of the batch, with no gradient."""
        return ranks.mean(self.mean(x.detach()))

    def minimum(self, x: Tensor) -> Tensor:
        """[..., 1] -> its least value over the whole batch, in a shape that broadcasts."""
        x = x if self.mask is None else x.where(self.mask[..., None], torch.inf)
        return ranks.minimum(x.amin(tuple(range(1, x.dim())), keepdim=True))

    def first(self, steps: int) -> "Batch":
        """Only the first `steps` of each sequence carry loss."""
        if self.mask is None or steps >= self.mask.shape[-1]:
            return self
        early = torch.arange(self.mask.shape[-1], device=self.mask.device) < steps
        return self._replace(mask=self.mask & early, second=self.second and self.second.first(steps))


def each(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply `function` to corresponding tensors of batches, observations or dicts."""
    if first is None:
        return None
    if isinstance(first, Tensor | np.ndarray):
        return function(first, *others)
    if isinstance(first, dict):
        return {key: each(function, first[key], *(other[key] for other in others)) for key in first}
    return type(first)(*(each(function, *fields) for fields in zip(first, *others, strict=True)))


class Steps(NamedTuple):
    """Raw steps on their way into the replay buffer, with a leading row axis: NumPy arrays, or tensors."""

    observation: Observation
    action: Array
    reward: Array
    next_observation: Observation
    terminated: Array
    last: Array  # the episode ended here, for whatever reason
    memory: Array | None = None  # what the policy remembered before this step
    running_return: Array | None = None  # g ← γ g + r along the episode, from which rewards can be scaled
