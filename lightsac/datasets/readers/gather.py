"""The chosen columns of every shard, streamed into one array per role."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from lightsac.core.errors import UserError, require_memory
from lightsac.datasets.readers import cells
from lightsac.datasets.readers.formats import reading
from lightsac.datasets.readers.roles import FLAGS, FLAT, VECTORS, Layout, listed, used_columns
from lightsac.datasets.readers.table import Chunk, Table

_INDEX_BYTES = 24  # what training keeps per row beside the data


@dataclass
class Rows:
    """A file's rows before they are episodes. Empty cells are NaN, or BLANK among flags and ids."""

    tables: list[Table]
    layout: Layout
    arrays: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)  # as in the layout
    shard_starts: list[int] = field(default_factory=list)
    origin: np.ndarray | None = None  # each row's place in the files, once rows have moved
    float_actions: bool = False  # written as 1.0 and not as 1
    notes: list[str] = field(default_factory=list)
    widths: dict[str, int] = field(default_factory=dict)  # values per row in each column

    def __len__(self) -> int:
        return len(self.arrays["reward"][FLAT])

    def get(self, role: str) -> np.ndarray | None:
        return self.arrays[role][FLAT] if role in self.arrays else None

    def move(self, order: np.ndarray) -> None:
        for parts in self.arrays.values():
            for key in parts:
                parts[key] = parts[key][order]  # one at a time, to hold one spare copy at most
        self.origin = order if self.origin is None else self.origin[order]

    def error(self, row: int, role: str, problem: str, key: str = FLAT, offset: int = 0) -> UserError:
        """A fault at flat position `offset` of a role, placed by file, row and column."""
        row = int(row if self.origin is None else self.origin[row])
        shard = bisect_right(self.shard_starts, row) - 1
        labels = [
            name if self.widths.get(name, 1) == 1 else f"{name}[{index}]"
            for name in self.layout[role][key]
            for index in range(self.widths.get(name, 1))
        ]
        return _error(self.tables[shard], row - self.shard_starts[shard], labels[offset], problem)


def gather(tables: list[Table], layout: Layout) -> Rows:
    wanted = used_columns(layout)
    for table in tables:
        if missing := [name for name in wanted if name not in table.columns]:
            raise UserError(f"{table.path} lacks {listed(missing)}, which other files in its folder have.")
    expected = sum(table.expected_rows(wanted) for table in tables)
    rows = Rows(tables, layout, {role: {} for role in layout})
    ids: dict[str, dict] = defaultdict(dict)
    count = 0
    for table in tables:
        rows.shard_starts.append(count)
        with reading(table.path):
            for chunk in table.chunks(wanted):
                if size := len(chunk[wanted[0]]):
                    _append(rows, _convert(rows, table, chunk, count, ids), count, expected)
                    count += size
        rows.notes += table.notes
    if not count:
        raise UserError(f"{tables[0].path} has no rows of data.")
    for parts in rows.arrays.values():
        for array in parts.values():
            array.resize((count, *array.shape[1:]), refcheck=False)
    pa.default_memory_pool().release_unused()
    return rows


def _error(table: Table, row: int, column: str, problem: str) -> UserError:
    return UserError(f"{table.path}, {table.locate(row)}, column {column}: {problem}.")


def _convert(rows: Rows, table: Table, chunk: Chunk, start: int, ids: dict) -> dict[str, dict[str, Any]]:
    def column(role: str, name: str) -> np.ndarray:
        try:
            if role == "episode":
                return cells.id_codes(chunk[name], ids[name])
            if role in FLAGS:
                return cells.flags(chunk[name], table.decimal)
            if role == "step":
                return cells.times(chunk[name], table.decimal)
            values = cells.numbers(chunk[name], table.decimal)
            if role == "reward":
                return cells.single(values).astype(np.float32)
            return _vector(rows, role, name, values)
        except cells.CellError as error:
            raise _error(table, start - rows.shard_starts[-1] + error.row, name, error.problem) from None

    def joined(role: str, names: list[str]) -> np.ndarray:
        columns = [column(role, name) for name in names]
        if len(columns) == 1 and role != "episode":
            return columns[0]
        if grids := [name for name, part in zip(names, columns, strict=True) if part.ndim > 2]:
            raise UserError(
                f"{table.path}: {grids[0]} is an image or a grid, and cannot join other columns in one "
                f"vector. Give each part its own key: data.columns.{role}.PART=[NAME,...]."
            )
        return np.column_stack(columns)

    with np.errstate(over="ignore"):  # too large for float32 becomes inf, which is refused by place later
        return {role: {key: joined(role, names) for key, names in parts.items()} for role, parts in rows.layout.items()}


def _vector(rows: Rows, role: str, name: str, values: np.ndarray) -> np.ndarray:
    width = values[0].size
    if rows.widths.setdefault(name, width) != width:
        if not np.isnan(values).all():
            raise cells.CellError(0, f"it holds {width} values where earlier rows hold {rows.widths[name]}")
        return np.full((len(values), rows.widths[name]), np.nan, np.float32)
    if role == "action" and values.dtype.kind == "f" and not np.isnan(values).all():
        rows.float_actions = True
    if values.dtype == np.uint8 and values.ndim > 2 and role != "action" and not np.ma.is_masked(values):
        return values
    values = np.ma.filled(values.astype(np.float32, copy=False), np.nan)
    return values[:, None] if values.ndim == 1 else values


def _append(rows: Rows, chunk: dict[str, dict[str, Any]], start: int, expected: int) -> None:
    stop = start + len(chunk["reward"][FLAT])
    capacity = len(rows) if start else 0
    if stop > capacity:
        _require_memory(rows, chunk, max(stop, expected), start)
        capacity = int(1.2 * max(stop, expected))  # pages that are never written cost nothing
    for role, parts in chunk.items():
        for key, values in parts.items():
            array = rows.arrays[role].get(key, values[:0])
            if array.shape[1:] != values.shape[1:] or array.dtype != values.dtype:
                raise rows.error(start, role, "its shape or type differs from that of earlier rows", key)
            if len(array) < capacity:
                earlier, array = array, np.empty((capacity, *values.shape[1:]), values.dtype)
                array[:start] = earlier[:start]
            array[start:stop] = values
            rows.arrays[role][key] = array


def _require_memory(rows: Rows, chunk: dict[str, dict[str, Any]], count: int, held: int) -> None:
    """The log, and the training tensors that are made from it."""
    size = {role: sum(part[0].nbytes for part in chunk.get(role, {}).values()) for role in VECTORS}
    row_bytes = 2 * (2 * size["observation"] + size["action"] + 4) + _INDEX_BYTES
    path = rows.tables[0].path
    require_memory(
        count * row_bytes - held * sum(size.values()),
        f"Loading about {count:,} rows from {path if len(rows.tables) == 1 else path.parent}",
        "Use a part of the data, fewer columns (data.columns) or a larger machine.",
    )
