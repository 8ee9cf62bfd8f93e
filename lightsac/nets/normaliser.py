"""Standardises observations by their running mean and variance."""

from collections.abc import Iterable
from typing import Literal

import torch
from torch import Tensor, nn

from lightsac.core import ranks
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
        is_new = self._is_constant()
        self.count.copy_(self.count.where(self.count > 0, found.count))
        found.squares = found.squares * self.count / found.count
        self.least.copy_(self.least.minimum(found.least))
        self.most.copy_(self.most.maximum(found.most))
        for name in ("mean", "squares", "least", "most", "shift", "scale"):
            getattr(self, name).copy_(getattr(found, name).where(is_new, getattr(self, name)))
        self._widen_the_bounds()

    def update(self, vectors: Tensor, from_every_rank: bool = True) -> None:
        """Merge new rows [run, row, feature] (Chan et al.). Every rank brings as many."""
        if not self.enabled:
            return
        x = vectors.to(self.mean.device, torch.float64)
        rows, mean = x.shape[1], x.mean(1, keepdim=True)
        if from_every_rank:
            rows, mean = rows * ranks.count(), ranks.mean(mean)
        variance = (x - mean).square().mean(1, keepdim=True)
        variance = ranks.mean(variance) if from_every_rank else variance
        if self.clip == "range":
            self._note_the_range(x, from_every_rank)
        shift, total = mean - self.mean, self.count + rows
        self.mean += shift * rows / total
        self.squares += rows * (variance + shift.square() * self.count / total)
        self.count.copy_(total)
        self.shift.copy_(self.mean)
        self.scale.copy_(self._scale())
        if self.clip == "range":
            self._widen_the_bounds()

    def _note_the_range(self, x: Tensor, from_every_rank: bool) -> None:
        least, most = x.aminmax(dim=1, keepdim=True)
        if from_every_rank:
            least, most = ranks.minimum(least), -ranks.minimum(-most)
        is_first = self.count == 0
        self.least.copy_(least.where(is_first, least.minimum(self.least)))
        self.most.copy_(most.where(is_first, most.maximum(self.most)))

    def _scale(self) -> Tensor:
        variance = self.squares / self.count
        scale = (variance + self.epsilon).rsqrt()
        if self.clip == "range":
            # A rare flag lies hundreds of SDs out, and has no small differences that a lower scale would hide.
            below, above = self.mean - self.least, self.most - self.mean
            has_two_values = variance >= 0.999 * below * above  # where the Bhatia-Davis inequality is tight
            scale = scale.minimum(DEVIATIONS / below.maximum(above).abs()).where(has_two_values, scale)
        return scale.masked_fill(self._is_constant() & (self.epsilon == 0), 0)

    def _is_constant(self) -> Tensor:
        return self.squares <= self.count * (RESOLUTION * self.mean).square()

    def _widen_the_bounds(self) -> None:
        self.low.copy_(((self.least - self.shift) * self.scale).clamp(max=-DEVIATIONS))
        self.high.copy_(((self.most - self.shift) * self.scale).clamp(min=DEVIATIONS))
