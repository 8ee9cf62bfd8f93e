"""What an environment was told and what it answered, so that a replay can stop at the first answer that differs."""

import zlib

import numpy as np
import torch
from torch import Tensor

from lightsac.core.arrays import Array, join, namespace

STACKED_STEPS = 1024  # an array of its own for each step would cost a hundred times its content


class History:
    """One row of arrays for each step."""

    def __init__(self) -> None:
        self.steps = self.bytes = 0
        self._stacks: list[list[Array]] = []
        self._latest: list[list[Array]] = []

    def append(self, row: list[Array]) -> None:
        self._latest.append(row)
        self.steps, self.bytes = self.steps + 1, self.bytes + sum(x.nbytes for x in row)
        if len(self._latest) == STACKED_STEPS:
            self._stack()

    def columns(self) -> list[Tensor]:
        self._stack()
        return [torch.as_tensor(join(list(column), 0)) for column in zip(*self._stacks, strict=True)]

    def _stack(self) -> None:
        if self._latest:
            self._stacks.append([namespace(column[0]).stack(column) for column in zip(*self._latest, strict=True)])
            self._latest = []


def checksum(leaves: list[np.ndarray], reward: float | None = None) -> np.int64:
    """Of one environment's reading, in the precision that replay holds."""
    found = 0 if reward is None else zlib.crc32(np.float32(reward).tobytes())
    for leaf in leaves:
        found = zlib.crc32(leaf.astype(np.float32).tobytes(), found)
    return np.int64(found)


def total(arrays: list[Array]) -> Array:
    """A batch's checksum, which stays on its device."""
    xp = namespace(arrays[0])
    return sum(_finite(x).sum(dtype=xp.float64) for x in arrays)


def _finite(x: Array) -> Array:
    """Only a depth image, which has at least two axes for each copy, may hold NaN or infinity."""
    return x if x.ndim < 3 else namespace(x).nan_to_num(x, posinf=0, neginf=0)
