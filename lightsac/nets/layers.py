"""Layers for a whole ensemble at once. They map [member, row, input] to [member, row, output].

The first axis of every weight is member × run. Stacking several seeds' weights along it trains them together.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightsac.core.errors import UserError, require_memory
from lightsac.nets.batch_norm import in_mode
from lightsac.nets.kernels import perceptron

COPIES_IN_TRAINING = 5  # of a weight: itself, its gradient, Adam's two moments and a target


class Affine(nn.Module):
    """A linear layer for each member. Its weight is [member, input, output]."""

    def __init__(
        self, members: int, inputs: int, outputs: int, init: str = "fan_in", gain: float = 1.0, bias: bool = True
    ) -> None:
        super().__init__()
        if (size := 4 * COPIES_IN_TRAINING * members * inputs * outputs) > 1 << 28:
            require_memory(size, f"Training a layer of {inputs:,} × {outputs:,} weights", "Lower net.hidden.")
        weight, offset = torch.empty(members, inputs, outputs), torch.zeros(members, 1, outputs)
        if init == "orthogonal":
            for member in weight:
                nn.init.orthogonal_(member, gain)
        elif init == "he":
            weight.normal_(0, gain * math.sqrt(2 / inputs))
        else:
            bounds = {"fan_in": max(inputs, 1) ** -0.5, "glorot": math.sqrt(6 / (inputs + outputs)), "uniform": 1}
            bound = gain * bounds[init]
            weight.uniform_(-bound, bound)
            offset.uniform_(*((0, 0) if init == "glorot" else (-bound, bound)))
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(offset) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return perceptron(x, self.weight, self.bias)


class LayerNorm(nn.Module):
    """Layer normalisation, with a scale and a shift for each member."""

    def __init__(self, members: int, width: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.eps = eps
        self.weight = nn.Parameter(torch.ones(members, 1, width))
        self.bias = nn.Parameter(torch.zeros(members, 1, width))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.bias, F.layer_norm(x, x.shape[-1:], eps=self.eps), self.weight)


@torch.no_grad()
def output_width(module: nn.Module, shape: tuple[int, ...], key: str, leading: int = 1) -> int:
    """Of a user's module, which must keep the `leading` axes of an input of this shape."""
    expected = f"{key} must map a tensor [batch, {', '.join(map(str, shape[leading:]))}] to [batch, features]"
    try:
        with in_mode(module, training=False):
            output = module(torch.zeros(shape))
    except RuntimeError as error:
        raise UserError(f"{expected}, but it fails: {error}") from error
    if output.shape[:-1] != shape[:leading]:
        raise UserError(f"{expected}, but it gives {list(output.shape)}. End it with nn.Flatten().")
    return output.shape[-1]


def stack_runs(tensors: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(tensors), 1).flatten(0, 1)


def one_run(tensor: Tensor, run: int, runs: int) -> Tensor:
    return tensor if runs == 1 else tensor.unflatten(0, (-1, runs))[:, run]


def by_run(tensor: Tensor, runs: int) -> Tensor:
    """Any weight, or its gradient, as [member, run, entry]."""
    return tensor.reshape(len(tensor) // runs if runs > 1 else 1, runs, -1)
