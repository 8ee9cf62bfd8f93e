"""The reward's SQL expression as a function of tensors, through which gradients pass."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from lightsac.core.codec import Codec
from lightsac.core.spec import Spec
from lightsac.policy.names import Signal, signals
from lightsac.tables.sql import scalar

Node = dict[str, Any]
Term = Callable[[Tensor, Tensor], Tensor]  # of a path's raw observations and actions
TINY = 1e-12
SOFTNESS = 0.1  # the width of a step, for its gradient, in SDs of what is compared


def _stepped(rounding: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: x + (rounding(x) - x).detach()


def _power(x: Tensor, y: Tensor) -> Tensor:
    return x**y if (y % 1 == 0).all() else x.clamp(min=TINY) ** y


def _blend(condition: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    jump = (then - otherwise).detach().nan_to_num(0, 0, 0)
    return torch.where(condition > 0.5, then, otherwise) + (condition - condition.detach()) * jump


FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in ("abs", "exp", "sin", "cos", "tan", "atan", "atan2", "sinh", "cosh")},
    **dict.fromkeys(["^", "**", "pow", "power"], _power),
    **dict.fromkeys(["%", "mod"], torch.fmod),
    **dict.fromkeys(["log", "log10"], lambda x: x.clamp(min=TINY).log10()),
    **dict.fromkeys(["ceil", "ceiling"], _stepped(torch.ceil)),
    **dict.fromkeys(["OPERATOR_COALESCE", "coalesce", "ifnull", "nullif"], lambda x, *_: x),  # a path lacks no value
    "+": lambda x, y=0: x + y,
    "-": lambda x, y=None: -x if y is None else x - y,
    "*": torch.mul,
    "/": torch.div,
    "ln": lambda x: x.clamp(min=TINY).log(),
    "log2": lambda x: x.clamp(min=TINY).log2(),
    "sqrt": lambda x: x.clamp(min=TINY).sqrt(),
    "tanh": torch.tanh,
    "radians": torch.deg2rad,
    "degrees": torch.rad2deg,
    "pi": lambda: torch.tensor(math.pi),
    "floor": _stepped(torch.floor),
    "round": _stepped(torch.round),
    "greatest": lambda *xs: reduce(torch.maximum, xs),
    "least": lambda *xs: reduce(torch.minimum, xs),
    "if": _blend,
    "CONJUNCTION_AND": lambda *xs: reduce(torch.mul, xs),
    "CONJUNCTION_OR": lambda *xs: 1 - reduce(torch.mul, [1 - x for x in xs]),
    "OPERATOR_NOT": lambda x: 1 - x,
}


class NotDifferentiable(Exception):
    """Its text completes the sentence "The expression ..."."""


class Exceeds:
    """x > y as 0 or 1, with the gradient of a soft step. The first call, which is on the log, sets its scales."""

    def __init__(self) -> None:
        self.rounding, self.width = -1.0, TINY

    def __call__(self, x: Tensor, y: Tensor) -> Tensor:
        gap = x - y
        if self.rounding < 0:
            self.rounding = 1e-6 * float(x.abs().max() + y.abs().max())
            self.width += SOFTNESS * float(gap.std(correction=0))
        soft = torch.sigmoid(gap / self.width)
        return (gap > self.rounding) + (soft - soft.detach())


class Expression:
    """Maps observations [step + 1, ..., column] and actions [1 + step, ..., action] to rewards [step, ...].

    The first action is the one before the path. `lead` and `lag` stop at its ends, at most `reach` steps away.
    """

    def __init__(self, spec: Spec) -> None:
        names = spec.names or {}
        self.derived, self.codec, self.reach = names.get("derive", {}), Codec(spec), 0
        self.observed = {signal.name: signal for signal in signals(spec, "observation")}
        self.acted = {signal.name: signal for signal in signals(spec, "action")}
        self.texts: dict[str, int] = {}  # each stands for its number here
        if (reward := names.get("reward")) not in {*self.derived, *self.observed}:
            raise NotDifferentiable("is not in data.derive")
        self.term = self._column(reward, 0, ())

    def __call__(self, observation: Tensor, action: Tensor) -> Tensor:
        return self.term(observation, action).expand(action[1:, ..., 0].shape)

    def _column(self, name: str, shift: int, within: tuple[str, ...]) -> Term:
        self.reach = max(self.reach, abs(shift))
        if name in self.observed:
            if name in self.derived and not self.derived[name]["replaces"]:
                with suppress(NotDifferentiable):  # its expression is exact, and a model of it is not
                    return self._derived(name, shift, within)
            value = self._observed_value(self.observed[name])
            return lambda observation, _: value(_shifted(observation, shift))
        if name in self.acted:
            at = self.acted[name].column
            radius, middle = float(self.codec.radius[at]), float(self.codec.middle[at])
            return lambda _, action: _shifted(action[..., at], shift + 1) * radius + middle
        if name not in self.derived or name in within:
            raise NotDifferentiable(f"reads {name}, which is neither observed nor an action")
        return self._derived(name, shift, within)

    def _derived(self, name: str, shift: int, within: tuple[str, ...]) -> Term:
        sql = f"SELECT {self.derived[name]['expression']}"
        statement = json.loads(scalar("json_serialize_sql(sql)", sql=sql))["statements"][0]
        return self._term(statement["node"]["select_list"][0], shift, (*within, name))

    def _observed_value(self, signal: Signal) -> Callable[[Tensor], Tensor]:
        if not signal.choices:
            return lambda rows: rows[..., signal.column]
        values = [self._number_of(text) for text in signal.categories] or list(signal.choices)
        codes = torch.tensor(values, dtype=torch.float32)
        return lambda rows: codes[rows[..., signal.column : signal.column + len(codes)].argmax(-1)]

    def _term(self, node: Node, shift: int, within: tuple[str, ...]) -> Term:
        if node["class"] == "CONSTANT":
            value = torch.tensor(self._constant(node))
            return lambda *_: value
        if node["class"] == "COLUMN_REF":
            return self._column(self.derived[within[-1]]["reads"][".".join(node["column_names"])], shift, within)
        name, operands = node.get("function_name", "").lower() or node["type"], _operands(node)
        if name in ("lead", "lag"):
            steps = int(self._constant(operands[1])) if operands[1:] else 1
            return self._term(operands[0], shift + (steps if name == "lead" else -steps), within)
        function, terms = _function(name), [self._term(x, shift, within) for x in operands]
        return lambda *path: function(*(term(*path) for term in terms))

    def _constant(self, node: Node) -> float:
        """DuckDB 2 keeps a constant's text, and DuckDB 1 its value."""
        if literal := node.get("literal"):
            is_text, value = literal["kind"] == "STRING", literal.get("text", "")
        else:
            kind = node["value"]["type"]
            is_text, value = kind["id"] == "VARCHAR", node["value"].get("value", "")
            value = value / 10 ** kind["type_info"]["scale"] if kind["id"] == "DECIMAL" else value
        if is_text:
            return float(self._number_of(value))
        try:
            return float({"true": 1, "false": 0}.get(str(value).lower(), value))
        except ValueError:
            raise NotDifferentiable("holds NULL") from None

    def _number_of(self, text: str) -> int:
        return self.texts.setdefault(text, len(self.texts))


def _shifted(values: Tensor, shift: int) -> Tensor:
    steps = len(values) - 1
    if shift in (0, 1):
        return values[shift : steps + shift]
    return values[(torch.arange(steps) + shift).clamp(0, steps)]


def _operands(node: Node) -> list[Node]:
    if node["class"] == "CASE":
        checks = [check[key] for check in node["case_checks"] for key in ("when_expr", "then_expr")]
        return [*checks, node["else_expr"]]
    named = [node[key] for key in ("child", "left", "right", "input", "lower", "upper") if key in node]
    return named or node.get("children") or [argument["expression"] for argument in node.get("arguments", ())]


def _function(name: str) -> Callable[..., Tensor]:
    above, below = Exceeds(), Exceeds()

    def among(x: Tensor, *choices: Tensor) -> Tensor:
        return reduce(torch.maximum, [(1 - above(x, y)) * (1 - below(y, x)) for y in choices]).detach()

    def case(*parts: Tensor) -> Tensor:
        return parts[0] if len(parts) == 1 else _blend(parts[0], parts[1], case(*parts[2:]))

    functions: dict[str, Callable[..., Tensor]] = FUNCTIONS | {
        "OPERATOR_CAST": lambda x: x,
        "CASE_EXPR": case,
        "COMPARE_GREATERTHAN": above,
        "COMPARE_LESSTHAN": lambda x, y: above(y, x),
        "COMPARE_GREATERTHANOREQUALTO": lambda x, y: 1 - above(y, x),
        "COMPARE_LESSTHANOREQUALTO": lambda x, y: 1 - above(x, y),
        "COMPARE_BETWEEN": lambda x, low, high: (1 - below(low, x)) * (1 - above(x, high)),
        "sign": lambda x: above(x, 0 * x) - below(0 * x, x),
        **dict.fromkeys(["COMPARE_EQUAL", "COMPARE_IN"], among),
        **dict.fromkeys(["COMPARE_NOTEQUAL", "COMPARE_NOT_IN"], lambda *xs: 1 - among(*xs)),
    }
    if name not in functions:
        raise NotDifferentiable(f"uses {name.lower().removeprefix('operator_')}")
    return functions[name]
