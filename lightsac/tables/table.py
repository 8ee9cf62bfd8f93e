"""What every format offers: named columns of cells."""

import csv
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias
from zipfile import BadZipFile

import duckdb
import numpy as np
import pyarrow as pa

from lightsac.core.errors import UserError

Cells: TypeAlias = np.ndarray | pa.Array | pa.ChunkedArray
SAMPLE_ROWS = 50
_DAMAGE = (OSError, ValueError, EOFError, RuntimeError, BadZipFile, zlib.error, csv.Error, pa.ArrowException)


class Table(ABC):
    """One file, one sheet of a workbook, or data in memory. Only the columns that are asked for are read."""

    decimal: str | None = None  # the decimal mark of numbers that are stored as text, once it is known
    is_rectangular = True  # its columns have an order, and all have the same length
    is_lazy = False  # a column is read without the others, and `blocks` holds little of it at a time

    def __init__(self, path: Path, names: list[str]) -> None:
        self.path, self.names = path, names
        self.notes: list[str] = []
        self.skipped: Counter[str] = Counter()  # lines that held no data, by reason
        self.units: dict[str, str] = {}  # from a row of units

    @abstractmethod
    def expected_rows(self, wanted: list[str]) -> int:
        """Known without reading the cells, and only about right for text."""

    @abstractmethod
    def read(self, wanted: list[str]) -> dict[str, Cells]: ...

    def blocks(self, name: str) -> Iterator[Cells]:
        """A column's rows in order, a few at a time. Only for those with an array in each row."""
        yield self.read([name])[name]

    @abstractmethod
    def sample(self, name: str) -> Cells:
        """The first cells of a column."""

    def row_bytes(self, name: str) -> int:
        """What one of its cells takes once it is read."""
        return 4

    def locate(self, row: int) -> str:
        """Where the user finds the row that `read` gave at this position."""
        return f"row {row} (counting from 0)"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file in what the formats' libraries raise about damage."""
    try:
        yield
    except UserError:
        raise
    except (*_DAMAGE, duckdb.Error) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"{path} cannot be read as {path.suffix or 'a table'}: {reason}. Check that it is whole and in that format."
        ) from error


def flat_columns(table: pa.Table) -> dict[str, Cells]:
    """Nested records become columns such as `obs.speed`."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return dict(zip(table.column_names, table.columns, strict=True))


def is_text(cells: Cells) -> bool:
    return not isinstance(cells, np.ndarray) and pa.types.is_string(cells.type)


def mask_of(flags: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.asarray(flags.fill_null(False))
