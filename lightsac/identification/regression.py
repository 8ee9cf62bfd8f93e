"""Ridge regression from sums over blocks of rows, so that holding blocks out or drawing them again costs one solve."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

FOLDS = 4
NEGLIGIBLE = 1e-9  # a squared error, of a standardised column, that rounding alone explains


class Sums(NamedTuple):
    """Each has one entry for each block."""

    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, blocks: Iterable[tuple[np.ndarray, np.ndarray]]) -> "Sums":
        doubles = ((x.astype(np.float64), y.astype(np.float64)) for x, y in blocks)
        found = [(x.T @ x, x.T @ y, (y**2).sum(0), len(x)) for x, y in doubles]
        return cls(*map(np.array, zip(*found, strict=True)))

    def combined(self, weights: np.ndarray) -> "Sums":
        """One block for each row of `weights` [new, old]."""
        return Sums(*(np.tensordot(weights, x, 1) for x in self))

    def folds(self) -> "Sums":
        return self.combined(np.arange(len(self.rows)) % FOLDS == np.arange(FOLDS)[:, None])

    def only(self, inputs: np.ndarray) -> "Sums":
        return self._replace(xx=self.xx[:, inputs[:, None], inputs], xy=self.xy[:, inputs])

    def solve(self, penalty: float | np.ndarray) -> np.ndarray:
        """[block, input, output]. `penalty` is for each row, and can differ between inputs."""
        ridge = np.maximum(self.rows, 1)[:, None, None] * (penalty * np.eye(self.xx.shape[-1]))
        return np.linalg.solve(self.xx + ridge, self.xy)

    def held_out_error(self, penalty: float | np.ndarray) -> np.ndarray:
        """Each output's mean squared error on each block, when it is fitted to the others."""
        weights = self.combined(1 - np.eye(len(self.rows))).solve(penalty)
        squares = self.yy + (weights * (self.xx @ weights - 2 * self.xy)).sum(1)
        return np.maximum(squares.sum(0) / self.rows.sum(), 0) + NEGLIGIBLE


def ridge(x: np.ndarray, y: np.ndarray, penalty: float = 1e-7) -> np.ndarray:
    return Sums.of([(x, y)]).solve(penalty)[0].astype(np.float32)


def whitening(x: np.ndarray, floor: float) -> np.ndarray:
    """Gives x unit variance in each direction that has more than `floor`, and none where x never varies."""
    variances, axes = np.linalg.eigh(x.T.astype(np.float64) @ x / len(x))
    gains = (variances > NEGLIGIBLE) / np.sqrt(np.abs(variances) + floor)
    return (axes * gains @ axes.T).astype(np.float32)
