"""Which columns the actions move, and whether the log has noise enough to show it.

Only the part of an action that the past does not explain can tell its effect from the controller's reaction.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from lightsac.core.codec import Codec
from lightsac.identification.features import Features, products_of
from lightsac.identification.history import History, history_for
from lightsac.identification.record import Record, Unidentifiable
from lightsac.identification.regression import NEGLIGIBLE, ridge
from lightsac.policy.names import signals

LONGEST_DELAY = 48
WIDTHS = (1, 4, 16)  # a slow response shows only in a sum over this many steps
# As t statistics. Chance stays below the first, however many columns there are.
MOVED, ENOUGH, COMFORTABLE = 4.6, 5.5, 25.0
# As shares of an action's range. Below the first, rounding in the log can pass for noise.
LEAST_NOISE, USUAL_NOISE, PLENTY_OF_NOISE = 0.001, 0.03, 0.1
USUAL_ROWS, MOST_ROWS = 10_000, 40_000


class TooLittleNoise(Unidentifiable):
    """The log cannot show what another action would have done."""


class Excitation(NamedTuple):
    noise: np.ndarray  # [action]: its SD, as a share of the action's range
    response: np.ndarray  # [delay, action, column]: |t| of a column's surprises against the earlier noise

    @classmethod
    def of(cls, record: Record) -> "Excitation":
        reach = min(max(record.usual_length // 3, 1), LONGEST_DELAY)
        history = history_for(record, min(4, reach), min(8, reach))
        rows = np.flatnonzero((record.age >= history.actions) & (record.left >= reach))[-MOST_ROWS:]
        noise, counts = _noise(record, history, rows)
        surprises = _surprises(record, history.actions)
        totals = np.cumsum(np.concatenate([0 * surprises[:1], surprises]), 0)
        response = np.zeros((reach, history.acted, history.observed))
        for end, width in product(range(1, reach + 1), WIDTHS):
            later = totals[rows + end] - totals[rows + max(end - width, 0)]
            t = np.abs(noise.T @ later) / np.sqrt(noise.T**2 @ (later**2 + 100 * NEGLIGIBLE) + NEGLIGIBLE)
            response[end - 1] = np.maximum(response[end - 1], t)
        return cls(np.sqrt((noise**2).sum(0) / counts) * record.acted.scale / 2, response)

    def moved(self, t: float = MOVED) -> np.ndarray:
        return self.response.max((0, 1)) > t

    def dead_time(self, moved: np.ndarray) -> int:
        """The steps that pass before the slowest clear response shows."""
        return int((self.response[..., moved] > ENOUGH).argmax(0).max())

    def require_enough(self, record: Record) -> None:
        strongest, ranges = self.response.max((0, 2)), 2 * Codec(record.spec).radius
        lines = []
        for signal, noise, t, span in zip(signals(record.spec, "action"), self.noise, strongest, ranges, strict=True):
            if noise >= PLENTY_OF_NOISE or (noise >= LEAST_NOISE and t >= ENOUGH):
                continue
            # t grows with the noise, and with the root of the rows. One that chance explains says little.
            wanted = noise * COMFORTABLE / max(t, MOVED) * math.sqrt(len(record) / USUAL_ROWS)
            share = min(max(wanted, USUAL_NOISE), PLENTY_OF_NOISE)
            lines.append(
                f"{signal.name} has noise with an SD of {noise * span:.2g} ({noise:.1%} of its range). Add random "
                f"noise with an SD of {share * span:.2g} ({share:.0%}) to it at every step, for {_duration(record)}."
            )
        if lines:
            raise TooLittleNoise(
                "The log has too little noise in its actions to show what they do to the plant.\n"
                + "\n".join(lines)
                + "\nThe controller can stay on meanwhile. An action that cannot be varied belongs in "
                "data.columns.observation."
            )


def _noise(record: Record, history: History, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[row, action]: what the past leaves unexplained, or 0 where that cannot be told, and the count of the others."""
    state = history.before_acting(record, rows)
    past = Features(state, products_of(np.arange(history.observed), 0)).whole(state)
    counted = record.is_free[rows]
    noise = np.zeros(counted.shape)
    for action, own in enumerate(counted.T):
        x, y = past[own], record.action[rows[own], action, None]
        noise[own, action] = (y - x @ ridge(x, y))[:, 0]
    return noise, counted.sum(0)


def _surprises(record: Record, lags: int) -> np.ndarray:
    """[row, column]: the part of each next value that the column's own past does not explain."""
    earlier = np.arange(len(record))[:, None] - np.minimum(np.arange(lags + 1), record.age[:, None])
    found = []
    for values, following in zip(record.observation.T, record.following.T, strict=True):
        past = np.column_stack([values[earlier], np.ones(len(record))])
        found.append(following - past @ ridge(past, following[:, None])[:, 0])
    return np.stack(found, 1)


def _duration(record: Record) -> str:
    if not (period := (record.spec.names or {}).get("period")):
        return f"{USUAL_ROWS:,} steps"
    hours = USUAL_ROWS * period / 3600
    length = f"{hours / 24:.0f} days" if hours > 72 else f"{hours:.2g} hours"
    return f"{USUAL_ROWS:,} steps ({length})"
