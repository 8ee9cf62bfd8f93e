"""Arrays that are made of the rows of other arrays, in memory or in files, without a copy of them."""

import io
import math
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lightsac.core.errors import require_memory
from lightsac.core.file_array import FileArray

Array = Any  # np.ndarray or LazyArray
BLOCK_BYTES = 1 << 24  # of a large array, this much is read or converted at a time
_folder: ContextVar[Path | None] = ContextVar("folder", default=None)


class LazyArray(NDArrayOperatorsMixin):
    """Row i is row `index[i]` of all `parts` end to end. Indexing reads only the rows that are asked for, as a NumPy
    array. Anything else that is asked of an array is answered by reading all of it."""

    def __init__(self, parts: Sequence[np.ndarray | FileArray], index: np.ndarray | None = None) -> None:
        self.parts, self.index, self.starts = list(parts), index, np.cumsum([0, *map(len, parts)])
        rows = int(self.starts[-1]) if index is None else len(index)
        self.shape, self.dtype = (rows, *parts[0].shape[1:]), parts[0].dtype
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"LazyArray(shape={self.shape}, dtype={self.dtype})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        require_memory(self.nbytes, f"Holding all {len(self):,} rows of a column", "Use a part of the data.")
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(x, LazyArray) for x in options.get("out", ())):
            return NotImplemented
        return getattr(ufunc, method)(*(np.asarray(x) if isinstance(x, LazyArray) else x for x in inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        whole = np.asarray(self)
        whole.flags.writeable = False  # or a write through `reshape` would be lost
        return getattr(whole, name)

    def __getitem__(self, key: Any) -> np.ndarray:
        if isinstance(key, slice) and not key.step and self.index is None and len(self.parts) == 1:
            part, (start, stop, _) = self.parts[0], key.indices(len(self))
            return part.read([start], [max(stop - start, 0)]) if isinstance(part, FileArray) else part[key].copy()
        rows, *within = key if isinstance(key, tuple) else (key,)
        if rows is None or rows is Ellipsis or not all(isinstance(x, int | slice) for x in within):
            return np.asarray(self)[key]
        places = self.places(rows)
        if within:
            chosen = LazyArray(self.parts, places.reshape(-1))
            values = of_each_row(lambda block: block[(slice(None), *within)].copy(), chosen)
        else:
            values = self._read(places.reshape(-1))
        return values.reshape((*places.shape, *values.shape[1:]))[()]

    def __setitem__(self, rows: Any, values: Any) -> None:
        """The parts stay as they are, and the new rows become one more."""
        patch = self[rows]
        if patch.size:
            patch[...] = values
            index = self.places(slice(None)).copy()
            index[rows] = self.starts[-1] + np.arange(len(patch))
            self.__dict__ = as_lazy(_view([*self.parts, patch], index)).__dict__

    def places(self, rows: Any) -> np.ndarray:
        """Of those rows in the parts."""
        if self.index is not None:
            return np.asarray(self.index[rows])
        if isinstance(rows, slice):
            return np.arange(*rows.indices(len(self)))
        rows = np.asarray(rows)
        if rows.dtype == bool:
            return np.flatnonzero(rows)
        if rows.size and not -len(self) <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"an index is out of bounds for {len(self)} rows")
        rows = rows.astype(np.int64, copy=False)
        return np.where(rows < 0, rows + len(self), rows) if (rows < 0).any() else rows

    def _read(self, places: np.ndarray) -> np.ndarray:
        if len(self.parts) == 1:
            return self.parts[0][places]
        owners = np.searchsorted(self.starts, places, "right") - 1
        values = np.empty((len(places), *self.shape[1:]), self.dtype)
        for owner in np.flatnonzero(np.bincount(owners)):
            owned = owners == owner
            values[owned] = self.parts[owner][places[owned] - self.starts[owner]]
        return values


class Collector:
    """Makes one array of blocks of rows: in memory, or, within `on_disk`, in a file that lasts as long as it does."""

    def __init__(self) -> None:
        folder = _folder.get()
        self.path = folder and folder / f"{uuid.uuid4().hex}.bin"
        self.rows, self._bytes = 0, io.BytesIO()

    def add(self, block: np.ndarray) -> None:
        self.rows += len(block)
        self._shape, self._dtype = block.shape[1:], block.dtype
        raw = np.ascontiguousarray(block).reshape(-1).view(np.uint8).data
        if self.path is None:
            self._bytes.write(raw)
        else:
            with self.path.open("ab") as file:
                file.write(raw)

    def array(self) -> Array:
        shape = (self.rows, *self._shape)
        if self.path is None:
            return np.frombuffer(self._bytes.getbuffer(), self._dtype).reshape(shape)
        stored = FileArray(self.path, shape, self._dtype)
        weakref.finalize(stored, self.path.unlink, missing_ok=True)
        return LazyArray([stored])


@contextmanager
def on_disk(folder: Path) -> Iterator[None]:
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def is_on_disk() -> bool:
    return _folder.get() is not None


def collected(parts: Iterable[np.ndarray]) -> Array:
    collector = Collector()
    for block in parts:
        collector.add(block)
    return collector.array()


def take(array: Array, rows: np.ndarray | slice) -> Array:
    """Those rows. Pictures, and what is lazy already, are not copied."""
    if not _is_shared(array):
        return array[rows]
    lazy = as_lazy(array)
    return _view(lazy.parts, lazy.places(rows))


def concatenate(arrays: Sequence[Array]) -> Array:
    """Along the rows. Pictures, and what is lazy already, are not copied."""
    if not any(map(_is_shared, arrays)):
        return np.concatenate(arrays)
    if len({(array.shape[1:], array.dtype) for array in arrays}) > 1:
        raise ValueError("the arrays' rows differ in shape or type")
    parts, indices, start = [], [], 0
    for lazy in map(as_lazy, arrays):
        parts += lazy.parts
        indices.append(lazy.places(slice(None)) + start)
        start += lazy.starts[-1]
    return LazyArray(parts, np.concatenate(indices))


def converted(function: Callable[..., np.ndarray], *arrays: Array) -> Array:
    """`function` treats each row by itself, and its result may be as large as they are."""
    if not any(isinstance(array, LazyArray) for array in arrays):
        return function(*arrays)
    return collected(_results(function, arrays))


def of_each_row(function: Callable[..., np.ndarray], *arrays: Array) -> np.ndarray:
    """The same for a small result, which lies in memory."""
    return np.concatenate(list(_results(function, arrays)))


def as_lazy(array: Array) -> LazyArray:
    return array if isinstance(array, LazyArray) else LazyArray([array])


def block_slices(*arrays: Array) -> Iterator[slice]:
    """At least one, even without rows."""
    row_bytes = sum(math.prod(array.shape[1:]) * array.dtype.itemsize for array in arrays)
    return row_slices(len(arrays[0]), row_bytes)


def row_slices(count: int, row_bytes: int) -> Iterator[slice]:
    rows = max(BLOCK_BYTES // max(row_bytes, 1), 1)
    return (slice(start, min(start + rows, count)) for start in range(0, max(count, 1), rows))


def blocks(array: Array) -> Iterator[np.ndarray]:
    return (array[rows] for rows in block_slices(array))


def are_pictures(array: Array) -> bool:
    """Bytes of colour, or millimetres of depth."""
    return array.dtype in (np.uint8, np.uint16) and array.ndim > 2


def _results(function: Callable[..., np.ndarray], arrays: Sequence[Array]) -> Iterator[np.ndarray]:
    return (function(*(array[rows] for array in arrays)) for rows in block_slices(*arrays))


def _view(parts: Sequence[np.ndarray | FileArray], index: np.ndarray) -> Array:
    """Single numbers are copied, since they are no larger than their index."""
    view = LazyArray(parts, index)
    return view if view.ndim > 1 else collected(blocks(view))


def _is_shared(array: Array) -> bool:
    return isinstance(array, LazyArray) or are_pictures(array)
