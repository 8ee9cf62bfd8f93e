"""Formats that store typed arrays: Parquet, npz and HDF5."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import h5py
import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from pyarrow import parquet

from lightsac.core.errors import UserError, require_memory
from lightsac.core.lazy import BLOCK_BYTES, blocks, row_slices
from lightsac.tables.table import SAMPLE_ROWS, Cells, Table, flat_columns


class ParquetTable(Table):
    is_lazy = True

    def __init__(self, path: Path) -> None:
        with parquet.ParquetFile(path) as file:
            super().__init__(path, list(flat_columns(pa.Table.from_batches([], file.schema_arrow))))
            self._rows, self._widths = file.metadata.num_rows, {}
            if self._rows:
                group = file.metadata.row_group(0)
                for leaf in map(group.column, range(group.num_columns)):
                    name = re.sub(r"(\.list\.(element|item))+$", "", leaf.path_in_schema)
                    self._widths[name] = leaf.num_values // max(group.num_rows, 1)

    def row_bytes(self, name: str) -> int:
        width = self._widths.get(name, 1)
        return width if width > 1024 else 4 * width  # so many are a picture's bytes

    def expected_rows(self, wanted: list[str]) -> int:
        return self._rows

    def read(self, wanted: list[str]) -> dict[str, Cells]:
        with parquet.ParquetFile(self.path, pre_buffer=False) as file:
            cells = flat_columns(file.read(wanted, use_threads=False))
        return {name: cells[name] for name in wanted}

    def blocks(self, name: str) -> Iterator[Cells]:
        return self._batches(name, self._block_rows(name))

    def sample(self, name: str) -> Cells:
        return next(self._batches(name, min(SAMPLE_ROWS, self._block_rows(name))), pa.nulls(0))

    def _block_rows(self, name: str) -> int:
        return max(BLOCK_BYTES // (8 * max(self._widths.get(name, 1), 1)), 1)  # a value is decoded to several bytes

    def _batches(self, name: str, rows: int) -> Iterator[Cells]:
        with parquet.ParquetFile(self.path, buffer_size=1 << 16, pre_buffer=False) as file:
            for batch in file.iter_batches(rows, columns=[name], use_threads=False):
                yield flat_columns(pa.Table.from_batches([batch]))[name]


class ArrayTable(Table):
    """Named arrays, of which those that are used must be equally long."""

    is_rectangular = False
    is_lazy = True

    def __init__(self, path: Path, shapes: dict[str, Any]) -> None:
        self.shapes = {name: shape for name, shape in shapes.items() if shape}
        super().__init__(path, list(self.shapes))

    def expected_rows(self, wanted: list[str]) -> int:
        lengths = {name: self.shapes[name][0] for name in wanted}
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{name} has {rows:,}" for name, rows in lengths.items())
            raise UserError(
                f"{self.path}: every array needs one row per step, but {listed}. Store final observations "
                "in next_observations, or choose other arrays with data.columns."
            )
        return lengths[wanted[0]]

    def row_bytes(self, name: str) -> int:
        shape = self.shapes[name][1:]
        return math.prod(shape) * (1 if len(shape) > 1 else 4)


class Hdf5Table(ArrayTable):
    def __init__(self, path: Path) -> None:
        with h5py.File(path, "r") as file:
            super().__init__(path, shapes_in(file))

    def read(self, wanted: list[str]) -> dict[str, Cells]:
        with h5py.File(self.path, "r") as file:
            return {name: decoded(file[name])[()] for name in wanted}

    def blocks(self, name: str) -> Iterator[Cells]:
        with h5py.File(self.path, "r") as file:
            array = file[name]
            # A compressed chunk is unpacked whole, however few of its rows are read.
            chunk_rows, rows = (array.chunks or (1,))[0], max(BLOCK_BYTES * len(array) // max(array.nbytes, 1), 1)
            rows = min(math.ceil(rows / chunk_rows) * chunk_rows, 8 * rows)
            for start in range(0, len(array), rows):
                yield from blocks(array[start : start + rows])

    def sample(self, name: str) -> Cells:
        with h5py.File(self.path, "r") as file:
            return decoded(file[name])[: SAMPLE_ROWS if file[name].ndim < 3 else 1]


class NpzTable(ArrayTable):
    def __init__(self, path: Path) -> None:
        shapes, self._types = {}, {}
        with ZipFile(path) as archive:  # NumPy tells no shape without loading the array
            for name in (member[:-4] for member in archive.namelist() if member.endswith(".npy")):
                with archive.open(f"{name}.npy") as file:
                    shapes[name], _, self._types[name] = _npy_header(file)
        super().__init__(path, shapes)
        if shapes and all(dtype.hasobject for dtype in self._types.values()):
            self.read(list(shapes))

    def read(self, wanted: list[str]) -> dict[str, Cells]:
        if pickled := [name for name in wanted if self._types[name].hasobject]:
            raise UserError(
                f"{self.path}: {pickled[0]} holds pickled Python objects, and loading those can run code. "
                "Save plain numeric arrays with one row per step."
            )
        with np.load(self.path, allow_pickle=False) as arrays:
            return {name: arrays[name] for name in wanted}

    def blocks(self, name: str) -> Iterator[Cells]:
        with ZipFile(self.path) as archive, archive.open(f"{name}.npy") as file:  # NumPy reads only whole arrays
            (count, *shape), lies_by_column, dtype = _npy_header(file)
            if lies_by_column:
                require_memory(count * self.row_bytes(name), f"Loading {self.path}", f"Save {name} in C order.")
                yield from blocks(self.read([name])[name])
                return
            row_bytes = math.prod(shape) * dtype.itemsize
            for rows in row_slices(count, row_bytes):
                size = rows.stop - rows.start
                yield np.frombuffer(file.read(size * row_bytes), dtype).reshape(size, *shape)

    def sample(self, name: str) -> Cells:
        shape, dtype = self.shapes[name], self._types[name]
        if len(shape) > 1 or shape[0] > 1 << 27:  # only its shape and type can be had cheaply
            return np.zeros((1, *shape[1:]), dtype)
        return self.read([name])[name][:SAMPLE_ROWS]


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    return (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)


def shapes_in(group: h5py.Group) -> dict[str, Any]:
    shapes: dict[str, Any] = {}
    group.visititems(lambda name, item: shapes.update({name: getattr(item, "shape", None)}))
    return shapes


def decoded(array: h5py.Dataset) -> Any:
    return array.asstr(errors="replace") if h5py.check_string_dtype(array.dtype) else array
