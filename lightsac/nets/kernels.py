"""A ReLU network as one step of autograd, on the fastest matrix products that a CPU has.

It computes what `plain` does, and a compiled update keeps its products. GPUs, autocast and exports use `plain`.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

NARROW = 16  # columns
LARGE = 1 << 21  # multiplications, from which oneDNN repays the cost of calling it
ZEN_5 = 26  # AMD's number for that family. Zen 4 runs AVX-512 in two halves, and gains nothing from it


def _has_full_width_amd_vectors() -> bool:
    info = Path("/proc/cpuinfo")
    found = re.search(r"AuthenticAMD\s+cpu family\s*: (\d+)", info.read_text() if info.exists() else "")
    return found is not None and int(found[1]) >= ZEN_5 and torch.backends.cpu.get_cpu_capability() == "AVX512"


# MKL, behind torch.bmm, leaves AVX-512 unused on AMD processors. From Zen 5 on, that halves its speed against oneDNN's.
# The choice never rests on a timing, or a resumed run could round differently.
ONEDNN = _has_full_width_amd_vectors() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def perceptron(x: Tensor, *parameters: Any) -> Tensor:
    """`parameters` alternate weight [member, in, out] and bias [member, 1, out] or None, with a ReLU between layers."""
    if not x.is_cpu or torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling():
        return plain(x, *parameters)
    return Perceptron.apply(x, *parameters) if torch.is_grad_enabled() else _activations(x, parameters)[-1]


def plain(x: Tensor, *parameters: Any) -> Tensor:
    for index in range(0, len(parameters), 2):
        x, (weight, bias) = x.relu() if index else x, parameters[index : index + 2]
        x = x.bmm(weight) if bias is None else torch.baddbmm(bias, x, weight)
    return x


def product(left: Tensor, right: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """left @ right + bias, for each member."""
    _, rows, inner = left.shape
    columns = right.shape[2]
    if ONEDNN and rows * inner * columns >= LARGE and min(rows, columns) > NARROW and left.dtype == torch.float32:
        return torch.ops.lightsac.onednn_product.default(left, right, bias, relu)
    if inner == 1 and bias is None:
        result = left * right
    elif columns <= NARROW < rows:  # several times faster with the short side of the result first
        result = right.mT.contiguous().bmm(left.mT).mT
        result = result.contiguous() if bias is None else (result + bias).contiguous()
    else:
        result = left.bmm(right) if bias is None else torch.baddbmm(bias, left, right)
    return result.relu_() if relu else result


def _onednn_product(left: Tensor, right: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    linear, then = torch.ops.mkldnn._linear_pointwise.default, "relu" if relu else "none"
    biases = [None] * len(left) if bias is None else bias.squeeze(1).unbind()
    results = [linear(*each, then, [], "") for each in zip(left.unbind(), right.mT.unbind(), biases, strict=True)]
    return results[0].unsqueeze_(0) if len(left) == 1 else torch.stack(results)


# An operator of our own, because the compiler accepts oneDNN's only for weights that never change.
torch.library.define("lightsac::onednn_product", "(Tensor left, Tensor right, Tensor? bias, bool relu) -> Tensor")
torch.library.impl("lightsac::onednn_product", "cpu", _onednn_product)
torch.library.register_fake("lightsac::onednn_product", lambda x, y, *_: x.new_empty(*x.shape[:2], y.shape[2]))


def _activations(x: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    found = [x]
    for index in range(0, len(parameters), 2):
        found.append(product(found[-1], parameters[index], parameters[index + 1], index + 2 < len(parameters)))
    return found


class Perceptron(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *parameters: Any) -> Tensor:
        *inputs, output = _activations(x, parameters)
        ctx.save_for_backward(*inputs, *parameters)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        saved, needed = ctx.saved_tensors, ctx.needs_input_grad
        inputs, parameters = saved[: len(saved) // 3], saved[len(saved) // 3 :]
        if torch.is_grad_enabled():  # a second derivative will follow, as in GAIL's penalty
            wanted = [x for x, need in zip((inputs[0], *parameters), needed, strict=True) if need]
            found = iter(torch.autograd.grad(plain(inputs[0], *parameters), wanted, gradient, create_graph=True))
            return tuple(next(found) if need else None for need in needed)
        to_parameters: list[Tensor | None] = [None] * len(parameters)
        for depth in reversed(range(len(inputs))):
            weight, x = parameters[2 * depth], inputs[depth]
            if needed[2 * depth + 1]:
                to_parameters[2 * depth] = product(x.mT, gradient)
            if needed[2 * depth + 2]:
                to_parameters[2 * depth + 1] = gradient.sum(1, keepdim=True)
            if depth:
                gradient = product(gradient, weight.mT)
                gradient = torch.ops.aten.threshold_backward(gradient, x, 0)
        return product(gradient, parameters[0].mT) if needed[0] else None, *to_parameters
