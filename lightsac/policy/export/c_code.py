"""Translating a traced step of one row into C statements.

Every value is a float in one of two arrays: `k` holds the constants, and `v` what is computed. A tensor that depends on
the inputs is followed as its `Places` in them, so reshaping, slicing and joining cost no code.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_leaves, tree_map

from lightsac.core.errors import UserError

REARRANGING = {
    *("alias", "cat", "clone", "expand", "flip", "getitem", "index", "index_select", "permute", "repeat", "select"),
    *("select_scatter", "slice", "slice_scatter", "split_with_sizes", "squeeze", "unsqueeze", "view"),
}
ELEMENTWISE = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "0.0f - {0}",
    "reciprocal": "1.0f / {0}",
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "gt": "{0} > {1}",
    "ge": "{0} >= {1}",
    "bitwise_and": "{0} != 0.0f && {1} != 0.0f",
    "logical_and": "{0} != 0.0f && {1} != 0.0f",
    "bitwise_or": "{0} != 0.0f || {1} != 0.0f",
    "logical_or": "{0} != 0.0f || {1} != 0.0f",
    "bitwise_not": "{0} == 0.0f",
    "logical_not": "{0} == 0.0f",
    "isnan": "isnan({0}) != 0",
    "where": "{0} != 0.0f ? {1} : {2}",
    "maximum": "{0} > {1} || isnan({0}) ? {0} : {1}",
    "minimum": "{0} < {1} || isnan({0}) ? {0} : {1}",
    "relu": "{0} < 0.0f ? 0.0f : {0}",
    "sigmoid": "1.0f / (1.0f + expf(0.0f - {0}))",
    "rsqrt": "1.0f / sqrtf({0})",
    "abs": "fabsf({0})",
    "pow": "powf({0}, {1})",
    "round": "rintf({0})",
    **{name: name + "f({0})" for name in ("tanh", "atanh", "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos")},
}
GELU = "0.5f * {0} * (1.0f + tanhf(0.797884561f * ({0} + 0.044715f * {0} * {0} * {0})))"
REDUCTIONS = {
    "sum": "{0} + {1}",
    "amax": ELEMENTWISE["maximum"],
    "amin": ELEMENTWISE["minimum"],
    "any": ELEMENTWISE["logical_or"],
}


@dataclass(frozen=True)
class Places:
    """For each entry its index in `v`, or below zero the complement of its index in `k`."""

    index: Tensor


class Translator:
    def __init__(self) -> None:
        self.constants: list[float] = []
        self.lines: list[str] = []
        self.size = 0  # of `v`

    def new(self, shape: tuple[int, ...]) -> Places:
        first, self.size = self.size, self.size + math.prod(shape)
        return Places(torch.arange(first, self.size).view(shape))

    def run(self, module: fx.GraphModule, inputs: list[Places]) -> list[Any]:
        """Writes the statements of a graph of core ATen operations, and returns its outputs."""
        values: dict[fx.Node, Any] = {}
        left = iter(inputs)
        for node in module.graph.nodes:
            args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "placeholder":
                values[node] = next(left)
            elif node.op == "get_attr":
                values[node] = attrgetter(str(node.target))(module)
            elif node.op == "output":
                return tree_leaves(args)
            elif node.op == "call_function" and node.users:
                values[node] = self._call(node, args, kwargs)
        raise AssertionError("a graph ends with its output")

    def entry(self, value: Any, shape: tuple[int, ...]) -> str:
        """The expression for entry `i` of a value that is broadcast to `shape`."""
        if not isinstance(value, Places):
            constant = torch.as_tensor(value).float().flatten()
            if len(constant) == 1 or (constant == constant[0]).all():
                return literal(constant[0].item())
            value = torch.as_tensor(value).expand(shape)
        index = self._places(value).index.expand(shape).flatten()
        if (index == index[0]).all():
            return _element(int(index[0]))
        return _element(self._adjacent(index), "i")

    def _call(self, node: fx.Node, args: Any, kwargs: Any) -> Any:
        function: Any = node.target
        name = function.__name__.split(".")[0]
        if not _has_places((args, kwargs)):
            return function(*args, **kwargs)
        if name in REARRANGING and not (name.startswith("index") and _has_places(args[1:])):
            return self._rearranged(name, function, args, kwargs)
        traced = node.meta["val"]
        if not isinstance(traced, Tensor):
            raise _cannot(name)
        shape = tuple(traced.shape)
        if name == "full_like" or not traced.numel():
            return torch.full(shape, args[1] if name == "full_like" else 0, dtype=traced.dtype)
        if name == "_to_copy":
            return self._converted(args[0], node.all_input_nodes[0].meta["val"].dtype, traced.dtype, shape)
        if name in ("mm", "bmm", "addmm"):
            product = self._product(*args[-2:])
            return self._each("{0} + {1}", [args[0], product], shape) if name == "addmm" else product
        if name in (*REDUCTIONS, "mean", "argmax", "_log_softmax"):
            return self._along(name, args[0], args[1] if len(args) > 1 else None, shape)
        return self._elementwise(name, list(args), kwargs, shape)

    def _rearranged(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        if name == "getitem":
            return function(*args)
        moved = 2 if name.endswith("scatter") else 1
        indices = tree_map(lambda x: self._places(x).index, args[:moved])
        return tree_map(lambda x: Places(x.contiguous()), function(*indices, *args[moved:], **kwargs))

    def _elementwise(self, name: str, args: list[Any], kwargs: Any, shape: tuple[int, ...]) -> Any:
        if name == "clamp":
            value = args[0]
            for kind, bound in zip(("maximum", "minimum"), args[1:], strict=False):
                value = value if bound is None else self._each(ELEMENTWISE[kind], [value, bound], shape)
            return value
        if name == "leaky_relu":
            return self._each("{0} < 0.0f ? {0} * {1} : {0}", [args[0], args[1] if args[1:] else 0.01], shape)
        if name == "elu" and all(factor == 1 for factor in args[1:]):
            return self._each("{0} < 0.0f ? expm1f({0}) : {0}", args[:1], shape)
        if name == "gelu" and kwargs.get("approximate") == "tanh":
            return self._each(GELU, args, shape)
        if name not in ELEMENTWISE or kwargs:
            raise _cannot(name)
        return self._each(ELEMENTWISE[name], args, shape)

    def _converted(self, value: Places, old: torch.dtype, new: torch.dtype, shape: tuple[int, ...]) -> Places:
        if new in (torch.float16, torch.bfloat16):
            raise _cannot(str(new))
        if new == torch.bool:
            return self._each("{0} != 0.0f", [value], shape)
        if old.is_floating_point and not new.is_floating_point:
            return self._each("truncf({0})", [value], shape)
        return value

    def _each(self, form: str, operands: list[Any], shape: tuple[int, ...]) -> Places:
        expression = form.format(*(self.entry(operand, shape) for operand in operands))
        first, result = self.size, self.new(shape)
        if math.prod(shape) == 1:
            self.lines.append(f"v[{first}] = {expression};")
        else:
            self.lines.append(f"for (i = 0; i < {math.prod(shape)}; i++) {_element(first, 'i')} = {expression};")
        return result

    def _product(self, left: Any, right: Any) -> Places:
        """Of [..., rows, inner] and [..., inner, columns], with at most one leading axis."""
        ours, theirs = self._places(left).index, self._places(right, transposed=True).index
        inner, columns = ours.shape[-1], theirs.shape[-2]
        rows = ours.reshape(-1, ours.shape[-2], inner)
        matrices = [self._adjacent(matrix.flatten()) for matrix in theirs.reshape(-1, columns, inner)]
        products = [(self._adjacent(row), matrix) for own, matrix in zip(rows, matrices, strict=True) for row in own]
        first, result = self.size, self.new((*ours.shape[:-1], columns))
        for number, (row, matrix) in enumerate(products):
            self.lines += [
                f"for (i = 0; i < {columns}; i++) {{",
                "    float sum = 0.0f;",
                f"    for (j = 0; j < {inner}; j++) sum += {_element(row, 'j')} * "
                f"{_element(matrix, f'{inner} * i + j')};",
                f"    {_element(first + number * columns, 'i')} = sum;",
                "}",
            ]
        return result

    def _along(self, name: str, value: Places, axes: Any, shape: tuple[int, ...]) -> Places:
        index = value.index
        axes = [axes] if isinstance(axes, int) else list(axes or range(index.dim()))
        axes = sorted(axis % index.dim() for axis in axes)
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(index.shape))
        count = index.numel() // math.prod(kept)
        if name == "mean":
            return self._each("{0} / {1}", [self._along("sum", value, axes, shape), count], shape)
        if name == "_log_softmax":
            below = self._each("{0} - {1}", [value, self._along("amax", value, axes, kept)], shape)
            total = self._along("sum", self._each("expf({0})", [below], shape), axes, kept)
            return self._each("{0} - logf({1})", [below, total], shape)
        source = self._adjacent(index.movedim(axes, list(range(-len(axes), 0))).flatten())
        first, result = self.size, self.new(shape)
        if name == "argmax":
            entry, best = _element(source, f"{count} * i + j"), _element(source, f"{count} * i + best")
            body = ["long best = 0;", f"for (j = 1; j < {count}; j++) if ({entry} > {best}) best = j;"]
            found = "(float)best"
        else:
            combined = REDUCTIONS[name].format("found", _element(source, f"{count} * i + j"))
            start = _element(source, f"{count} * i")
            body, found = [f"float found = {start};", f"for (j = 1; j < {count}; j++) found = {combined};"], "found"
        body.append(f"{_element(first, 'i')} = {found};")
        self.lines += [f"for (i = 0; i < {math.prod(shape)}; i++) {{", *(f"    {line}" for line in body), "}"]
        return result

    def _places(self, value: Any, transposed: bool = False) -> Places:
        """A constant is stored when it is first needed, in the order in which it is read."""
        if isinstance(value, Places):
            return Places(value.index.mT) if transposed else value
        constant = value.mT if transposed else value
        first = len(self.constants)
        self.constants += constant.detach().float().flatten().tolist()
        return Places(~torch.arange(first, len(self.constants)).view(constant.shape))

    def _adjacent(self, index: Tensor) -> int:
        """The first of these places once they lie one after another, for which they may be copied."""
        step = torch.where(index[:-1] < 0, -1, 1)
        breaks = [0, *((index.diff() != step).nonzero()[:, 0] + 1).tolist(), len(index)]
        if len(breaks) == 2:
            return int(index[0])
        first = self.size
        self.new((len(index),))
        for start, end in pairwise(breaks):
            source = _element(int(index[start]))
            self.lines.append(f"memcpy(&v[{first + start}], &{source}, {end - start} * sizeof *v);")
        return first


def literal(number: float) -> str:
    if math.isnan(number):
        return "NAN"
    if math.isinf(number):
        return "INFINITY" if number > 0 else "-INFINITY"
    return f"{np.float32(number)!s}f"


def _element(place: int, offset: str = "") -> str:
    array, index = ("k", ~place) if place < 0 else ("v", place)
    return f"{array}[{index} + {offset}]" if offset else f"{array}[{index}]"


def _has_places(values: Any) -> bool:
    return any(isinstance(x, Places) for x in tree_leaves(values))


def _cannot(operation: str) -> UserError:
    return UserError(
        f"This policy uses {operation.strip('_')}, which the C export does not have. It is for plain MLP and linear "
        "policies. Export this one as .onnx or .pt2."
    )
