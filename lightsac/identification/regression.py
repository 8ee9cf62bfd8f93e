"""Ridge regression from sums over blocks of rows, so that holding blocks out or drawing them again costs one solve."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

FOLDS = 4
PIECE = 16_384  # rows that are held in double precision at a time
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

    def held_out_error(self, penalty: float | np.ndarray, blocks: slice = slice(None)) -> np.ndarray:
        """Each output's mean squared error on each of `blocks`, when it is fitted to all others."""
        weights = self.combined(1 - np.eye(len(self.rows))[blocks]).solve(penalty)
        xx, xy, yy, rows = (x[blocks] for x in self)
        squares = yy + (weights * (xx @ weights - 2 * xy)).sum(1)
        return np.maximum(squares.sum(0) / max(rows.sum(), 1), 0) + NEGLIGIBLE


def ridge(x: np.ndarray, y: np.ndarray, penalty: float = 1e-7) -> np.ndarray:
    sums = Sums.of((x[start : start + PIECE], y[start : start + PIECE]) for start in range(0, len(x), PIECE))
    return sums.combined(np.ones((1, len(sums.rows)))).solve(penalty)[0].astype(np.float32)


def credence(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[row, 1]: a factor for each row, below 1 only where a linear fit misses by far more than normal noise would.

    Otherwise a few rows of an upset or of a faulty sensor would decide a fit.
    """
    factor = np.ones((len(x), 1), np.float32)
    for _ in range(5):
        miss = np.abs(y - x @ ridge(x * factor, y * factor))
        usual = 3 * np.quantile(miss, 0.9, axis=0) + NEGLIGIBLE**0.5
        factor = 1 / np.maximum((miss / usual).max(1, keepdims=True), 1).astype(np.float32) ** 2
    return factor


def whitening(x: np.ndarray, floor: float) -> np.ndarray:
    """Gives x unit variance in each direction that has more than `floor`, and none where x never varies."""
    variances, axes = np.linalg.eigh(x.T.astype(np.float64) @ x / len(x))
    gains = (variances > NEGLIGIBLE) / np.sqrt(np.abs(variances) + floor)
    return (axes * gains @ axes.T).astype(np.float32)
