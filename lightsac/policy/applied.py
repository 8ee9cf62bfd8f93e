"""The actions that were really applied in the last step, which a plant's overrides can make differ from a policy's.

They travel as one float32 array [row, *shape] for each part of the action, in the task's units. NaN is "not known".
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightsac.core.arrays import HOST, like
from lightsac.core.codec import Codec, leaf_of
from lightsac.core.errors import UserError
from lightsac.core.spec import Part, Spec
from lightsac.core.text import listed
from lightsac.policy.labels import labelled_columns
from lightsac.policy.names import Signal, parts_of, signals
from lightsac.tables.column_names import ColumnIndex

OVERSHOOT = 0.05  # of the distance between the bounds, by which a measured position may lie outside them


def encode_applied(codec: Codec, applied: Sequence[Tensor]) -> Tensor:
    """As an actor has actions, [row, action]. A choice that does not exist is not known."""
    amounts, choices = [], []
    for part, leaf in zip(codec.spec.actions, applied, strict=True):
        values = leaf.reshape(-1, math.prod(part.shape))
        if not part.sizes:
            amounts.append(values)
        for entry, size in enumerate(part.sizes):
            flags = values[:, entry : entry + 1] == torch.arange(size) + part.low[entry]
            choices.append(flags.float().where(flags.any(1, keepdim=True), math.nan))
    if not amounts:
        return torch.cat(choices, 1)
    radius = np.where(codec.radius > 0, codec.radius, np.float32(1))
    return torch.cat([(torch.cat(amounts, 1) - torch.tensor(codec.middle)) / torch.tensor(radius), *choices], 1)


def within_bounds(encoded: Tensor) -> Tensor:
    """For each row. From further out, no action keeps both the bounds and the rate."""
    return ~(encoded.abs() > 1 + 2 * OVERSHOOT).any(-1)


class AppliedReader:
    def __init__(self, spec: Spec) -> None:
        self.parts = parts_of(spec, "action")
        self.actions = {signal.name: signal for signal in signals(spec, "action")} if spec.names else {}
        observed = [signal.name for signal in signals(spec, "observation")]
        self.index = ColumnIndex([*self.actions, *observed, *(spec.names or {}).get("columns", ())], "The policy")

    def read(self, action: Any, rows: int) -> list[np.ndarray]:
        """From what `act` returns, by name or not. One action stands for every row."""
        row = action if isinstance(action, Mapping) else labelled_columns(action)
        if row is not None and not all(part.path and part.path[0] in row for part in self.parts.values()):
            unknown = [str(key) for key in row if self._action_named(key) is None]
            if unknown:
                known = list(self.actions or self.parts)
                raise UserError(f"The applied action holds {listed(unknown, 6)}, and the policy has {listed(known)}.")
            return self.among(row, rows) or self._unknown(rows)
        return [_array(part, leaf_of(action, part, "applied action"), rows) for part in self.parts.values()]

    def among(self, row: Mapping[Any, Any], rows: int) -> list[np.ndarray] | None:
        """From a reading, whose keys are found as those of observations are. None if it holds no action."""
        arrays = dict(zip(self.parts, self._unknown(rows), strict=True))
        keys: dict[str, Any] = {}
        for key in row:
            signal = self._action_named(key)
            if signal is None:
                continue
            if signal.name in keys:
                raise UserError(f"{signal.name} is given twice, as {keys[signal.name]!r} and {key!r}. Keep one.")
            keys[signal.name] = key
            cells = np.asarray(row[key], object).ravel()
            if len(cells) not in (1, rows):
                raise UserError(f"{signal.name} has {len(cells)} values. Give one, or one for each of {rows} rows.")
            arrays[signal.tensor].reshape(rows, -1)[:, signal.index] = [_value(signal, cell) for cell in cells]
        return list(arrays.values()) if keys else None

    def _unknown(self, rows: int) -> list[np.ndarray]:
        return [np.full((rows, *part.shape), np.nan, np.float32) for part in self.parts.values()]

    def _action_named(self, key: Any) -> Signal | None:
        names = self.index.named(key) if isinstance(key, str) else []
        if len(names) > 1 and any(name in self.actions for name in names):
            raise UserError(f"{key!r} could be {listed(names)}. Give the whole name.")
        return self.actions.get(names[0]) if names else None


def _array(part: Part, leaf: Any, rows: int) -> np.ndarray:
    leaf, size = like(leaf, HOST), math.prod(part.shape)
    if leaf.dtype.kind not in "biuf" or leaf.size not in (size, rows * size):
        raise UserError(
            f"The {part.name('applied action')} holds {leaf.dtype} of shape {leaf.shape}. Give numbers of shape "
            f"{part.shape}, or of {(rows, *part.shape)}."
        )
    return np.broadcast_to(leaf.reshape(-1, *part.shape), (rows, *part.shape)).astype(np.float32, order="C")


def _value(signal: Signal, cell: Any) -> float:
    from lightsac.tables.column import category_key  # acting on arrays needs no Arrow

    if cell is None or str(cell) in ("nan", "<NA>"):
        return math.nan
    if signal.categories:
        codes = {category_key(text): code for code, text in enumerate(signal.categories)}
        if category_key(str(cell)) not in codes:
            raise UserError(f"The applied {signal.name} is {cell!r}, not one of {listed(list(signal.categories), 12)}.")
        return codes[category_key(str(cell))]
    if isinstance(cell, str | bytes):
        raise UserError(f"The applied {signal.name} is the text {cell!r}. Give a number, or None if it is not known.")
    return float(cell)
