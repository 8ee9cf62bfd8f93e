"""Columns of pictures or of long vectors, read a block at a time, with each frame held once."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from lightsac.core import lazy
from lightsac.core.lazy import Array
from lightsac.tables.cells import numbers_of
from lightsac.tables.column import CellError, Column, counting_from
from lightsac.tables.table import Cells, Table, reading


class _Irregular(Exception):
    """Only the whole column can say what such cells mean."""


def first_row(table: Table, name: str) -> np.ndarray | None:
    """Of a column that can be read in blocks, and holds an array in each row. It has the type that it is held in."""
    if not table.is_lazy or name not in table.names or table.row_bytes(name) <= 4:
        return None
    try:
        with reading(table.path):
            values = _arrays_in(table.sample(name))[:1]
    except CellError:
        return None
    if values.ndim < 2:
        return None
    return np.zeros((1, *values.shape[1:]), values.dtype if lazy.are_pictures(values) else np.float32)


def streamed(
    tables: list[Table], name: str, observed: Array | None, count_rows: Callable[[int], None]
) -> Column | None:
    """None if its rows are not all alike. `observed` is the column of which this one holds the successors."""
    like = first_row(tables[0], name)
    if like is None:
        return None
    are_alike = observed is not None and (observed.shape[1:], observed.dtype) == (like.shape[1:], like.dtype)
    blocks = _blocks(tables, name, like, count_rows)
    try:
        return Column(_as_successors(blocks, observed) if are_alike else lazy.collected(blocks))
    except _Irregular:
        return None


def _blocks(
    tables: list[Table], name: str, like: np.ndarray, count_rows: Callable[[int], None]
) -> Iterator[np.ndarray]:
    start = 0
    for table in tables:
        if not table.is_lazy or name not in table.names:
            raise _Irregular
        with reading(table.path):
            for cells in table.blocks(name):
                with counting_from(start):
                    values = _as(like, _arrays_in(cells))
                yield values
                start += len(values)
                count_rows(len(values))
    yield like[:0]


def _arrays_in(cells: Cells) -> np.ndarray:
    """Text gives none, though it may spell vectors."""
    if isinstance(cells, np.ndarray):
        is_typed = cells.dtype.kind in "biuf"
    else:
        is_typed = pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType)
    if not is_typed:
        raise CellError(0, "it does not hold arrays of numbers, as earlier files do")
    return numbers_of(cells).values


def _as(like: np.ndarray, values: np.ndarray) -> np.ndarray:
    if not len(values):
        return like[:0]
    if values.ndim == 1 and like.dtype.kind == "f" and np.isnan(values).all():  # empty cells have no shape
        return np.full((len(values), *like.shape[1:]), np.nan, like.dtype)
    if values.shape[1:] != like.shape[1:] or (like.dtype.kind != "f" and values.dtype != like.dtype):
        raise _Irregular
    with np.errstate(over="ignore"):  # too large for float32 becomes inf, which is refused by place later
        return values.astype(like.dtype, copy=False)


def _as_successors(blocks: Iterator[np.ndarray], observed: Array) -> Array:
    """Only those are kept that are not the following row of `observed`, bit for bit."""
    others, places, start = lazy.Collector(), [], 0
    for block in blocks:
        following = observed[start + 1 : start + 1 + len(block)]
        is_new = np.ones(len(block), bool)
        is_new[: len(following)] = (_bytes(block[: len(following)]) != _bytes(following)).any(axis=1)
        after_observed = len(observed) + others.rows + np.cumsum(is_new) - 1
        places.append(np.where(is_new, after_observed, start + 1 + np.arange(len(block))))
        others.add(block[is_new])
        start += len(block)
    return lazy.take(lazy.concatenate([observed, others.array()]), np.concatenate(places))


def _bytes(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values).reshape(len(values), math.prod(values.shape[1:])).view(np.uint8)
