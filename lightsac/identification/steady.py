"""Models whose response to an action lasts.

A regression on a long history foresees slow disturbances through the plant's own past. That nearly differences the
model, so its steady gain is a ratio of two tiny numbers, and a nonlinear term adds up without end. Here the
disturbance has a filter of its own, and the plant keeps as little of its past as will do (ARARX, in Ljung's names).
"""

import copy
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from lightsac.identification.models import Examples, Models, penalties_for
from lightsac.identification.record import BLOCKS, RATES
from lightsac.identification.regression import Sums, ridge

READINGS = (0, 2)  # the earlier readings of moved columns that are tried, in turn
# Held-out errors, against that of the long history. Noise is most of both, so a wrong form costs less than a percent.
AS_GOOD, TOLERATED = 1.001, 1.005
SMOOTHING = 1 / 8
LAGS, ROUNDS = 6, 5  # of the disturbance's filter, and of Gauss-Newton steps


class Fit(NamedTuple):
    used: np.ndarray  # flags the models' inputs
    sums: Sums  # of the filtered regression, whose first inputs are those
    penalty: np.ndarray
    error: float


def steadied(models: Models) -> Models:
    """A column that no short past predicts well keeps the weights that it has."""
    record, history, moved = models.record, models.history, models.moved
    examples, found = Examples(record, history, moved), copy.copy(models)
    inputs, weights = models.features.whole(examples.states), np.concatenate([models.linear, models.nonlinear], 1)
    surprises = models.residual.mean(0)[examples.rows][:, moved]
    surprises = _past(surprises / (surprises.std(0) + 1e-4))
    choices = penalties_for(history, models.features)
    for place, column in enumerate(np.flatnonzero(moved)):
        others = np.concatenate([np.delete(x, place, 1) for x in surprises], 1)
        fits: list[Fit] = []
        for readings in READINGS:
            used = _inputs_with(models, readings)
            table = np.column_stack([inputs[:, used], examples.change[:, place]])
            fits += [
                _fit(examples, table, used, others, choices, start) for start in _starts(table * examples.credence)
            ]
            best = min(fits, key=lambda fit: fit.error)
            if best.error <= AS_GOOD * models.error[column]:
                break
        if best.error <= TOLERATED * models.error[column]:
            weights[..., column] = 0
            weights[:, best.used, column] = best.sums.combined(models.draws).solve(best.penalty)[
                :, : best.used.sum(), 0
            ]
            weights[:, column, column] += 1  # it was the change that was fitted
    found.use(weights)
    return found


def _inputs_with(models: Models, readings: int) -> np.ndarray:
    history, exogenous = models.history, ~models.moved
    used = np.ones(history.size + models.features.size, bool)
    used[: history.action.start] = ((np.arange(history.readings + 1)[:, None] <= readings) | exogenous).ravel()
    used[history.means] = np.append(np.tile(exogenous, len(RATES)), np.zeros(len(RATES) * history.acted, bool))
    return used


def _starts(table: np.ndarray) -> list[np.ndarray]:
    """The fit has two optima. A sensor's noise pulls plain rows to that of a fast plant, and drift pulls smoothed rows
    to that of a slow one."""
    smooth = table
    for _ in range(2):
        smooth = lfilter([SMOOTHING], [1, SMOOTHING - 1], smooth, axis=0)
    return [ridge(rows[:, :-1], rows[:, -1:], 1e-5) for rows in (table, smooth)]


def _fit(
    examples: Examples,
    table: np.ndarray,
    used: np.ndarray,
    others: np.ndarray,
    choices: np.ndarray,
    weights: np.ndarray,
) -> Fit:
    """Of the table's last column to the rest, from these `weights`. `others` help to foretell its disturbance."""
    factor = examples.credence * (examples.rows - np.roll(examples.rows, LAGS) == LAGS)[:, None]
    x, y, choices = table[:, :-1], table[:, -1:], choices[:, used]
    past_table, blocks = _past(table), [examples.block == block for block in range(BLOCKS)]
    for _ in range(ROUNDS):
        disturbance = y - x @ weights
        scale = disturbance.std() + 1e-4
        foresight = np.concatenate([*_past(disturbance / scale), others], 1) * factor
        own = ridge(foresight, disturbance * factor, 1e-5)[: len(past_table), 0] / scale
        filtered = (table - sum(share * earlier for share, earlier in zip(own, past_table, strict=True))) * factor
        inputs = np.concatenate([filtered[:, :-1], foresight], 1)
        sums = Sums.of((inputs[rows], filtered[rows, -1:]) for rows in blocks)
        folds, penalties = sums.folds(), np.pad(choices, [(0, 0), (0, foresight.shape[1])], constant_values=1e-6)
        errors = [folds.held_out_error(penalty)[0] for penalty in penalties]
        penalty = penalties[np.argmin(errors)]
        weights = sums.combined(np.ones((1, BLOCKS))).solve(penalty)[0, : x.shape[1]].astype(np.float32)
    return Fit(used, sums, penalty, min(errors) ** 0.5)


def _past(values: np.ndarray) -> list[np.ndarray]:
    """The earlier rows at each lag, and their running means."""
    padded = np.pad(values, [(LAGS, 0), (0, 0)])
    means = [lfilter([0, rate], [1, rate - 1], values, axis=0).astype(np.float32) for rate in RATES]
    return [*(padded[LAGS - lag : -lag] for lag in range(1, LAGS + 1)), *means]
