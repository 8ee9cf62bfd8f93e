"""Standardises observations by their running mean and variance."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from lightsac.core import ranks
from lightsac.core.arrays import Array, like, namespace, on_host_if_cpu
from lightsac.core.batch import Observation

DEVIATIONS = 5.0  # with clip="range", nothing nearer to the mean than this is clipped
RESOLUTION = torch.finfo(torch.float32).eps  # a smaller share of a value is only its rounding


class Normaliser(nn.Module):
    """A feature that has been constant has the scale 0, so that a network never meets a change that it has not
    learned from. With an `epsilon`, that is added to every variance instead."""

    count: Tensor
    epsilon: Tensor
    mean: Tensor
    squares: Tensor
    least: Tensor  # of the raw values
    most: Tensor
    shift: Tensor
    scale: Tensor
    low: Tensor  # the bounds of clip="range", after standardising
    high: Tensor

    def __init__(
        self, size: int, enabled: bool, clip: float | Literal["range"] | None = "range", epsilon: float = 0.0
    ) -> None:
        super().__init__()
        self.enabled, self.clip = enabled and size > 0, clip
        self.register_buffer("count", torch.zeros(1, 1, 1, dtype=torch.float64))
        self.register_buffer("epsilon", torch.full((1, 1, 1), epsilon, dtype=torch.float64))
        for name in ("mean", "squares", "least", "most"):
            self.register_buffer(name, torch.zeros(1, 1, size, dtype=torch.float64))
        for name, first in {"shift": 0.0, "scale": 1.0, "low": -DEVIATIONS, "high": DEVIATIONS}.items():
            self.register_buffer(name, torch.full((1, 1, size), first))

    def forward(self, observation: Observation) -> Observation:
        if not self.enabled:
            return observation
        vector = (observation.vector - self.shift) * self.scale
        if self.clip == "range":
            vector = vector.maximum(self.low).minimum(self.high)
        elif self.clip is not None:
            vector = vector.clamp(-self.clip, self.clip)
        return observation._replace(vector=vector)

    def forget(self, features: list[int]) -> None:
        """The next `measure` takes them for new."""
        self.squares[..., features] = 0

    def measure(self, vectors: Tensor | Iterable[Tensor]) -> None:
        """From a whole log [row, feature], or its pieces. Statistics that networks were already trained with stay,
        except those of a feature that was constant until now."""
        if not self.enabled:
            return
        found = Normaliser(self.mean.shape[-1], True, self.clip).to(self.mean.device)
        for piece in vectors.split(1 << 16) if isinstance(vectors, Tensor) else vectors:
            found.update(piece[None], from_every_rank=False)
        is_new = _is_constant(self)
        self.count.copy_(self.count.where(self.count > 0, found.count))
        found.squares = found.squares * self.count / found.count
        self.least.copy_(self.least.minimum(found.least))
        self.most.copy_(self.most.maximum(found.most))
        for name in ("mean", "squares", "least", "most", "shift", "scale"):
            getattr(self, name).copy_(getattr(found, name).where(is_new, getattr(self, name)))
        _widen_the_bounds(self)

    def update(self, vectors: Tensor, from_every_rank: bool = True) -> None:
        """Merge new rows [run, row, feature] (Chan et al.). Every rank brings as many."""
        if not self.enabled:
            return
        x = vectors.to(self.mean.device, torch.float64)
        found = _summary(x, from_every_rank and ranks.count() > 1)
        rows = x.shape[1] * (ranks.count() if from_every_rank else 1)
        # This runs at every step, and NumPy starts its fifty small operations several times faster.
        held = SimpleNamespace(**{name: on_host_if_cpu(x) for name, x in self._buffers.items() if x is not None})
        with np.errstate(all="ignore"):
            self._merge(held, rows, *(like(x, held.mean) for x in found))

    def _merge(self, held: Any, rows: int, mean: Array, variance: Array, least: Array, most: Array) -> None:
        xp = namespace(mean)
        if self.clip == "range":
            is_first = held.count == 0
            held.least[:] = xp.where(is_first, least, xp.minimum(least, held.least))
            held.most[:] = xp.where(is_first, most, xp.maximum(most, held.most))
        shift, total = mean - held.mean, held.count + rows
        held.mean += shift * rows / total
        held.squares += rows * (variance + shift * shift * held.count / total)
        held.count[:], held.shift[:] = total, held.mean
        held.scale[:] = self._scale(held)
        if self.clip == "range":
            _widen_the_bounds(held)

    def _scale(self, held: Any) -> Array:
        xp, variance = namespace(held.mean), held.squares / held.count
        scale = 1 / xp.sqrt(variance + held.epsilon)
        if self.clip == "range":
            # A rare flag lies hundreds of SDs out, and has no small differences that a lower scale would hide.
            below, above = held.mean - held.least, held.most - held.mean
            has_two_values = variance >= 0.999 * below * above  # where the Bhatia-Davis inequality is tight
            limit = DEVIATIONS * (1 / abs(xp.maximum(below, above)))
            scale = xp.where(has_two_values, xp.minimum(scale, limit), scale)
        return xp.where(_is_constant(held) & (held.epsilon == 0), 0, scale)


def _summary(x: Tensor, over_ranks: bool) -> tuple[Array, ...]:
    """The rows' mean, variance, least and most."""
    if x.shape[1] == 1 and not over_ranks:
        row = on_host_if_cpu(x.detach())
        return row, row - row, row, row
    mean = ranks.mean(x.mean(1, keepdim=True)) if over_ranks else x.mean(1, keepdim=True)
    variance, (least, most) = (x - mean).square().mean(1, keepdim=True), x.aminmax(dim=1, keepdim=True)
    if over_ranks:
        return mean, ranks.mean(variance), ranks.minimum(least), -ranks.minimum(-most)
    return mean, variance, least, most


def _is_constant(held: Any) -> Array:
    return held.squares <= held.count * (RESOLUTION * held.mean) ** 2


def _widen_the_bounds(held: Any) -> None:
    held.low[:] = ((held.least - held.shift) * held.scale).clip(max=-DEVIATIONS)
    held.high[:] = ((held.most - held.shift) * held.scale).clip(min=DEVIATIONS)
