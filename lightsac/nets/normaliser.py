"""Running mean and variance of observations."""

import torch
from torch import Tensor, nn

from lightsac.core import ranks
from lightsac.core.batch import Observation


class Normaliser(nn.Module):
    count: Tensor
    mean: Tensor
    squares: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(self, size: int, enabled: bool, clip: float | None = 5.0) -> None:
        super().__init__()
        self.enabled, self.clip = enabled and size > 0, clip
        self.register_buffer("count", torch.zeros(1, 1, 1, dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(1, 1, size, dtype=torch.float64))
        self.register_buffer("squares", torch.zeros(1, 1, size, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(1, 1, size))
        self.register_buffer("scale", torch.ones(1, 1, size))

    def forward(self, observation: Observation) -> Observation:
        if not self.enabled:
            return observation
        vector = (observation.vector - self.shift) * self.scale
        return observation._replace(vector=vector if self.clip is None else vector.clamp(-self.clip, self.clip))

    def forget(self, features: list[int]) -> None:
        """The next `measure` takes them for new."""
        self.squares[..., features] = 0

    def measure(self, vectors: Tensor) -> None:
        """From a whole log [row, feature]. Statistics that networks were already trained with stay, except those of
        a feature that was constant until now."""
        if not self.enabled:
            return
        found = Normaliser(vectors.shape[-1], True).to(self.mean.device)
        for chunk in vectors.split(1 << 16):
            found.update(chunk[None], from_every_rank=False)
        unseen = self.squares <= 1e-12 * self.count
        self.count.copy_(self.count.where(self.count > 0, found.count))
        found.squares = found.squares * self.count / found.count
        for name in ("mean", "squares", "shift", "scale"):
            getattr(self, name).copy_(getattr(found, name).where(unseen, getattr(self, name)))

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
        shift, total = mean - self.mean, self.count + rows
        self.mean += shift * rows / total
        self.squares += rows * (variance + shift.square() * self.count / total)
        self.count.copy_(total)
        self.shift.copy_(self.mean)
        self.scale.copy_((self.squares / total + 1e-8).rsqrt())
