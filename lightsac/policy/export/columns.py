"""An export's inputs and outputs under the names of the log's columns."""

from typing import Any

import torch
from torch import Tensor

from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.policy.export.graph import PolicyGraph
from lightsac.policy.names import Signal, logged_values, parts_of, signals
from lightsac.policy.trained import TrainedPolicy


class ColumnGraph(PolicyGraph):
    """With one input [batch] for each observed column, and one output [batch] for each action."""

    def __init__(self, policy: TrainedPolicy) -> None:
        super().__init__(policy)
        if not self.spec.names:
            raise UserError("--by-name needs a policy that was trained on a log with one value in each column.")
        self.whole = PolicyGraph(policy)
        self.observed, self.acted = signals(self.spec, "observation"), signals(self.spec, "action")
        self.inputs = [x.name for x in self.observed] + self.inputs[len(self.spec.observations) :]
        self.outputs = [x.name for x in self.acted] + self.outputs[len(self.spec.actions) :]
        every = self.inputs + self.outputs
        if twice := [name for name in every if every.count(name) > 1]:
            raise UserError(f"Two inputs or outputs would be named {twice[0]}. Export without --by-name.")

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        outputs = self.whole(*self.as_arrays(inputs))
        columns = self.as_outputs(outputs if isinstance(outputs, tuple) else [outputs])
        return columns[0] if len(columns) == 1 else tuple(columns)

    def example(self, rows: int, generator: torch.Generator) -> list[Tensor]:
        return _columns(self.spec, "observation", self.observed, self.whole.example(rows, generator))

    def as_arrays(self, inputs: Any) -> list[Tensor]:
        arrays = [
            torch.stack([x for x, one in zip(inputs, self.observed, strict=False) if one.tensor == tensor], 1).reshape(
                -1, *part.shape
            )
            for tensor, part in parts_of(self.spec, "observation").items()
        ]
        return arrays + list(inputs[len(self.observed) :])

    def as_outputs(self, arrays: Any) -> list[Tensor]:
        return _columns(self.spec, "action", self.acted, arrays)


def _columns(spec: Spec, role: str, wanted: list[Signal], arrays: Any) -> list[Tensor]:
    """What follows the arrays of the role, such as a mask or a state, stays whole."""
    tensors = dict(zip(parts_of(spec, role), arrays, strict=False))
    columns = [tensors[x.tensor].unsqueeze(-1).flatten(1)[:, x.index].contiguous() for x in wanted]
    return columns + list(arrays[len(tensors) :])


def column_table(graph: PolicyGraph) -> dict[str, Any] | None:
    """Where each value goes and what it means, as JSON data."""
    spec = graph.spec
    if not spec.names:
        return None

    def row(signal: Signal, role: str) -> dict[str, Any]:
        tensor, index = (signal.name, None) if isinstance(graph, ColumnGraph) else (signal.tensor, signal.index)
        about = {"name": signal.name, "unit": signal.unit, "tensor": tensor, "index": index}
        about["categories"] = list(signal.categories) or None  # type: ignore[assignment]
        if role == "action":
            part = parts_of(spec, role)[signal.tensor]
            return about | {"bounds": None if part.sizes else [part.low[signal.index], part.high[signal.index]]}
        return about | {"logged": spec.logged_range and logged_values(spec, signal)}

    return {
        **{f"{role}s": [row(x, role) for x in signals(spec, role)] for role in ("observation", "action")},
        "derive": {name: about["expression"] for name, about in spec.names["derive"].items()},
        "period": spec.names["period"],
    }


def column_lines(table: dict[str, Any]) -> list[str]:
    """The same for a person."""
    rows = [*table["observations"], *table["actions"]]
    places = ["" if x["index"] is None else f"{x['tensor']}[{x['index']}]" for x in rows]
    widths, lines = (max(map(len, places)), max(len(x["name"]) for x in rows)), []
    for place, x in zip(places, rows, strict=True):
        if x["categories"]:
            values = ", ".join(f"{code} is {text}" for code, text in enumerate(x["categories"]))
        elif ends := x.get("bounds") or x.get("logged"):
            values = f"{min(ends):g} to {max(ends):g}" + " in the log" * ("logged" in x)
        else:
            values = "a class number" if "bounds" in x else ""
        lines.append(f"  {place:<{widths[0] and widths[0] + 2}}{x['name']:<{widths[1]}}  {values}".rstrip())
    if table["derive"]:
        lines.append("The file does not compute derived columns. Feed it the results of these, in this order:")
        lines += [f"  {name} = {expression}" for name, expression in table["derive"].items()]
    return lines
