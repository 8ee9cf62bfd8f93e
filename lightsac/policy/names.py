"""Each value of an observation or an action, under the name that it has in the log."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lightsac.core.spec import MASK_KEY, Part, Spec


@dataclass(frozen=True)
class Signal:
    name: str  # the log's column, or a place such as observation[2]
    tensor: str  # the array that holds it, as an export names it
    index: int  # its place in a flattened row of that array
    column: int  # where it begins in the observation's vector
    choices: range | None = None  # of a discrete value
    unit: str | None = None
    categories: tuple[str, ...] = ()  # the texts that 0, 1 and so on stand for
    short: str | None = None  # the name without its unit
    expression: str | None = None  # of a derived column

    def shown(self, value: Any) -> Any:
        """A category's text, or a plain number."""
        if value in range(len(self.categories)):
            return self.categories[int(value)]
        return int(value) if self.choices else shortest(value)


class NamedActions(dict):
    """Actions by their columns' names, which can be looked up without their units too."""

    def __init__(self, values: dict[Signal, Any]) -> None:
        super().__init__({signal.name: value for signal, value in values.items()})
        self.units = {signal.name: signal.unit for signal in values}
        shorts = [signal.short for signal in values]
        self._whole_names = {signal.short: signal.name for signal in values if shorts.count(signal.short) == 1}

    def __missing__(self, name: str) -> Any:
        whole = self._whole_names.get(name, name)
        if whole == name:
            raise KeyError(name)
        return self[whole]

    def __contains__(self, name: Any) -> bool:
        return super().__contains__(name) or name in self._whole_names

    def get(self, name: Any, default: Any = None) -> Any:
        return super().get(name, super().get(self._whole_names.get(name), default))


def parts_of(spec: Spec, role: str) -> dict[str, Part]:
    """By the names of their tensors. `role` is "observation" or "action"."""
    return {part.name(role): part for part in getattr(spec, f"{role}s")}


def signals(spec: Spec, role: str) -> list[Signal]:
    """In the order of the spec. Images and masks have none."""
    named = {(entry["tensor"], entry["index"]): entry for entry in (spec.names or {}).get(role, ())}
    found, column = [], 0
    for tensor, part in parts_of(spec, role).items():
        if part.kind == "image":
            continue
        for index in range(math.prod(part.shape)):
            choices = None
            if part.sizes:
                choices = range(int(part.low[index]), int(part.low[index]) + part.sizes[index])
            signal = Signal(f"{tensor}[{index}]" if part.shape else tensor, tensor, index, column, choices)
            entry = named.get((tensor, index))
            if entry:
                given = {key: entry[key] for key in ("name", "short", "unit", "expression")}
                signal = replace(signal, categories=tuple(entry["categories"] or ()), **given)
            found.append(signal)
            column += len(choices) if choices else 1
    return found


def names_fit(names: dict[str, Any], spec: Spec) -> bool:
    """They do not, once a program has changed a log's columns."""
    return all(
        {(entry["tensor"], entry["index"]) for entry in names[role] if entry["tensor"] != MASK_KEY}
        == {(signal.tensor, signal.index) for signal in signals(spec, role)}
        for role in ("observation", "action")
    )


def logged_values(spec: Spec, signal: Signal) -> tuple[float, float] | list[Any]:
    """The lowest and the highest value of an observation in the log, or the choices that occur in it."""
    assert spec.logged_range is not None
    low, high = spec.logged_range
    if signal.choices:
        return [signal.shown(choice) for at, choice in enumerate(signal.choices) if high[signal.column + at]]
    return low[signal.column], high[signal.column]


def shortest(value: Any) -> float:
    """A float32's 21.3, and not 21.299999237060547."""
    return float(str(value)) if isinstance(value, np.floating) else float(value)
