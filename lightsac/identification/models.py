"""An ensemble of models of the next reading, whose form is chosen by their error on held-out rows."""

from collections.abc import Callable
from itertools import product

import numpy as np

from lightsac.identification.features import Features, products_of
from lightsac.identification.history import History, history_for
from lightsac.identification.record import BLOCKS, Record
from lightsac.identification.regression import Sums

LAGS = (2, 4, 8, 12, 16, 20, 24, 32, 48)
LARGEST_STATE = 500  # values, unless even the shortest history has more
WORTH_A_VALUE = 2e-5  # the share of the error that each value more in the state must remove
UNUSED = 1e3
LINEAR_PENALTIES, NONLINEAR_PENALTIES = (1e-8, 1e-6, 1e-5, 1e-4), (1e-6, 1e-4, 1e-2, UNUSED)
FARTHEST = 30.0  # SDs, at which a reading that runs away is held


def choose_history(record: Record, moved: np.ndarray, dead_time: int) -> History:
    lags = [lag for lag in LAGS if lag <= max(record.usual_length // 3, LAGS[0])]
    shortest = min(dead_time + 1, lags[-1])
    options = [history_for(record, a, b) for a, b in product(lags, lags) if a <= min(b, 24) and b >= shortest]
    options = [x for x in options if x.size <= min(LARGEST_STATE, len(record) / 10)] or options[:1]
    longest = history_for(record, max(x.readings for x in options), max(x.actions for x in options))
    folds = _sums(record, longest, moved, lambda state: state).folds()

    def cost(history: History) -> float:
        errors = folds.only(history.places_in(longest)).held_out_error(1e-7)
        return np.log(errors).mean() + WORTH_A_VALUE * history.size

    return min(options, key=cost)


class Models:
    """One model for each bootstrap draw of the log's blocks. Everything here is standardised.

    A step adds the model's own residual at a logged row. So the logged actions reproduce the log, any other actions
    meet the log's disturbances, and a column that no action moves repeats the log.
    """

    def __init__(
        self,
        record: Record,
        history: History,
        moved: np.ndarray,
        members: int,
        seed: int,
        linear: bool = False,
        features: Features | None = None,
    ) -> None:
        self.record, self.history, self.moved, self.members = record, history, moved, members
        self.features = features or _features(record, history, moved, linear)
        sums = _sums(record, history, moved, self.features.whole)
        penalties, errors = self._choose_penalties(sums.folds())
        self.error = np.zeros(len(moved), np.float32)  # the SD of each column's held-out error over one step
        self.error[moved] = np.sqrt(errors)
        self.draws = np.random.default_rng(seed).dirichlet(np.ones(BLOCKS), members) * BLOCKS  # [member, block]
        drawn = sums.combined(self.draws)
        weights = np.zeros((members, history.size + self.features.size, len(moved)), np.float32)
        for penalty in np.unique(penalties, axis=0):
            own = (penalties == penalty).all(1)
            weights[..., np.flatnonzero(moved)[own]] = drawn.solve(penalty)[..., own]
        weights[:, : len(moved)] += np.diag(moved)  # it was the change that was fitted
        self.linear, self.nonlinear = (x.copy() for x in np.split(weights, [history.size], 1))
        self.residual = self.residuals(record)

    def predict(self, state: np.ndarray, features: np.ndarray | None = None) -> np.ndarray:
        """[member, row, column], from states [row, size] or [member, row, size]. It is 0 for exogenous columns."""
        if not self.features.size:
            return state @ self.linear
        return state @ self.linear + (self.features(state) if features is None else features) @ self.nonlinear

    def residuals(self, record: Record) -> np.ndarray:
        """[member, row, column], of this record or of one that is `like` it."""
        pieces = np.array_split(np.arange(len(record)), 1 + len(record) // 4096)
        return np.concatenate([record.following[x] - self.predict(self.history.at(record, x)) for x in pieces], 1)

    def _choose_penalties(self, folds: Sums) -> tuple[np.ndarray, np.ndarray]:
        """For each moved column, a penalty for each input, and the held-out error under those."""
        sizes = [self.history.size, len(self.features.pairs), self.features.hidden.shape[1]]
        grid = product(LINEAR_PENALTIES, *(NONLINEAR_PENALTIES if size else [UNUSED] for size in sizes[1:]))
        penalties = np.array([np.repeat(x, sizes) for x in grid])
        errors = np.array([folds.held_out_error(x) for x in penalties])
        return penalties[errors.argmin(0)], errors.min(0)


def _features(record: Record, history: History, moved: np.ndarray, linear: bool) -> Features:
    logged = history.at(record, np.arange(len(record)))
    if linear:
        return Features(logged, np.zeros((0, 2), int))
    actions = np.arange(history.action.start, history.action.stop)
    places = np.concatenate([actions, np.flatnonzero(moved), np.flatnonzero(~moved & ~record.is_choice)])
    return Features(logged, products_of(places, len(actions)))


def _sums(record: Record, history: History, moved: np.ndarray, inputs: Callable[[np.ndarray], np.ndarray]) -> Sums:
    """For predicting the change of the moved columns, from the rows whose whole history was logged."""
    blocks = (np.flatnonzero((record.block == block) & (record.age >= history.actions)) for block in range(BLOCKS))
    change = (record.following - record.observation)[:, moved]
    return Sums.of((inputs(history.at(record, rows)), change[rows]) for rows in blocks)
