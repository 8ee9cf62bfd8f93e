"""A log's rows before they are episodes."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from lightsac.core import lazy
from lightsac.core.errors import UserError
from lightsac.core.lazy import Array
from lightsac.core.spec import KeyPath
from lightsac.datasets.readers.roles import FLAT, Layout, columns_of
from lightsac.datasets.readers.source import Source
from lightsac.tables.column import Column
from lightsac.tables.table import Table
from lightsac.tables.time_text import HOUR, shown_time


@dataclass
class Rows:
    """Values begin in `columns`, and `join` moves them to `arrays`. Dead cells are NaN in both."""

    source: Source
    tables: list[Table]  # those that the rows come from
    layout: Layout
    count: int = 0
    columns: dict[str, Column] = field(default_factory=dict)
    marks: dict[str, np.ndarray] = field(default_factory=dict)  # by role: ids, steps, and flags with NaN for none
    arrays: dict[str, dict[KeyPath, Array]] = field(default_factory=dict)  # as in the layout
    table_starts: list[int] = field(default_factory=list)
    origin: np.ndarray | None = None  # each row's place in the files, once rows have moved
    described: dict[str, Column] = field(default_factory=dict)  # the columns after `join`, without their rows
    has_times: bool = False  # the steps are seconds
    counted: str | None = None  # the data.date_format of plain numbers that were found to be times
    repeated_hours: list[float] = field(default_factory=list)  # after each, the steps are an hour ahead of the clock
    period: float | None = None  # the usual distance between steps
    held: list[str] = field(default_factory=list)  # the columns that keep their last value
    unreadable: dict[str, str] = field(default_factory=dict)  # columns that were set aside, with the reason
    needs: set[str] = field(default_factory=set)  # the settings that would read some of those
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # what doubts the data itself

    def __len__(self) -> int:
        return self.count

    @property
    def path(self) -> Path:
        return self.tables[0].path

    def copy(self) -> "Rows":
        """One that can be reordered without changing this one. They share the values until then."""
        return replace(
            self,
            layout=dict(self.layout),
            columns={name: replace(column) for name, column in self.columns.items()},
            marks={key: marks.copy() for key, marks in self.marks.items()},
            repeated_hours=list(self.repeated_hours),
            notes=list(self.notes),
        )

    def has_rare_times(self) -> bool:
        return any(
            self.columns[name].rarely_spelled for name in columns_of(self.layout, "step") if name in self.columns
        )

    def forget_steps(self) -> None:
        self.marks.pop("step", None)
        self.layout.pop("step", None)
        self.has_times = False

    def note_count(self, mask: np.ndarray, what: str) -> None:
        if count := np.count_nonzero(mask):
            self.notes.append(f"{count:,} {what}.")

    def move(self, order: np.ndarray) -> None:
        """One array at a time, to hold one spare copy at most."""
        for name, column in self.columns.items():
            self.columns[name] = column.take(order)
        groups: list[dict] = [self.marks, *self.arrays.values()]
        for arrays in groups:
            for key in arrays:
                arrays[key] = lazy.take(arrays[key], order)
        self.origin = order if self.origin is None else self.origin[order]
        self.count = len(order)

    def places(self) -> np.ndarray:
        """Of each row in the files."""
        return np.arange(self.count) if self.origin is None else self.origin

    def clock_seconds(self, steps: Any) -> Any:
        """Steps as the log's clock showed them."""
        for hour in sorted(self.repeated_hours):
            steps = steps - HOUR * (steps >= hour + HOUR)
        return steps

    def clock(self, step: float) -> str:
        return shown_time(self.clock_seconds(step))

    def moment(self, row: int, unit: str) -> str:
        """Its time, or else its number."""
        timed = self.has_times and np.isfinite(self.marks["step"][row])
        return self.clock(self.marks["step"][row]) if timed else f"{unit} {row:,}"

    def table_of_each(self) -> np.ndarray:
        table = np.repeat(np.arange(len(self.tables), dtype=np.int32), np.diff(self.table_starts))
        return table if self.origin is None else table[self.origin]

    def table_ends(self) -> np.ndarray:
        table = self.table_of_each()
        return np.append(table[1:] != table[:-1], True)

    def dead(self, *roles: str) -> np.ndarray:
        dead = np.zeros(self.count, bool)
        for name in columns_of(self.layout, *roles):
            dead |= self.columns[name].dead()
        return dead

    def stacked(self, role: str, names: list[str], rows: slice | None = None) -> Array:
        parts = [self.columns[name].values for name in names]
        if rows is not None:
            parts = [part[rows] for part in parts]
        if len(parts) == 1 and (lazy.are_pictures(parts[0]) or (parts[0].ndim > 1 and parts[0].dtype == np.float32)):
            return parts[0]
        if len(parts) > 1 and (grids := [name for name, part in zip(names, parts, strict=True) if part.ndim > 2]):
            raise UserError(
                f"{self.path}: {grids[0]} is an image or a grid, and cannot join other columns in one "
                f"vector. Give each part its own key: data.columns.{role}.PART=[NAME,...]."
            )
        return lazy.converted(_side_by_side, *parts)

    def join(self, roles: list[str]) -> None:
        """Columns keep what is known about them, and give up their values."""
        for place, role in enumerate(roles):
            self.arrays[role] = {key: self.stacked(role, names) for key, names in self.layout[role].items()}
            later = set(columns_of(self.layout, *roles[place + 1 :])) if role != roles[-1] else set()
            for name in columns_of(self.layout, role):
                if name not in later:
                    self.columns[name].values = _stub(self.columns[name].values)
        self.described, self.columns = self.columns, {}
        for column in self.described.values():
            column.values, column.undefined, column.faulty = _stub(column.values), None, None

    def place(self, row: int) -> str:
        row = int(row if self.origin is None else self.origin[row])
        table = bisect_right(self.table_starts, row) - 1
        return f"{self.tables[table].path}, {self.tables[table].locate(row - self.table_starts[table])}"

    def cell_error(self, row: int, column: str, problem: str) -> UserError:
        return UserError(f"{self.place(row)}, column {column}: {problem}.")

    def error(self, row: int, role: str, problem: str, key: KeyPath = FLAT, offset: int = 0) -> UserError:
        """A fault at flat position `offset` of a role, placed by file, row and column."""
        labels = [label for name in self.layout[role][key] for label in self.labels(name)]
        return self.cell_error(row, labels[offset], problem)

    def labels(self, name: str) -> list[str]:
        """One for each value in a row of the column."""
        column = self.columns.get(name) or self.described.get(name)
        return [name] if column is None or column.width == 1 else [f"{name}[{index}]" for index in range(column.width)]


def _side_by_side(*columns: np.ndarray) -> np.ndarray:
    parts = [part[:, None] if part.ndim == 1 else part for part in columns]
    return parts[0].astype(np.float32, copy=False) if len(parts) == 1 else np.hstack(parts, dtype=np.float32)


def _stub(values: Array) -> np.ndarray:
    return values[:0].copy()
