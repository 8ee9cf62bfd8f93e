"""The stock critic's Q of many actions at each state, on the kernel in folded.cpp. It computes what `plain_q` does."""

import ctypes
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lightsac.engine import native
from lightsac.nets.batch_norm import uses_batch_statistics
from lightsac.nets.ensemble import Ensemble, has_hooks
from lightsac.nets.heads import Critic
from lightsac.nets.kernels import plain, product

SOURCE = Path(__file__).with_name("folded.cpp")
BLOCK = 64  # units
CHECKED_STATES = 24
Q_TOLERANCE, GRADIENT_TOLERANCE = 1e-3, 2e-2  # a unit that rounds across zero drops a whole term of the gradient


def serves(critic: nn.Module, count: int) -> bool:
    """Whether the kernel computes all that `critic` would for `count` actions at a state, and sooner."""
    if type(critic) is not Critic or type(critic.mlp) is not Ensemble or critic.branches or critic.streams != 1:
        return False
    if has_hooks(critic) or has_hooks(critic.mlp) or _has_global_hooks() or uses_batch_statistics(critic):
        return False
    if "given" in vars(critic) or "of_rows" in vars(critic.mlp):  # a method that was replaced on the instance
        return False
    if not critic.mlp.is_only_relu() or any(layer.bias is None for layer in critic.mlp.layers):
        return False
    if torch.is_autocast_enabled("cpu") or not all(x.is_cpu and x.dtype == torch.float32 for x in weights_of(critic)):
        return False
    shapes, depth = [x.shape for x in weights_of(critic)], len(critic.mlp.layers) - 1
    members, inputs, width = shapes[0]
    expected = [(members, rows, width) for size in (inputs, *[width] * (depth - 1)) for rows in (size, 1)]
    if depth < 2 or width % BLOCK or shapes != [*expected, (members, width, 1), (members, 1, 1)]:
        return False
    return native.instructions() is not None and is_faster(width, depth, critic.continuous, count)


def is_faster(width: int, depth: int, action_size: int, count: int) -> bool:
    """By sizes and never by a timing, or two runs of one command could differ."""
    stays_in_the_cache = width <= 512 and depth * width <= 1536
    repays_folding = count >= 2 * (action_size + 1)  # which costs a dense row for each entry of an action, and one more
    return width >= 128 and stays_in_the_cache and repays_folding


def weights_of(critic: Any) -> list[Tensor]:
    return [x for layer in critic.mlp.layers for x in (layer.weight, layer.bias)]


def q_of_each(features: Tensor, actions: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """[run, state, feature], [run, state, count, action] -> [critic, run, state, count, 1]"""
    if actions.requires_grad or actions.dtype != torch.float32 or features.shape[:-1] != actions.shape[:2]:
        return plain_q(features, actions, weights)
    return Folded.apply(actions.contiguous(), features, *weights)


def plain_q(features: Tensor, actions: Tensor, weights: Sequence[Tensor]) -> Tensor:
    rows = torch.cat([features.unsqueeze(-2).expand(*actions.shape[:-1], -1), actions], -1).flatten(1, 2)
    q = plain(rows.repeat(len(weights[0]) // len(rows), 1, 1), *weights)
    return q.view(-1, *actions.shape[:-1], 1)


def objection(critic: Any, runs: int, count: int) -> str | None:
    """Builds the kernel, and tries it with the critic's own weights. It draws from none of the run's generators."""
    try:
        library()
    except OSError as error:
        return str(error)
    generator, weights = torch.Generator().manual_seed(0), [x.detach().requires_grad_() for x in weights_of(critic)]
    shape = (runs, CHECKED_STATES, count)
    features = torch.randn(*shape[:2], weights[0].shape[1] - critic.continuous, generator=generator)
    actions = 2 * torch.rand(*shape, critic.continuous, generator=generator) - 1
    dq = (torch.rand(len(weights[0]) // runs, *shape, 1, generator=generator) - 0.3).relu()
    with torch.enable_grad():
        found, right = (function(features, actions, weights) for function in (q_of_each, plain_q))
        gradients = zip(*(torch.autograd.grad(q, weights, dq) for q in (found, right)), strict=True)
    if _agree(found, right, Q_TOLERANCE) and all(_agree(x, y, GRADIENT_TOLERANCE) for x, y in gradients):
        return None
    return "its result differed from PyTorch's"


@cache
def library() -> ctypes.CDLL:
    return native.library(SOURCE)


class Folded(torch.autograd.Function):
    """The first layer's share of each state is left to PyTorch. The names are those of folded.cpp."""

    @staticmethod
    def forward(ctx: Any, actions: Tensor, features: Tensor, *weights: Tensor) -> Tensor:
        bottom, bottom_bias, *squares, last, last_bias = weights
        states = features.repeat(len(bottom) // len(features), 1, 1)
        of_state, first = bottom.split([features.shape[-1], actions.shape[-1]], 1)
        inputs = product(states, of_state, bottom_bias), actions, first
        q, *saved = torch.ops.lightsac.folded_forward.default(
            *inputs, torch.stack(squares[::2], 1), torch.cat(squares[1::2], 1), last
        )
        ctx.save_for_backward(features, states, *inputs, *saved, *weights)
        return (q + last_bias).view(-1, *actions.shape[:-1], 1)

    @staticmethod
    def backward(ctx: Any, dq: Tensor) -> tuple[Tensor | None, ...]:
        features, states, base, actions, first, middle, masks, *weights = ctx.saved_tensors
        if torch.is_grad_enabled():  # a second derivative will follow
            wanted = [x for x in (features, *weights) if x.requires_grad]
            found = iter(torch.autograd.grad(plain_q(features, actions, weights), wanted, dq, create_graph=True))
            return tuple(next(found) if is_needed else None for is_needed in ctx.needs_input_grad)
        bottom, _, *lower, top, top_bias, last, _ = weights
        dq = dq.reshape(masks.shape[:3])
        squares = torch.stack([*lower[::2], top * last.mT], 1)
        dbase, *pieces = torch.ops.lightsac.folded_backward.default(
            base, actions, first, squares, middle, masks, dq, _pieces(len(base))
        )
        dfirst, dsquares, dbiases = (x.sum(1) for x in pieces)
        dbottom = torch.cat([product(states.mT, dbase), dfirst], 1), dbase.sum(1, keepdim=True)
        dlower = [x for k in range(len(lower) // 2) for x in (dsquares[:, k], dbiases[:, k, None])]
        # These two are gradients of the top layer times `last`, and give one of each factor.
        dtop, dtop_bias = dsquares[:, -1], dbiases[:, -1:]
        dlast = ((dtop * top).sum(1, keepdim=True) + dtop_bias * top_bias).mT, dq.sum((1, 2), keepdim=True)
        dfeatures = None
        if ctx.needs_input_grad[1]:
            dfeatures = product(dbase, bottom[:, : features.shape[-1]].mT).view(-1, *features.shape).sum(0)
        return None, dfeatures, *dbottom, *dlower, dtop * last.mT, dtop_bias * last.mT, *dlast


def _has_global_hooks() -> bool:
    kinds = ("forward", "forward_pre", "backward", "backward_pre")
    return any(getattr(nn.modules.module, f"_global_{kind}_hooks") for kind in kinds)


def _agree(found: Tensor, right: Tensor, tolerance: float) -> bool:
    known = right.isfinite()  # one seed may have diverged
    found, right = found.detach()[known].double(), right.detach()[known].double()
    return bool((found - right).norm() <= tolerance * right.norm())


def _pieces(members: int) -> int:
    """Into which each member's states are cut, so that all threads get equal shares."""
    return math.lcm(members, torch.get_num_threads()) // members


def _call(function: Any, pieces: int, *tensors: Tensor) -> None:
    """`tensors` are in the order of the C++ structure's pointers."""
    base, actions, _, weights, *_ = tensors
    sizes = [torch.get_num_threads(), pieces, len(base), *actions.shape, base.shape[2], weights.shape[1]]
    whole = [x.contiguous() for x in tensors]
    function((ctypes.c_long * len(sizes))(*sizes), (ctypes.c_void_p * len(whole))(*(x.data_ptr() for x in whole)))


def _forward_outputs(base: Tensor, actions: Tensor, first: Tensor, weights: Tensor, *_: Tensor) -> list[Tensor]:
    rows, width = (len(base), *actions.shape[1:3]), base.shape[2]
    masks = base.new_empty(*rows, width // BLOCK, dtype=torch.int64)
    return [base.new_empty(rows), base.new_empty(*rows, weights.shape[1] - 1, width), masks]


def _forward(base: Tensor, actions: Tensor, first: Tensor, weights: Tensor, *rest: Tensor) -> list[Tensor]:
    q, middle, masks = _forward_outputs(base, actions, first, weights)
    tensors = base, actions, first, weights, middle, masks, *rest, q
    _call(library().folded_forward, _pieces(len(base)), *tensors)
    return [q, middle, masks]


def _backward_outputs(*arguments: Any) -> list[Tensor]:
    base, _, first, weights, *_, pieces = arguments
    summed = [(len(base), pieces, *shape) for shape in (first.shape[1:], weights.shape[1:], weights.shape[1:3])]
    return [base.new_empty(shape) for shape in (base.shape, *summed)]


def _backward(*arguments: Any) -> list[Tensor]:
    *inputs, pieces = arguments
    outputs = _backward_outputs(*arguments)
    _call(library().folded_backward, pieces, *inputs, *outputs)
    return outputs


# As operators, they can be part of a compiled update.
_SHARED = "Tensor base, Tensor actions, Tensor first, Tensor weights"
torch.library.define("lightsac::folded_forward", f"({_SHARED}, Tensor biases, Tensor last) -> Tensor[]")
torch.library.impl("lightsac::folded_forward", "cpu", _forward)
torch.library.register_fake("lightsac::folded_forward", _forward_outputs)
torch.library.define(
    "lightsac::folded_backward",
    f"({_SHARED}, Tensor middle, Tensor masks, Tensor dq, int pieces) -> Tensor[]",
)
torch.library.impl("lightsac::folded_backward", "cpu", _backward)
torch.library.register_fake("lightsac::folded_backward", _backward_outputs)
