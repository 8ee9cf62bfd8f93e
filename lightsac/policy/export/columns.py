"""An export's inputs and outputs under the names of the log's columns."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.core.text import text_table
from lightsac.policy.export.graph import PolicyGraph, Tensors
from lightsac.policy.names import Signal, logged_values, parts_of, signals
from lightsac.policy.trained import TrainedPolicy


class ColumnGraph(PolicyGraph):
    """With one input [batch] for each observed column, and one output [batch] for each action."""

    def __init__(self, policy: TrainedPolicy, applied: bool = False, supported: bool = False) -> None:
        super().__init__(policy, applied, supported)
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.columns: dict[str, list[str]] = {}  # of each array that is taken apart
        for names, role, prefix in [
            (self.observed, "observation", ""),
            (self.applied, "action", "applied."),
            (self.acted, "action", ""),
        ]:
            for name, (tensor, part) in zip(names, parts_of(self.spec, role).items(), strict=False):
                self.shapes[name] = part.shape
                self.columns[name] = [prefix + x.name for x in signals(self.spec, role) if x.tensor == tensor]
        self.inputs = [column for name in self.inputs for column in self.columns.get(name, [name])]
        self.outputs = [column for name in self.outputs for column in self.columns.get(name, [name])]

    def as_arrays(self, inputs: Sequence[Tensor]) -> Tensors:
        arrays, left = {}, iter(inputs)
        for name in self.array_inputs:
            if name in self.columns:
                arrays[name] = torch.stack([next(left) for _ in self.columns[name]], 1).reshape(-1, *self.shapes[name])
            else:
                arrays[name] = next(left)
        return arrays

    def as_inputs(self, arrays: Tensors) -> list[Tensor]:
        return self._taken_apart(arrays, self.array_inputs)

    def as_outputs(self, arrays: Tensors) -> list[Tensor]:
        return self._taken_apart(arrays, [name for name in self.array_outputs if name in arrays])

    def _taken_apart(self, arrays: Tensors, names: list[str]) -> list[Tensor]:
        """A mask or a state stays whole."""
        tensors = []
        for name in names:
            if name in self.columns:
                rows = arrays[name].reshape(-1, len(self.columns[name]))
                tensors += [rows[:, index].contiguous() for index in range(rows.shape[1])]
            else:
                tensors.append(arrays[name])
        return tensors


def column_graph(policy: TrainedPolicy, applied: bool, supported: bool) -> ColumnGraph:
    if not policy.spec.names or policy.spec.images:
        raise UserError("--by-name needs a policy that was trained on a log with one value in each column.")
    graph = ColumnGraph(policy, applied, supported)
    every = graph.inputs + graph.outputs
    twice = [name for name in every if every.count(name) > 1]
    if twice:
        raise UserError(f"Two inputs or outputs would be named {twice[0]}. Export without --by-name.")
    return graph


def column_table(graph: PolicyGraph) -> dict[str, Any] | None:
    """Where each value goes and what it means, as JSON data."""
    spec = graph.spec
    if not spec.names:
        return None
    rates = spec.names.get("action_rate") or {}

    def row(signal: Signal, role: str) -> dict[str, Any]:
        tensor, index = (signal.name, None) if isinstance(graph, ColumnGraph) else (signal.tensor, signal.index)
        about: dict[str, Any] = {"name": signal.name, "unit": signal.unit, "tensor": tensor, "index": index}
        about["categories"] = list(signal.categories) or None
        if role == "observation":
            return about | {"logged": spec.logged_range and logged_values(spec, signal)}
        part = parts_of(spec, role)[signal.tensor]
        bounds = None if part.sizes else [part.low[signal.index], part.high[signal.index]]
        return about | {"bounds": bounds, "rate": rates.get(signal.name)}

    return {
        **{f"{role}s": [row(x, role) for x in signals(spec, role)] for role in ("observation", "action")},
        "derive": _observed_expressions(spec),
        "period": spec.names["period"],
    }


def column_lines(table: dict[str, Any]) -> list[str]:
    """The same for a person."""
    rows = []
    for column in [*table["observations"], *table["actions"]]:
        place = [] if column["index"] is None else [f"{column['tensor']}[{column['index']}]"]
        rows.append([*place, column["name"], values_of(column)])
    return [f"  {line}".rstrip() for line in text_table(rows).splitlines()] + derive_lines(table)


def derive_lines(table: dict[str, Any]) -> list[str]:
    if not table["derive"]:
        return []
    expressions = [f"  {name} = {expression}" for name, expression in table["derive"].items()]
    return ["The file does not compute derived columns. Feed it the results of these, in this order:", *expressions]


def values_of(column: dict[str, Any]) -> str:
    if column["categories"]:
        return ", ".join(f"{code} is {text}" for code, text in enumerate(column["categories"]))
    if column.get("logged"):
        return f"{min(column['logged']):g} to {max(column['logged']):g} in the log"
    if column.get("bounds"):
        rate = f", by at most {column['rate']:g} a step" if column["rate"] else ""
        return f"{column['bounds'][0]:g} to {column['bounds'][1]:g}{rate}"
    return "a class number" if "bounds" in column else ""


def _observed_expressions(spec: Spec) -> dict[str, str]:
    """Without those that only the reward reads."""
    assert spec.names is not None
    needed = {signal.name for signal in signals(spec, "observation")}
    found = {}
    for name, about in reversed(spec.names["derive"].items()):
        if name in needed:
            found[name] = about["expression"]
            needed.update(about["reads"].values())
    return dict(reversed(found.items()))
