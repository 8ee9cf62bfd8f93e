"""Arrays and data frames that are already in memory. They are only read from."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa

from lightsac.core.errors import UserError
from lightsac.core.lazy import LazyArray, blocks
from lightsac.tables.arrays import ArrayTable
from lightsac.tables.table import SAMPLE_ROWS, Cells, flat_columns

NAME = "in-memory data"
_Sliceable = np.ndarray | LazyArray | h5py.Dataset


class MemoryTable(ArrayTable):
    def __init__(self, data: Any, decimal: str | None) -> None:
        self._values: dict[str, Any] = {}
        self.nested: dict[str, dict[tuple, list[str]]] = {}  # a value of several arrays: each one's keys and column
        for key, value in _columns(data).items():
            for keys, part in _leaves(value, ()):
                name = ".".join(map(str, (key, *keys)))
                self._values[name] = _array(part)
                if keys:
                    self.nested.setdefault(key, {})[keys] = [name]
        super().__init__(Path(NAME), {name: _shape(values) for name, values in self._values.items()})
        self.is_rectangular, self.decimal = not isinstance(data, Mapping), decimal

    def read(self, wanted: list[str]) -> dict[str, Cells]:
        return {name: _cells(self._values[name][:]) for name in wanted}

    def blocks(self, name: str) -> Iterator[Cells]:
        return blocks(self._values[name])

    def sample(self, name: str) -> Cells:
        return _cells(self._values[name][:SAMPLE_ROWS])

    def digest(self, wanted: list[str]) -> str:
        digest = hashlib.sha256(repr(self.shapes).encode())
        for values in (self._values[name] for name in wanted):
            pieces = [values] if isinstance(values, pa.Array | pa.ChunkedArray) else map(_cells, blocks(values))
            for cells in pieces:
                if isinstance(cells, np.ndarray):
                    digest.update(cells.dtype.str.encode() + cells.tobytes())
                else:
                    for batch in pa.table([cells], [str(cells.type)]).to_batches():
                        digest.update(batch.serialize())
        return digest.hexdigest()[:16]


def is_in_memory(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__") or hasattr(data, "iloc")


def _columns(data: Any) -> dict[str, Any]:
    if isinstance(data, Mapping):
        pairs = list(data.items())
    elif hasattr(data, "iloc"):  # pandas, column by column, so that one which is not used can hold anything
        indexed = any(data.index.names) or data.index.dtype.kind == "M"
        pairs = list((data.reset_index(allow_duplicates=True) if indexed else data).items())
    elif is_in_memory(data):
        table = pa.table(data)
        pairs = [pair for place in range(table.num_columns) for pair in flat_columns(table.select([place])).items()]
    else:
        raise UserError(f"A {type(data).__name__} is not a mapping of arrays or a data frame.")
    columns = {str(name): values for name, values in pairs}
    if len(columns) < len(pairs):
        raise UserError(f"The {NAME} has several columns of one name. Rename all but one.")
    return columns


def _leaves(value: Any, keys: tuple) -> Iterator[tuple[tuple, Any]]:
    if isinstance(value, list) and value and all(isinstance(step, Mapping) for step in value):
        value = {key: [step.get(key) for step in value] for key in value[0]}
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _leaves(part, (*keys, str(key)))
    elif isinstance(value, tuple) and all(getattr(part, "shape", ()) and len(part) > len(value) for part in value):
        for index, part in enumerate(value):  # a Tuple space's parts, not rows
            yield from _leaves(part, (*keys, index))
    else:
        yield keys, value


def _array(value: Any) -> Any:
    if isinstance(value, _Sliceable | pa.Array | pa.ChunkedArray):
        return value
    if hasattr(value, "detach"):  # a tensor
        value = value.detach().cpu()
        return (value.float() if "bfloat16" in str(value.dtype) else value).numpy()
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        value = [_array(step) for step in value]
    try:
        return (
            pa.array(value, from_pandas=True) if hasattr(value, "iloc") and value.dtype != object else np.asarray(value)
        )
    except ValueError:  # rows of different lengths, which matters only if the column is used
        return np.fromiter(value, object)


def _shape(values: Any) -> tuple[int, ...]:
    return values.shape if isinstance(values, _Sliceable) else (len(values),)


def _cells(values: Any) -> Cells:
    if not isinstance(values, np.ndarray) or values.dtype != object or not len(values):
        return values
    if all(isinstance(value, np.ndarray) and value.shape == values[0].shape for value in values) and values.ndim == 1:
        return np.stack(list(values))
    try:
        return pa.array(values.tolist(), from_pandas=True)
    except pa.ArrowException:  # numbers among words
        return pa.array([None if value is None else str(value) for value in values.tolist()], pa.string())
