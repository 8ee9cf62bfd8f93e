"""Models whose disturbances have a model of their own (ARARX), fitted by generalised least squares.

The models of `identification` foresee slow disturbances through the plant's own history. That nearly differences
their linear terms and leaves the others as they are, so a small nonlinear term can add up without end. Here one
filter acts on every term, and the plant keeps only a short history of the moved columns.
"""

from itertools import product

import numpy as np
from scipy.signal import lfilter

from lightsac.identification.models import Models
from lightsac.identification.record import BLOCKS, RATES
from lightsac.identification.regression import Sums, credence, ridge

LAGS = 6  # of the residuals, besides their running means
ROUNDS = 3
MOST_ROWS = 30_000
LINEAR_PENALTIES, OTHER_PENALTIES = (1e-8, 1e-6, 1e-4), (1e-6, 1e-4, 1e-2, 1e3)


class FilteredModels(Models):
    """Of the inputs of `like`, they keep `readings` earlier rows of the moved columns, and only exogenous means."""

    def __init__(self, like: Models, readings: int, seed: int) -> None:
        self.record, self.history, self.moved = record, history, moved = like.record, like.history, like.moved
        self.features, self.members = like.features, like.members
        self.draws = np.random.default_rng(seed).dirichlet(np.ones(BLOCKS), self.members) * BLOCKS
        used = np.ones(history.size + self.features.size, bool)
        used[: history.action.start] = ((np.arange(history.readings + 1)[:, None] <= readings) | ~moved).ravel()
        used[history.means] = np.append(np.tile(~moved, len(RATES)), np.zeros(len(RATES) * history.acted, bool))
        sizes = [used[: history.size].sum(), self.features.size]
        penalties = [np.repeat(pair, sizes) for pair in product(LINEAR_PENALTIES, OTHER_PENALTIES)]

        rows = np.arange(len(record))[-MOST_ROWS:]
        inputs = self.features.whole(history.at(record, rows))[:, used]
        change = (record.following - record.observation)[rows][:, moved]
        whole_past = record.age[rows] >= history.actions
        counts = record.age[rows] >= min(history.actions + LAGS, record.usual_length // 2)
        blocks = [np.flatnonzero(counts & (rows * BLOCKS // len(record) == block)) for block in range(BLOCKS)]
        factor = np.zeros((len(rows), 1), np.float32)
        factor[whole_past] = credence(inputs[whole_past, : sizes[0]], change[whole_past])
        inputs, change = inputs * factor, change * factor
        fitted = ridge(inputs, change, 1e-5)
        for _ in range(ROUNDS):
            sums = _filtered_sums(inputs, change, change - inputs @ fitted, blocks)
            errors = np.array([[folds.held_out_error(x)[0] for x in penalties] for folds in map(Sums.folds, sums)])
            chosen = [penalties[best] for best in errors.argmin(1)]
            fitted = _solved(sums, chosen, np.ones((1, BLOCKS)))[0]

        self.error = np.zeros(len(moved), np.float32)
        self.error[moved] = np.sqrt(errors.min(1))
        weights = np.zeros((self.members, len(used), len(moved)), np.float32)
        weights[:, used[:, None] & moved] = _solved(sums, chosen, self.draws).reshape(self.members, -1)
        weights[:, : len(moved)] += np.diag(moved)  # it was the change that was fitted
        self.linear, self.nonlinear = (x.copy() for x in np.split(weights, [history.size], 1))
        self.residual = self.residuals(record)


def _filtered_sums(
    inputs: np.ndarray, change: np.ndarray, residual: np.ndarray, blocks: list[np.ndarray]
) -> list[Sums]:
    """For each output, with what the earlier residuals foretell of its own taken out."""
    rows, scale = np.concatenate(blocks), residual.std(0).clip(min=1e-3)
    past = _past(residual)
    standard = (past[:, rows] / scale).swapaxes(0, 1).reshape(len(rows), -1)
    foresight = ridge(standard, residual[rows], 1e-5).reshape(len(past), len(scale), -1) / scale[:, None]
    past_inputs, past_change, found = _past(inputs), _past(change), []
    for output, coefficients in enumerate(np.moveaxis(foresight, 2, 0)):
        own, others = coefficients[:, output], coefficients * (np.arange(len(scale)) != output)
        x = inputs - np.tensordot(own, past_inputs, 1)
        y = change[:, output] - own @ past_change[..., output] - np.einsum("pc,prc->r", others, past)
        found.append(Sums.of((x[block], y[block, None]) for block in blocks))
    return found


def _past(values: np.ndarray) -> np.ndarray:
    """[lag or running mean, row, column]"""
    lagged = [np.roll(values, lag, 0) for lag in range(1, LAGS + 1)]
    return np.array([*lagged, *(lfilter([0, rate], [1, rate - 1], values, axis=0) for rate in RATES)], np.float32)


def _solved(sums: list[Sums], penalties: list[np.ndarray], draws: np.ndarray) -> np.ndarray:
    """[draw, input, output]"""
    found = [own.combined(draws).solve(penalty) for own, penalty in zip(sums, penalties, strict=True)]
    return np.concatenate(found, -1, dtype=np.float32)
