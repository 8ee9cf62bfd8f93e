"""What every format offers: named columns, read a block of rows at a time."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

Cells: TypeAlias = np.ndarray | pa.Array
CellBlock = dict[str, Cells]
BLOCK_BYTES = 1 << 22


class Shard(ABC):
    """One file, one sheet of a workbook, or data in memory."""

    columns: list[str]
    decimal: str | None = None  # the decimal mark of numbers stored as text, once it is known
    decimal_is_set = False  # by the user
    left_out: str | None = None  # a warning of tables beside it that are not read
    is_sheet = False
    is_table = True  # its columns have an order, and all have the same length
    # Where the format itself says:
    action_kind: str | None = None
    period: float | None = None
    whole_episodes = False  # episodes are stored one by one, so a flag before the end ends nothing

    def __init__(self, path: Path) -> None:
        self.path = path
        self.format_notes: list[str] = []
        self.skipped: Counter[str] = Counter()  # lines that held no step, by reason
        self.units: dict[str, str] = {}  # from a row of units
        self.roles: dict[str, Any] = {}  # the format's own defaults for data.columns

    @abstractmethod
    def expected_rows(self, wanted: list[str]) -> int:
        """Known without reading the data; an estimate for text formats."""

    @abstractmethod
    def blocks(self, wanted: list[str]) -> Iterator[CellBlock]: ...

    def first_cells(self, name: str) -> Cells:
        return next((block[name][:50] for block in self.blocks([name])), pa.nulls(0))

    def locate(self, row: int) -> str:
        """Where the user finds the row that `blocks` gave at this position."""
        return f"row {row} (counting from 0)"


def flat_columns(table: pa.Table) -> dict[str, pa.Array]:
    """Nested records become columns such as `obs.speed`."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return {name: column.combine_chunks() for name, column in zip(table.column_names, table.columns, strict=True)}
