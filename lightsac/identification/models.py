"""An ensemble of models of the next reading, whose form is chosen by their error on held-out rows."""

from itertools import product

import numpy as np

from lightsac.identification.features import Features, products_of
from lightsac.identification.hidden_units import learn_units
from lightsac.identification.history import History, history_for
from lightsac.identification.record import BLOCKS, Record
from lightsac.identification.regression import FOLDS, Sums, credence

LAGS = (2, 4, 8, 12, 16, 20, 24, 32, 48)
LARGEST_STATE = 500  # values, unless even the shortest history has more
WORTH_A_VALUE = 2e-5  # the share of the error that each value more in the state must remove
WORTH_UNITS = 0.03  # and the share that learned units must remove
UNUSED = 1e3
LINEAR_PENALTIES, NONLINEAR_PENALTIES = (1e-8, 1e-6, 1e-5, 1e-4), (1e-6, 1e-4, 1e-2, UNUSED)
EXACT = 1e-7  # the variance by which a relation between standardised columns may miss
FARTHEST = 30.0  # SDs, at which a reading that runs away is held


class Examples:
    """The rows whose whole history was logged: each one's state, and the next change of the moved columns."""

    def __init__(self, record: Record, history: History, moved: np.ndarray) -> None:
        self.rows = rows = np.flatnonzero(record.age >= history.actions)
        self.states, self.block = history.at(record, rows), record.block[rows]
        self.change = (record.following - record.observation)[rows][:, moved]
        self.credence = credence(self.states, self.change)

    def sums(self, features: Features) -> Sums:
        blocks = (self.block == block for block in range(BLOCKS))
        return Sums.of(
            (features.whole(self.states[x]) * self.credence[x], self.change[x] * self.credence[x]) for x in blocks
        )


def choose_history(record: Record, moved: np.ndarray, dead_time: int) -> History:
    lags = [lag for lag in LAGS if lag <= max(record.usual_length // 3, LAGS[0])]
    shortest = min(dead_time + 1, lags[-1])
    options = [history_for(record, a, b) for a, b in product(lags, lags) if a <= min(b, 24) and b >= shortest]
    options = [x for x in options if x.size <= min(LARGEST_STATE, len(record) / 10)] or options[:1]
    longest = history_for(record, max(x.readings for x in options), max(x.actions for x in options))
    folds = Examples(record, longest, moved).sums(no_features(longest)).folds()

    def cost(history: History) -> float:
        errors = folds.only(history.places_in(longest)).held_out_error(1e-7)
        return np.log(errors).mean() + WORTH_A_VALUE * history.size

    return min(options, key=cost)


def choose_features(record: Record, history: History, moved: np.ndarray) -> Features:
    """Products of the present row's values, and learned units if those lower the held-out error."""
    examples = Examples(record, history, moved)
    actions = np.arange(history.action.start, history.action.stop)
    places = np.concatenate([actions, np.flatnonzero(moved), np.flatnonzero(~moved & ~record.is_choice)])
    pairs, seen = products_of(places, len(actions)), (examples.block % FOLDS > 0) & (examples.credence[:, 0] > 0.1)
    units = learn_units(examples.states[seen], examples.change[seen])

    def error(features: Features) -> np.ndarray:
        """On the one fold that the units have not seen."""
        folds = examples.sums(features).folds()
        return np.min([folds.held_out_error(x, slice(1)) for x in penalties_for(history, features)], 0)

    products, both = Features(examples.states, pairs), Features(examples.states, pairs, units)
    return both if (error(both) < (1 - WORTH_UNITS) * error(products)).any() else products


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
        self.features = features or (no_features(history) if linear else choose_features(record, history, moved))
        sums = Examples(record, history, moved).sums(self.features)
        folds, choices = sums.folds(), penalties_for(history, self.features)
        errors = np.array([folds.held_out_error(x) for x in choices])
        penalties = choices[errors.argmin(0)]  # each column has its own
        self.error = np.zeros(len(moved), np.float32)  # the SD of each column's held-out error over one step
        self.error[moved] = np.sqrt(errors.min(0))
        self.draws = np.random.default_rng(seed).dirichlet(np.ones(BLOCKS), members) * BLOCKS  # [member, block]
        drawn = sums.combined(self.draws)
        weights = np.zeros((members, history.size + self.features.size, len(moved)), np.float32)
        for penalty in np.unique(penalties, axis=0):
            own = (penalties == penalty).all(1)
            weights[..., np.flatnonzero(moved)[own]] = drawn.solve(penalty)[..., own]
        weights[:, : len(moved)] += np.diag(moved)  # it was the change that was fitted
        self.use(weights)

    def use(self, weights: np.ndarray) -> None:
        """[member, input, column]. A column that is a sum of others in every row, such as an error, stays that sum."""
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(self.record.observation.T)))
        ties, strengths, _ = np.linalg.svd(axes[:, variances < EXACT] * self.moved[:, None], full_matrices=False)
        ties = ties[:, strengths > 0.01] * self.moved[:, None]
        weights = (weights - weights @ ties @ ties.T).astype(np.float32)
        self.linear, self.nonlinear = (x.copy() for x in np.split(weights, [self.history.size], 1))
        self.residual = self.residuals(self.record)

    def predict(self, state: np.ndarray, features: np.ndarray | None = None) -> np.ndarray:
        """[member, row, column], from states [row, size] or [member, row, size]. It is 0 for exogenous columns."""
        if not self.features.size:
            return state @ self.linear
        return state @ self.linear + (self.features(state) if features is None else features) @ self.nonlinear

    def residuals(self, record: Record) -> np.ndarray:
        """[member, row, column], of this record or of one that is `like` it."""
        pieces = np.array_split(np.arange(len(record)), 1 + len(record) // 4096)
        return np.concatenate([record.following[x] - self.predict(self.history.at(record, x)) for x in pieces], 1)


def no_features(history: History) -> Features:
    return Features(np.zeros((1, history.size), np.float32), np.zeros((0, 2), int))


def penalties_for(history: History, features: Features) -> np.ndarray:
    """[choice, input]: those to choose among."""
    sizes = [history.size, len(features.pairs), features.hidden.shape[1]]
    grid = product(LINEAR_PENALTIES, *(NONLINEAR_PENALTIES if size else [UNUSED] for size in sizes[1:]))
    return np.array([np.repeat(x, sizes) for x in grid])
