"""The nonlinear inputs of a model. Beyond the logged range they stop changing, so the model stays linear there."""

from itertools import combinations_with_replacement

import numpy as np

MOST_PRODUCTS = 120


class Features:
    """`pairs` [product, 2] are places in the state, and `hidden` [state, unit] the weights of tanh units."""

    def __init__(self, logged: np.ndarray, pairs: np.ndarray, hidden: np.ndarray | None = None) -> None:
        self.pairs, self.hidden = pairs, logged[:0].T if hidden is None else hidden
        self.places, index = np.unique(pairs, return_inverse=True)
        self.low, self.high = logged[:, self.places].min(0), logged[:, self.places].max(0)
        self.first, self.second = (np.eye(len(self.places), dtype=np.float32)[:, x] for x in index.reshape(-1, 2).T)
        self.size = len(pairs) + self.hidden.shape[1]

    def __call__(self, state: np.ndarray) -> np.ndarray:
        factors = np.minimum(np.maximum(state[..., self.places], self.low), self.high)
        return np.concatenate([(factors @ self.first) * (factors @ self.second), np.tanh(state @ self.hidden)], -1)

    def whole(self, state: np.ndarray) -> np.ndarray:
        return np.concatenate([state, self(state)], -1)

    def pull_back(self, state: np.ndarray, features: np.ndarray, later: np.ndarray, gradient: np.ndarray) -> None:
        """Adds to the state's `gradient` what its `features` pass back of their own, which is `later`."""
        if count := len(self.pairs):
            given, products = state[..., self.places], later[..., :count]
            factors = np.minimum(np.maximum(given, self.low), self.high)
            both = (products * (factors @ self.second)) @ self.first.T
            both += (products * (factors @ self.first)) @ self.second.T
            gradient[..., self.places] += both * (given == factors)
        if self.size > count:
            gradient += (later[..., count:] * (1 - features[..., count:] ** 2)) @ self.hidden.T


def products_of(places: np.ndarray, foremost: int) -> np.ndarray:
    """All pairs. If those are too many, squares come first, and then products with the `foremost` first places."""
    pairs = combinations_with_replacement(range(len(places)), 2)
    ranked = sorted(pairs, key=lambda pair: (pair[0] != pair[1], pair[0] >= foremost))
    return places[np.array(ranked[:MOST_PRODUCTS], int).reshape(-1, 2)]
