"""Bodies for `net.trunk`. Each holds a whole ensemble, and maps [member, row, input] to [member, row, width]."""

import math
from itertools import pairwise

import torch
from pydantic import validate_call
from torch import Tensor, nn

from lightsac.nets.batch_norm import BatchNorm, BatchRenorm
from lightsac.nets.layers import Affine, LayerNorm
from lightsac.settings.options import Count, Fraction, Layers, Whole

EXPANSION = 4  # of the width, inside a residual block
FLAX_EPS = 1e-6


class ReLU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.relu()


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class RMSNorm(nn.Module):
    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(members, 1, width))

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        return x * (x.square().mean(-1, keepdim=True) + FLAX_EPS).rsqrt() * self.weight


class RenormalisedMLP(nn.Sequential):
    """CrossQ's body: batch renormalisation of the input, and after each ReLU."""

    @validate_call
    def __init__(
        self, inputs: int, hidden: Layers, members: Count, warm_up: Whole = 100_000, momentum: Fraction = 0.01
    ) -> None:
        super().__init__(BatchRenorm(members, inputs, warm_up, momentum))
        for before, width in pairwise([inputs, *hidden]):
            layer = Affine(members, before, width, "he", math.sqrt(0.5))  # LeCun's variance, as in Flax
            self.extend(nn.Sequential(layer, ReLU(), BatchRenorm(members, width, warm_up, momentum)))


class Simba(nn.Sequential):
    """SimBa (Lee et al. 2025, arXiv:2410.09754): a residual block for each of `hidden`, with layer normalisation."""

    def __init__(self, inputs: int, hidden: tuple[int, ...], members: int) -> None:
        width, wide = _block_widths(hidden)
        blocks = (
            Residual(
                LayerNorm(members, width, FLAX_EPS),
                Affine(members, width, wide, "he"),
                ReLU(),
                Affine(members, wide, width, "he"),
            )
            for _ in hidden
        )
        super().__init__(Affine(members, inputs, width, "orthogonal"), *blocks, LayerNorm(members, width, FLAX_EPS))


class FlashBlocks(nn.Sequential):
    """FlashSAC's body: a residual block for each of `hidden`, with batch normalisation and no biases."""

    def __init__(self, inputs: int, hidden: tuple[int, ...], members: int) -> None:
        def linear(inputs: int, outputs: int) -> Affine:
            return Affine(members, inputs, outputs, "orthogonal", bias=False)

        def layer(inputs: int, outputs: int) -> list[nn.Module]:
            return [linear(inputs, outputs), BatchNorm(members, outputs), ReLU()]

        width, wide = _block_widths(hidden)
        blocks = (Residual(*layer(width, wide), *layer(wide, width)) for _ in hidden)
        super().__init__(BatchNorm(members, inputs), linear(inputs, width), *blocks, RMSNorm(members, width))


@torch.no_grad()
def project_weights(network: nn.Module) -> None:
    """Gives each unit's incoming weights length 1, and a batch or RMS norm's parameters length √width.
    A frozen layer stays as it is."""
    for layer in network.modules():
        if not all(parameter.requires_grad for parameter in layer.parameters(recurse=False)):
            continue
        if isinstance(layer, Affine):
            layer.weight.div_(layer.weight.square().sum(1, keepdim=True).sqrt().clamp(min=1e-8))
        elif isinstance(layer, BatchNorm | RMSNorm):
            squares = torch.cat([*layer.parameters()], -1).square().sum(-1, keepdim=True)
            for parameter in layer.parameters():
                parameter.mul_(math.sqrt(parameter.shape[-1]) * (squares + 1e-8).rsqrt())


def _block_widths(hidden: tuple[int, ...]) -> tuple[int, int]:
    if len(set(hidden)) != 1:
        raise ValueError(f"its residual blocks share one width, so give equal sizes, not {list(hidden)}")
    return hidden[0], EXPANSION * hidden[0]
