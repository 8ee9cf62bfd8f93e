"""Ensembles of MLPs as batched matrix products.

The first axis of every weight is member × run. Stacking several seeds' weights along it trains them together.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightsac.core import randomness
from lightsac.nets.kernels import perceptron
from lightsac.settings.net import Net

ACTIVATIONS: dict[str, Any] = {
    "relu": torch.relu_,
    "leaky_relu": partial(F.leaky_relu, inplace=True),
    "elu": F.elu,
    "silu": F.silu,
    "tanh": torch.tanh,
}
CACHE_BYTES = 1 << 20


class Affine(nn.Module):
    def __init__(self, members: int, inputs: int, outputs: int, glorot_gain: float | None) -> None:
        super().__init__()
        if glorot_gain is None:
            bound = bias_bound = 1 / math.sqrt(inputs)
        else:
            bound, bias_bound = glorot_gain * math.sqrt(6 / (inputs + outputs)), 0
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, outputs).uniform_(-bias_bound, bias_bound))

    def forward(self, x: Tensor) -> Tensor:
        return perceptron(x, self.weight, self.bias)


class LayerNorm(nn.Module):
    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(members, 1, width))
        self.bias = nn.Parameter(torch.zeros(members, 1, width))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.bias, F.layer_norm(x, x.shape[-1:]), self.weight)


class Ensemble(nn.Module):
    def __init__(
        self,
        members: int,
        sizes: Sequence[int],
        net: Net,
        regularised: bool = False,
        output_gain: float | None = None,
    ) -> None:
        super().__init__()
        gain = 1.0 if net.init == "glorot" else None
        gains = [gain] * (len(sizes) - 2) + [output_gain or gain]
        self.layers = nn.ModuleList(
            Affine(members, inputs, outputs, gain)
            for (inputs, outputs), gain in zip(pairwise(sizes), gains, strict=True)
        )
        normalised = sizes[1:-1] if regularised and net.critic_layer_norm else ()
        self.norms = nn.ModuleList(LayerNorm(members, width) for width in normalised)
        self.dropout = net.critic_dropout if regularised else 0.0
        self.activation = ACTIVATIONS[net.activation]
        self.members, self.widest = members, max(sizes)
        self.only_relu = net.activation == "relu" and not normalised and not self.dropout

    def forward(self, x: Tensor) -> Tensor:
        """[..., input] -> [member, ..., output], in at least float32."""
        return self.separately(x.expand(self.members, *x.shape))

    def separately(self, x: Tensor) -> Tensor:
        """[member, ..., input] -> [member, ..., output]: each member reads its own input."""
        rows = x.reshape(x.shape[0] * x.shape[1], -1, x.shape[-1])
        chunk = max(CACHE_BYTES // (4 * self.widest * rows.shape[0]), 256)
        if self._worth_chunking(rows, chunk):
            output = torch.cat([self._apply_layers(piece) for piece in rows.split(chunk, 1)], 1)
        else:
            output = self._apply_layers(rows)
        return output.view(*x.shape[:-1], output.shape[-1]).to(torch.promote_types(x.dtype, torch.float32))

    def _worth_chunking(self, rows: Tensor, chunk: int) -> bool:
        """A chunk's activations stay in the processor's cache from one layer to the next."""
        if torch.compiler.is_compiling() or self.dropout or not rows.is_cpu:
            return False
        return rows.shape[1] > (4 if torch.is_grad_enabled() else 2) * chunk

    def _apply_layers(self, x: Tensor) -> Tensor:
        if self.only_relu:  # through the dicts, because nn.Module's attribute look-up is slow
            return perceptron(x, *[p for layer in self.layers for p in layer._parameters.values()])  # type: ignore[arg-type]
        *hidden, last = self.layers
        for depth, layer in enumerate(hidden):
            x = layer.forward(x)  # nn.Module's hook machinery costs as much as a small layer
            if self.dropout:
                shape = (self.members, x.shape[0] // self.members, *x.shape[1:])
                kept = randomness.uniform_per_member(shape, x).flatten(0, 1) >= self.dropout
                x = x * kept / (1 - self.dropout)
            x = self.activation(self.norms[depth].forward(x) if self.norms else x)
        return last.forward(x)


def stack_runs(tensors: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(tensors), 1).flatten(0, 1)


def one_run(tensor: Tensor, run: int, runs: int) -> Tensor:
    return tensor if runs == 1 else tensor.unflatten(0, (-1, runs))[:, run]
