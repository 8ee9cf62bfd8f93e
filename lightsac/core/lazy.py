"""Arrays that are made of the rows of other arrays, in memory or in files, without a copy of them."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

BLOCK_BYTES = 1 << 24  # of a large array, this much is read or converted at a time


@dataclass(frozen=True)
class FileArray:
    """Rows that lie one after another in a file, and in the system's page cache once they have been read.

    A mapping of the file would count in full against `ulimit -v`, and in part against a scheduler that polls.
    """

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        values = np.empty((len(rows), *self.shape[1:]), self.dtype)
        if not values.size:
            return values
        row_bytes, buffer = values[:1].nbytes, values.reshape(-1).view(np.uint8).data
        firsts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)  # consecutive rows are read together
        counts = np.diff(firsts, append=len(rows))
        runs = (np.stack([rows[firsts], firsts, counts], 1) * row_bytes).tolist()
        with self.path.open("rb", buffering=0) as file:
            if hasattr(os, "posix_fadvise"):  # the disk then fetches them all at once
                for offset, _, size in runs:
                    os.posix_fadvise(file.fileno(), offset, size, os.POSIX_FADV_WILLNEED)
            for offset, start, size in runs:
                file.seek(offset)
                unread = buffer[start : start + size]
                while len(unread):
                    count = file.readinto(unread)
                    if not count:
                        raise OSError(f"{self.path} has been cut short")
                    unread = unread[count:]
        return values


class LazyArray:
    """Row i is row `index[i]` of all `parts` end to end. Indexing gives a NumPy array, and nothing can be assigned."""

    def __init__(self, parts: Sequence[np.ndarray | FileArray], index: np.ndarray | None = None) -> None:
        self.parts, self.starts = list(parts), np.cumsum([0, *map(len, parts)])
        self.index = np.arange(self.starts[-1]) if index is None else index
        self.shape, self.dtype = (len(self.index), *parts[0].shape[1:]), parts[0].dtype
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        rows, *within = key if isinstance(key, tuple) else (key,)
        places = np.asarray(self.index[rows])
        if within:
            flat = LazyArray(self.parts, places.reshape(-1))
            values = np.concatenate([block[(slice(None), *within)].copy() for block in blocks(flat)])
        else:
            values = self._read(places.reshape(-1))
        return values.reshape((*places.shape, *values.shape[1:]))

    def _read(self, places: np.ndarray) -> np.ndarray:
        owners = np.searchsorted(self.starts, places, "right") - 1
        used = np.flatnonzero(np.bincount(owners))
        if len(used) == 1:
            return self.parts[used[0]][places - self.starts[used[0]]]
        values = np.empty((len(places), *self.shape[1:]), self.dtype)
        for owner in used:
            owned = owners == owner
            values[owned] = self.parts[owner][places[owned] - self.starts[owner]]
        return values


def take(array: Any, rows: np.ndarray | slice) -> Any:
    """Those rows. Pictures, and what is lazy already, are not copied."""
    if not _is_shared(array):
        return array[rows]
    lazy = as_lazy(array)
    return LazyArray(lazy.parts, lazy.index[rows])


def concatenate(arrays: Sequence[Any]) -> Any:
    """Along the rows. Pictures, and what is lazy already, are not copied."""
    if not any(map(_is_shared, arrays)):
        return np.concatenate(arrays)
    if len({(array.shape[1:], array.dtype) for array in arrays}) > 1:
        raise ValueError("the arrays' rows differ in shape or type")
    parts, indices, start = [], [], 0
    for lazy in map(as_lazy, arrays):
        parts += lazy.parts
        indices.append(lazy.index + start)
        start += lazy.starts[-1]
    return LazyArray(parts, np.concatenate(indices))


def as_lazy(array: Any) -> LazyArray:
    return array if isinstance(array, LazyArray) else LazyArray([array])


def block_slices(array: Any) -> Iterator[slice]:
    """At least one, even of an array without rows."""
    rows = max(BLOCK_BYTES // max(math.prod(array.shape[1:]) * array.dtype.itemsize, 1), 1)
    return (slice(start, start + rows) for start in range(0, max(len(array), 1), rows))


def blocks(array: Any) -> Iterator[np.ndarray]:
    return (array[rows] for rows in block_slices(array))


def are_pictures(array: Any) -> bool:
    return array.dtype == np.uint8 and array.ndim > 2


def _is_shared(array: Any) -> bool:
    return isinstance(array, LazyArray) or are_pictures(array)
