"""The body of a policy or a critic: the stock MLP, or `net.trunk`, with an output layer."""

import inspect
import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightsac.core import randomness
from lightsac.core.errors import UserError
from lightsac.core.targets import construct, locate
from lightsac.nets.kernels import perceptron
from lightsac.nets.layers import Affine, LayerNorm, output_width
from lightsac.settings.net import Net

ACTIVATIONS: dict[str, Any] = {
    "relu": torch.relu,
    "leaky_relu": F.leaky_relu,
    "elu": F.elu,
    "silu": F.silu,
    "tanh": torch.tanh,
    "gelu": partial(F.gelu, approximate="tanh"),
}
CACHE_BYTES = 1 << 20


class Body(nn.Module):
    members: int

    def forward(self, x: Tensor, separately: bool = False) -> Tensor:
        """[..., input] -> [member, ..., output], in at least float32. `separately`, `x` has the member axis too."""
        x = x if separately else x.expand(self.members, *x.shape)
        output = self.of_rows(x.reshape(x.shape[0] * x.shape[1], -1, x.shape[-1]))
        output = output.reshape(*x.shape[:-1], output.shape[-1])
        return output if output.itemsize >= 4 else output.float()

    def of_rows(self, rows: Tensor) -> Tensor:
        raise NotImplementedError


class Ensemble(Body):
    """`members` MLPs, as batched matrix products. Only a critic's is `regularised`."""

    def __init__(
        self, members: int, sizes: Sequence[int], net: Net, regularised: bool = False, output_gain: float | None = None
    ) -> None:
        super().__init__()
        init = (net.critic_init if regularised else None) or net.init
        self.layers = nn.ModuleList(_hidden_layer(members, *pair, init) for pair in pairwise(sizes[:-1]))
        self.layers.append(_output_layer(members, sizes[-2], sizes[-1], init, regularised, output_gain))
        normalised = sizes[1:-1] if regularised and net.critic_layer_norm else ()
        self.norms = nn.ModuleList(LayerNorm(members, width) for width in normalised)
        self.norm_comes_last = net.critic_layer_norm == "after"
        self.dropout = net.critic_dropout if regularised else 0.0
        self.activation = ACTIVATIONS[net.activation]
        self.members, self.widest = members, max(sizes)

    def of_rows(self, rows: Tensor) -> Tensor:
        if not self.is_only_relu():
            return self._layer_by_layer(rows)
        weights = [x for layer in self.layers for x in (layer.weight, layer.bias)]
        # A chunk's activations stay in the processor's cache from one layer to the next.
        chunk = max(CACHE_BYTES // (4 * self.widest * rows.shape[0]), 256)
        small = torch.compiler.is_compiling() or rows.shape[1] <= (4 if torch.is_grad_enabled() else 2) * chunk
        if small or not rows.is_cpu:
            return perceptron(rows, *weights)
        return torch.cat([perceptron(piece, *weights) for piece in rows.split(chunk, 1)], 1)

    def is_only_relu(self) -> bool:
        """Whether the layers can run as one. A hook, a parametrisation or another kind of layer needs its own call."""
        plain = self.activation is torch.relu and not self.norms and not self.dropout
        return plain and all(type(layer) is Affine and not has_hooks(layer) for layer in self.layers)

    def _layer_by_layer(self, x: Tensor) -> Tensor:
        *hidden, last = self.layers
        for depth, layer in enumerate(hidden):
            x = layer(x)
            if self.dropout:
                shape = (self.members, x.shape[0] // self.members, *x.shape[1:])
                kept = randomness.uniform_per_member(shape, x).flatten(0, 1) >= self.dropout
                x = x * kept / (1 - self.dropout)
            if not self.norms:
                x = self.activation(x)
            elif self.norm_comes_last:
                x = self.norms[depth](self.activation(x))
            else:
                x = self.activation(self.norms[depth](x))
        return last(x)


class TrunkEnsemble(Body):
    """`net.trunk` once for each member, or once for all of them if it takes `members`."""

    def __init__(
        self, members: int, sizes: Sequence[int], net: Net, regularised: bool = False, output_gain: float | None = None
    ) -> None:
        super().__init__()
        assert net.trunk is not None
        takes = inspect.signature(locate(net.trunk, "net.trunk", nn.Module)[0]).parameters
        if "hidden" not in takes and (net.policy_hidden or net.critic_hidden):
            raise UserError(f"{net.trunk['_target_']} takes no `hidden`, so the sizes under net would have no effect.")
        offered = {name: x for name, x in {"hidden": tuple(sizes[1:-1]), "members": members}.items() if name in takes}
        self.members, self.together = members, "members" in takes
        self.trunks = nn.ModuleList(
            construct(net.trunk, "net.trunk", nn.Module, sizes[0], **offered)
            for _ in range(1 if self.together else members)
        )
        rows = (members, 2) if self.together else (2,)
        width, *_ = (output_width(trunk, (*rows, sizes[0]), "net.trunk", len(rows)) for trunk in self.trunks)
        init = (net.critic_init if regularised else None) or net.init
        gain = 1.0 if init == "orthogonal" else None
        self.output = _output_layer(members, width, sizes[-1], init, regularised, output_gain, gain)

    def of_rows(self, rows: Tensor) -> Tensor:
        if self.together:
            return self.output(self.trunks[0](rows))
        return self.output(torch.stack([trunk(x) for trunk, x in zip(self.trunks, rows, strict=True)]))


def body(members: int, inputs: int, outputs: int, net: Net, acts: bool, output_gain: float | None = None) -> Body:
    kind = Ensemble if net.trunk is None else TrunkEnsemble
    return kind(members, [inputs, *net.layers(acts), outputs], net, not acts, output_gain)


def has_hooks(module: nn.Module) -> bool:
    hooks = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    return bool(hooks) or "forward" in module.__dict__


def _hidden_layer(members: int, inputs: int, outputs: int, init: str) -> Affine:
    if init != "edac":
        return Affine(members, inputs, outputs, init, math.sqrt(2) if init == "orthogonal" else 1.0)
    layer = Affine(members, inputs, outputs)
    assert layer.bias is not None
    nn.init.constant_(layer.bias, 0.1)
    return layer


def _output_layer(
    members: int, inputs: int, outputs: int, init: str, critic: bool, glorot: float | None, gain: float | None = None
) -> Affine:
    if glorot is not None:
        return Affine(members, inputs, outputs, "glorot", glorot)
    if init == "edac":
        return Affine(members, inputs, outputs, "uniform", 3e-3 if critic else 1e-3)
    return Affine(members, inputs, outputs, init, gain or (0.01 if init == "orthogonal" else 1.0))
