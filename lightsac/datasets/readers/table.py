"""What every file format offers: named columns, read a chunk of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa

Cells: TypeAlias = np.ndarray | pa.Array
Chunk = dict[str, Cells]
CHUNK_BYTES = 1 << 20


class Table(ABC):
    columns: list[str]
    decimal: str | None = None  # the decimal mark of numbers stored as text, once it is known
    action_kind: str | None = None  # where the file itself says

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []

    @abstractmethod
    def expected_rows(self, wanted: list[str]) -> int:
        """Known without reading the data; an estimate for text formats."""

    @abstractmethod
    def chunks(self, wanted: list[str]) -> Iterator[Chunk]: ...

    def locate(self, row: int) -> str:
        """Where the user finds the row that `chunks` gave at this position."""
        return f"row {row} (counting from 0)"


def flat_columns(table: pa.Table) -> pa.Table:
    """Nested records become columns such as `obs.speed`."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table
