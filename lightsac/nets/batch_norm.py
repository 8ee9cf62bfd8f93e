"""Batch normalisation for a whole ensemble, and the two rules that make it work in a critic (arXiv:1902.05605).

In training mode a layer uses the batch's moments, taken over all DDP ranks. Otherwise it uses its running ones.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from lightsac.core import ranks
from lightsac.core.batch import Batch, Observation, each

LARGEST_RATIO, LARGEST_DRIFT = 3.0, 5.0  # r_max and d_max in arXiv:1702.03275


class BatchNorm(nn.Module):
    """PyTorch's BatchNorm1d, with weights and statistics for each member: [member, row, width]."""

    mean: Tensor
    variance: Tensor

    def __init__(self, members: int, width: int, eps: float = 1e-5, momentum: float = 0.01) -> None:
        super().__init__()
        self.eps, self.momentum = eps, momentum
        self.weight = nn.Parameter(torch.ones(members, 1, width))
        self.bias = nn.Parameter(torch.zeros(members, 1, width))
        self.register_buffer("mean", torch.zeros(members, 1, width))
        self.register_buffer("variance", torch.ones(members, 1, width))

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.mean.dtype)  # moments need more than half precision
        if not self.training:
            return torch.addcmul(self.bias, x - self.mean, self.weight * (self.variance + self.eps).rsqrt())
        mean, rows = _over_ranks(x.mean(1, keepdim=True)), x.shape[1] * ranks.count()
        centred = x - mean
        variance = _over_ranks(centred.square().mean(1, keepdim=True))
        unbiased = variance * (rows / max(rows - 1, 1))
        scale, shift = self.scale_and_shift(mean, variance, unbiased)
        with torch.no_grad():
            self.mean.lerp_(mean, self.momentum)
            self.variance.lerp_(unbiased, self.momentum)
        return torch.addcmul(shift, centred, scale)

    def scale_and_shift(self, mean: Tensor, variance: Tensor, unbiased: Tensor) -> tuple[Tensor, Tensor]:
        """Of the centred batch."""
        return self.weight * (variance + self.eps).rsqrt(), self.bias


class BatchRenorm(BatchNorm):
    """After `warm_up` batches, the output is corrected towards that of the running moments (arXiv:1702.03275)."""

    batches: Tensor

    def __init__(self, members: int, width: int, warm_up: int, momentum: float = 0.01) -> None:
        super().__init__(members, width, 1e-3, momentum)
        self.warm_up = warm_up
        self.register_buffer("batches", torch.zeros(members, 1, 1, dtype=torch.long))

    def scale_and_shift(self, mean: Tensor, variance: Tensor, unbiased: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            is_warm, running = self.batches >= self.warm_up, (self.variance + self.eps).rsqrt()
            ratio = ((unbiased + self.eps).sqrt() * running).clamp(1 / LARGEST_RATIO, LARGEST_RATIO).where(is_warm, 1)
            drift = ((mean - self.mean) * running).clamp(-LARGEST_DRIFT, LARGEST_DRIFT).where(is_warm, 0)
            self.batches += 1
        corrected = unbiased / ratio.square()
        scale = self.weight * (corrected + self.eps).rsqrt()
        # A unit that is constant over the batch would give the root an infinite slope.
        return scale, self.bias + scale * drift * corrected.clamp(min=1e-20).sqrt()


@contextmanager
def in_mode(network: nn.Module, training: bool) -> Iterator[None]:
    """For one pass, after which each layer has the mode that its owner gave it."""
    switched = [module for module in network.modules() if module.training != training]
    for module in switched:
        module.training = training
    try:
        yield
    finally:
        for module in switched:
            module.training = not training


def uses_batch_statistics(network: nn.Module) -> bool:
    kinds = (BatchNorm, nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
    return any(layer.training and isinstance(layer, kinds) for layer in network.modules())


def joint_pass(
    critic: Callable[[Observation, Tensor], Tensor], batch: Batch, next_action: Tensor
) -> tuple[Tensor, Tensor]:
    """The outputs at (s, a) and at (s′, a′) from one batch, since two would be normalised differently."""
    both = critic(joint_observation(batch), torch.cat([batch.action, next_action], 1))
    now, later = both.chunk(2, 2)
    return now, later.detach()


def joint_observation(batch: Batch) -> Observation:
    return each(lambda now, later: torch.cat([now, later], 1), batch.observation, batch.next_observation)


class _MeanOverRanks(torch.autograd.Function):
    """Every rank's loss depends on each rank's rows, so the gradient is shared as the value is."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return ranks.mean(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return ranks.mean(gradient)


def _over_ranks(x: Tensor) -> Tensor:
    return x if ranks.count() == 1 else _MeanOverRanks.apply(x)
