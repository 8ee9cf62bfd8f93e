"""npz and HDF5: named arrays with one row per step."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import h5py
import numpy as np
from numpy.lib import format as npy

from lightsac.core.errors import UserError
from lightsac.datasets.readers.shard import BLOCK_BYTES, CellBlock, Cells, Shard


class ArrayShard(Shard):
    is_table = False

    def __init__(self, path: Path, shapes: dict[str, tuple[int, ...]]) -> None:
        super().__init__(path)
        self.shapes = {name: shape for name, shape in shapes.items() if shape}
        self.columns = list(self.shapes)

    def expected_rows(self, wanted: list[str]) -> int:
        lengths = {name: self.shapes[name][0] for name in wanted}
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{name} has {rows:,}" for name, rows in lengths.items())
            raise UserError(
                f"{self.path}: every array needs one row per step, but {listed}. Store final observations "
                "in next_observations, or choose other arrays with data.columns."
            )
        return lengths[wanted[0]]

    def blocks(self, wanted: list[str]) -> Iterator[CellBlock]:
        size = 1 + BLOCK_BYTES * (1 + len(wanted) // 256) // 2 // max(
            1, sum(math.prod(self.shapes[name][1:]) for name in wanted)
        )
        for parts in zip(*(self.slices(name, size) for name in wanted), strict=True):
            yield dict(zip(wanted, parts, strict=True))

    @abstractmethod
    def slices(self, name: str, size: int) -> Iterator[Cells]: ...


class Hdf5Shard(ArrayShard):
    def __init__(self, path: Path) -> None:
        shapes: dict[str, Any] = {}
        with h5py.File(path, "r") as file:
            file.visititems(lambda name, item: shapes.update({name: getattr(item, "shape", None)}))
            if shapes.get("discrete_action") == ():  # d3rlpy's own word on it
                self.action_kind = "discrete" if file["discrete_action"][()] else "continuous"
        super().__init__(path, shapes)

    def slices(self, name: str, size: int) -> Iterator[np.ndarray]:
        with h5py.File(self.path, "r") as file:
            array = file[name]
            rows = array.asstr(errors="replace") if h5py.check_string_dtype(array.dtype) else array
            for start in range(0, len(array), size):
                yield rows[start : start + size]


class NpzShard(ArrayShard):
    """Members are streamed, since numpy.load would hold each whole, often in float64."""

    def __init__(self, path: Path) -> None:
        shapes, pickled = {}, []
        with ZipFile(path) as archive:
            for name in (member[:-4] for member in archive.namelist() if member.endswith(".npy")):
                with archive.open(f"{name}.npy") as file:
                    shapes[name], _, dtype = _npy_header(file)
                pickled += [name] * dtype.hasobject
        super().__init__(path, shapes)
        if pickled and len(pickled) == len(shapes):
            raise self._pickle_error(pickled[0])

    def slices(self, name: str, size: int) -> Iterator[np.ndarray]:
        with ZipFile(self.path) as archive, archive.open(f"{name}.npy") as file:
            shape, by_column, dtype = _npy_header(file)
            if dtype.hasobject:
                raise self._pickle_error(name)
            if by_column:
                whole = np.frombuffer(file.read(), dtype).reshape(shape, order="F")
                yield from (whole[start : start + size] for start in range(0, len(whole), size))
                return
            for start in range(0, shape[0], size):
                part = (min(size, shape[0] - start), *shape[1:])
                yield np.frombuffer(file.read(math.prod(part) * dtype.itemsize), dtype).reshape(part)

    def _pickle_error(self, name: str) -> UserError:
        return UserError(
            f"{self.path}: {name} holds pickled Python objects, and loading those can run code. "
            "Save plain numeric arrays with one row per step."
        )


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    return read(file)
