"""Rows that lie one after another in a file, and in the system's page cache once they have been read.

They are read, and not mapped: a mapping counts in full against `ulimit -v`, and its pages against a scheduler that
polls a job's memory.
"""

import math
import os
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

import numpy as np

from lightsac.core.errors import UserError

PAGE_BYTES = 4096
LONGEST_SPAN_BYTES = 1 << 27


@dataclass(frozen=True)
class FileArray:
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        firsts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)  # of the runs of consecutive rows
        if len(firsts) > 1:
            least, span = int(rows.min()), int(np.ptp(rows)) + 1
            if span * self.row_bytes <= min(len(firsts) * PAGE_BYTES, LONGEST_SPAN_BYTES):
                return self.read([least], [span])[rows - least]
        return self.read(rows[firsts].tolist(), np.diff(firsts, append=len(rows)).tolist())

    def read(self, starts: list[int], counts: list[int]) -> np.ndarray:
        """Those runs of rows, one after another."""
        values, row_bytes = np.empty((sum(counts), *self.shape[1:]), self.dtype), self.row_bytes
        unread = values.reshape(-1).view(np.uint8).data
        runs = [(start * row_bytes, count * row_bytes) for start, count in zip(starts, counts, strict=True)]
        try:
            with FileIO(self.path) as file:
                if hasattr(os, "posix_fadvise") and len(runs) > 1:  # the disk then fetches them all at once
                    for offset, size in runs:
                        os.posix_fadvise(file.fileno(), offset, size, os.POSIX_FADV_WILLNEED)
                for offset, size in runs:
                    file.seek(offset)
                    _fill(unread[:size], file)
                    unread = unread[size:]
        except (FileNotFoundError, EOFError) as error:
            raise UserError(
                f"{self.path}, which caches the data, is gone or cut short. Repeat the command to build it again."
            ) from error
        return values


def _fill(buffer: memoryview, file: FileIO) -> None:
    while len(buffer):
        count = file.readinto(buffer)
        if not count:
            raise EOFError
        buffer = buffer[count:]
