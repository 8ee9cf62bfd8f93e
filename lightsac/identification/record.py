"""A log in the order of time, with every column standardised."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from lightsac.core.arrays import Array
from lightsac.core.batch import Steps
from lightsac.core.errors import UserError, notice
from lightsac.core.spec import Spec
from lightsac.policy.names import signals

RATES = (1 / 4, 1 / 16, 1 / 64)  # of the running means, which stand in for slow states, drift and integrals
BLOCKS = 24  # runs of adjacent rows, which are held out or drawn together
FEWEST_ROWS, MOST_ROWS, MOST_COLUMNS = 500, 200_000, 100
INSTEAD = "Use algo=iql or algo=cql."


class Unidentifiable(UserError):
    """No model of the plant can be had from this log."""


class Units(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Units":
        varies = np.ptp(values, axis=0) > 0
        mean = np.where(varies, values.mean(0, np.float64), values[0])
        return cls(mean.astype(np.float32), np.where(varies, values.std(0, np.float64), 1).astype(np.float32))

    def standard(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / self.scale

    def raw(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale + self.mean


def last_rows(chunks: Iterable[Sequence[Array]]) -> tuple[list[np.ndarray], int]:
    """Of each column, as many as a record holds, and the count of all. A long log is never held whole."""
    held: deque[Sequence[Array]] = deque()
    count = 0
    for chunk in chunks:
        count += len(chunk[0])
        held.append(chunk)
        while sum(len(one[0]) for one in held) - len(held[0][0]) >= MOST_ROWS:
            held.popleft()
    return [np.concatenate(column)[-MOST_ROWS:] for column in zip(*held, strict=True)], count


class Record:
    """`steps` are a `Dataset`'s chunks. A stretch is a run of rows of which each follows on the one before.

    Raw observations are vectors with choices one-hot, and raw actions lie in [-1, 1], as an `Actor` has them. `like` is
    a record whose units this one takes, so that its models apply here. `kept` picks rows of the record without it.
    """

    def __init__(
        self, spec: Spec, steps: Iterable[Steps], like: "Record | None" = None, kept: np.ndarray | None = None
    ) -> None:
        require_amounts(spec)
        columns, count = last_rows(
            (x.observation.vector, x.action, x.next_observation.vector, x.reward, x.terminated) for x in steps
        )
        if count > MOST_ROWS and kept is None:
            notice(f"The plant is identified from the last {MOST_ROWS:,} of the log's {count:,} rows.")
        columns = columns if kept is None else [x[kept] for x in columns]
        observation, action, following, self.reward, terminated = columns
        if terminated.any():
            raise Unidentifiable(
                f"The log has {terminated.sum():,} true endings, which identified models do not predict. {INSTEAD} "
                "If those rows only mark where a recording stops, name their column in data.columns.truncated."
            )
        self.spec = spec
        self.observed: Units = like.observed if like else Units.of(observation)
        self.acted: Units = like.acted if like else Units.of(action)
        self.observation, self.following = self.observed.standard(observation), self.observed.standard(following)
        self.action = self.acted.standard(action)
        # A cut that loses no row, such as data.time_limit makes, leaves the plant's past whole.
        breaks = np.flatnonzero((following[:-1] != observation[1:]).any(1)) + 1
        self.starts = np.append(0, breaks)
        lengths = np.diff(np.append(self.starts, len(self)))
        self.age = np.arange(len(self)) - np.repeat(self.starts, lengths)  # the earlier rows of its stretch
        self.left = np.repeat(lengths, lengths) - self.age  # the rows to the end of its stretch, itself included
        self.usual_length = int(np.median(self.age + self.left))
        self.block = np.arange(len(self)) * BLOCKS // len(self)
        self.means = np.concatenate([self._running_means(self.observation), self._running_means(self.action)], 1)

    def __len__(self) -> int:
        return len(self.reward)

    @property
    def is_choice(self) -> np.ndarray:
        """For each entry of the observation, whether it is part of a category."""
        return np.array([bool(x.choices) for x in signals(self.spec, "observation") for _ in x.choices or [0]])

    @property
    def is_free(self) -> np.ndarray:
        """[row, action]: neither it nor the one before is at a bound, where it departs from the controller's law."""
        inside = (self.action > self.action.min(0)) & (self.action < self.action.max(0))
        free = inside & np.roll(inside, 1, 0)
        return free | (free.mean(0) < 0.1)  # an on-off controller has no other rows

    def names(self, flags: np.ndarray) -> list[str]:
        """Of the observed columns whose entries are flagged."""
        return [signal.name for signal in signals(self.spec, "observation") if flags[signal.column]]

    def require_enough(self) -> None:
        if len(self) < FEWEST_ROWS or self.usual_length < 8:
            raise Unidentifiable(
                f"Identifying a plant takes {FEWEST_ROWS} rows or more, in unbroken stretches of 8 or more. This log "
                f"has {len(self):,}, usually in stretches of {self.usual_length:,}. Log for longer, or in time order."
            )

    def _running_means(self, values: np.ndarray) -> np.ndarray:
        """Over the earlier rows of each stretch, starting from its first value."""
        first, means = np.arange(len(self)) - self.age, []
        for rate in RATES:
            unbroken = lfilter([0, rate], [1, rate - 1], values, axis=0)
            means.append(unbroken + (values[first] - unbroken[first]) * (1 - rate) ** self.age[:, None])
        return np.concatenate(means, 1, dtype=np.float32)


def require_amounts(spec: Spec) -> None:
    if spec.branches or spec.images:
        what = "discrete actions" if spec.branches else "images"
        raise Unidentifiable(f"A plant with {what} cannot be identified. {INSTEAD}")
    if (width := spec.vector_size + spec.action_size) > MOST_COLUMNS:
        raise Unidentifiable(
            f"A plant is identified from at most {MOST_COLUMNS} values in a row, and this log has {width}, counting "
            f"each category. List those that matter in data.columns.observation. Or: {INSTEAD}"
        )
