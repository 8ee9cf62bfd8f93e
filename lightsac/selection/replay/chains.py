"""The pieces of a log along which a policy is replayed, and what each of their steps counts for."""

import math
from dataclasses import dataclass

import numpy as np

from lightsac.datasets.dataset import Dataset
from lightsac.identification.record import Record
from lightsac.selection.results import ENOUGH_EPISODES

RUN_IN = 200  # steps in which a policy takes the plant over, and its memory fills, before its rewards count
COUNTED = 500  # steps of a chain after that
MOST_STEPS = 24_000  # that count. A longer log is replayed along evenly spread pieces
LONGEST_EPISODE = 2 * RUN_IN
LEFT_OUT = 0.01  # the share of the discounted weight that may lie beyond a chain's end


@dataclass(frozen=True)
class Chains:
    first: np.ndarray  # [chain]: the row at which each begins
    weights: np.ndarray  # [step, chain]

    @classmethod
    def choose(cls, record: Record, data: Dataset, starts: str | None, gamma: float) -> tuple[str, "Chains"]:
        """Many short stretches are episodes. Anything else is a continuing log, however it was cut."""
        episodic = len(record.starts) >= ENOUGH_EPISODES and record.usual_length <= LONGEST_EPISODE
        if (starts or ("first" if episodic else "all")) == "all":
            return "all", cls.settled(record)
        episodes = data.episode[data.usable][-len(record) :]
        return "first", cls.discounted(record, np.flatnonzero(np.diff(episodes, prepend=-1)), gamma)

    @classmethod
    def settled(cls, record: Record) -> "Chains":
        """Every row counts alike, once the policy has been in charge for a while."""
        run_in = min(RUN_IN, record.usual_length // 3)
        counted = min(COUNTED, int(record.left.max()) - run_in)
        first = np.flatnonzero((record.age % counted == 0) & (record.left > run_in))
        weights = np.repeat([0.0, 1.0], [run_in, counted])
        return cls._along(record, first, weights)

    @classmethod
    def discounted(cls, record: Record, first: np.ndarray, gamma: float) -> "Chains":
        horizon = math.ceil(math.log(LEFT_OUT) / math.log(max(gamma, LEFT_OUT)))
        return cls._along(record, first, gamma ** np.arange(min(horizon, record.left[first].max())))

    @classmethod
    def _along(cls, record: Record, first: np.ndarray, weights: np.ndarray) -> "Chains":
        counted = np.cumsum(weights > 0)[np.minimum(record.left[first], len(weights)) - 1]
        first = first[:: math.ceil(counted.sum() / MOST_STEPS)]
        return cls(first, weights[:, None] * (np.arange(len(weights))[:, None] < record.left[first]))

    @property
    def from_rest(self) -> bool:
        """Whether they begin as episodes do, and not by taking over."""
        return bool(self.weights[0].any())

    def rows(self, record: Record) -> np.ndarray:
        """[step, chain]. A chain that has ended stays at its last row."""
        return self.first + np.minimum(np.arange(len(self.weights))[:, None], record.left[self.first] - 1)
