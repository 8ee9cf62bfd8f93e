"""A column whose cells have been read as numbers, categories or times."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from lightsac.core import lazy
from lightsac.core.lazy import Array
from lightsac.tables.column_names import fold


class CellError(Exception):
    def __init__(self, row: int, problem: str, setting: str | None = None) -> None:
        self.row, self.problem, self.setting = row, problem, setting  # the key under data that would read it


@contextmanager
def counting_from(first_row: int) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        raise CellError(first_row + error.row, error.problem, error.setting) from None


@dataclass
class Column:
    values: Array  # rows first, and NaN where a cell is dead. Categories are codes, and times are seconds
    categories: list[str] | None = None
    is_time: bool = False
    has_fractions: bool = False  # written as 1.0 and not as 1
    undefined: np.ndarray | None = None  # rows that rightly have no value, such as a stretch's last under `lead`
    faulty: np.ndarray | None = None  # dead cells that are not just empty, but hold a word such as Bad
    note: str | None = None
    zoned: bool = False  # of times: they are UTC, and not a local clock's
    date_format: str | None = None  # of times: the setting that reads any one of them as it was read here
    rarely_spelled: bool = False  # of times: with a zone's name, 24:00, no year, or days that only order them

    @property
    def width(self) -> int:
        return int(np.prod(self.values.shape[1:]))

    def dead(self) -> np.ndarray:
        return dead_rows(self.values)

    def written(self) -> np.ndarray:
        empty = empty_rows(self.values)
        return ~empty if self.faulty is None else ~empty | self.faulty

    def take(self, rows: np.ndarray) -> "Column":
        faulty = None if self.faulty is None else self.faulty[rows]
        return replace(self, values=lazy.take(self.values, rows), faulty=faulty)

    def recode(self, categories: list[str]) -> None:
        """To the codes of `categories`. A cell of any other is dead."""
        codes = {category_key(text): code for code, text in enumerate(categories)}
        table = [codes.get(category_key(text), np.nan) for text in self.categories or ()]
        self.values = np.array([*table, np.nan], self.values.dtype)[np.nan_to_num(self.values, nan=-1).astype(int)]
        self.categories = categories


def dead_rows(values: Array) -> np.ndarray:
    """Those with any value that is not finite."""
    return ~_all_in_each_row(np.isfinite, values) if values.dtype.kind == "f" else np.zeros(len(values), bool)


def empty_rows(values: Array) -> np.ndarray:
    """Those with nothing but NaN."""
    return _all_in_each_row(np.isnan, values) if values.dtype.kind == "f" else np.zeros(len(values), bool)


def _all_in_each_row(test: np.ufunc, values: Array) -> np.ndarray:
    return lazy.of_each_row(lambda block: test(block).all(axis=tuple(range(1, block.ndim))), values)


def category_key(word: str) -> str:
    """The same for Eco, ECO and "eco."."""
    return fold(word).removesuffix(".").removesuffix(".0")
