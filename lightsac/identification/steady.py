"""Models whose response to an action lasts.

A regression on a long history foresees slow disturbances through the plant's own past. That nearly differences the
model, so its steady gain is a ratio of two tiny numbers, and a nonlinear term adds up without end. Here the
disturbance has a filter of its own, and the plant keeps as little of its past as will do (ARARX, in Ljung's names).
"""

import copy

import numpy as np
from scipy.signal import lfilter

from lightsac.identification.models import Examples, Models, penalties_for
from lightsac.identification.record import BLOCKS, RATES
from lightsac.identification.regression import Sums, ridge

READINGS = (0, 2)  # the earlier readings of moved columns that are tried, in turn
TOLERANCE = 1.02  # the held-out error that is accepted, against that of the long history
LAGS, ROUNDS = 6, 3  # of the disturbance's filter, and of Gauss-Newton steps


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
        for readings in READINGS:
            used = _inputs_with(models, readings)
            sums, penalty, error = _fit(
                examples, inputs[:, used], examples.change[:, [place]], others, choices[:, used]
            )
            if error <= TOLERANCE * models.error[column]:
                weights[..., column] = 0
                weights[:, used, column] = sums.combined(models.draws).solve(penalty)[:, : used.sum(), 0]
                weights[:, column, column] += 1  # it was the change that was fitted
                break
    found.use(weights)
    return found


def _inputs_with(models: Models, readings: int) -> np.ndarray:
    history, exogenous = models.history, ~models.moved
    used = np.ones(history.size + models.features.size, bool)
    used[: history.action.start] = ((np.arange(history.readings + 1)[:, None] <= readings) | exogenous).ravel()
    used[history.means] = np.append(np.tile(exogenous, len(RATES)), np.zeros(len(RATES) * history.acted, bool))
    return used


def _fit(
    examples: Examples, x: np.ndarray, y: np.ndarray, others: np.ndarray, choices: np.ndarray
) -> tuple[Sums, np.ndarray, float]:
    """The sums of the filtered regression, its best penalty and its held-out error. `others` foretell disturbances."""
    factor = examples.credence * (examples.rows - np.roll(examples.rows, LAGS) == LAGS)[:, None]
    weights, table = ridge(x * factor, y * factor, 1e-5), np.concatenate([x, y], 1)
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
        weights = np.float32(sums.combined(np.ones((1, BLOCKS))).solve(penalty)[0, : x.shape[1]])
    return sums, penalty, min(errors) ** 0.5


def _past(values: np.ndarray) -> list[np.ndarray]:
    """The earlier rows at each lag, and their running means."""
    padded = np.pad(values, [(LAGS, 0), (0, 0)])
    means = [np.float32(lfilter([0, rate], [1, rate - 1], values, axis=0)) for rate in RATES]
    return [*(padded[LAGS - lag : -lag] for lag in range(1, LAGS + 1)), *means]
