"""What models and controllers remember of the past."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lightsac.identification.record import RATES, Record


@dataclass(frozen=True)
class History:
    """The layout of a state: the reading and earlier ones, the action and earlier ones, running means of both, and 1.

    Each part begins with the newest row. The action's place holds zeros until it is chosen.
    """

    observed: int  # values in a row
    acted: int
    readings: int  # earlier rows that are kept
    actions: int

    @cached_property
    def action(self) -> slice:
        start = self.observed * (self.readings + 1)
        return slice(start, start + self.acted)

    @cached_property
    def last_action(self) -> slice:
        return slice(self.action.stop, self.action.stop + self.acted)

    @cached_property
    def means(self) -> slice:
        start = self.action.stop + self.acted * self.actions
        return slice(start, start + len(RATES) * (self.observed + self.acted))

    @cached_property
    def size(self) -> int:
        return self.means.stop + 1

    @cached_property
    def averaging(self) -> np.ndarray:
        """[observed + acted, means]: what a reading and an action add to each running mean."""
        rates, observed, acted = np.array([RATES]), np.eye(self.observed), np.eye(self.acted)
        found = np.zeros((self.observed + self.acted, self.means.stop - self.means.start), np.float32)
        found[: self.observed, : len(RATES) * self.observed] = np.kron(rates, observed)
        found[self.observed :, len(RATES) * self.observed :] = np.kron(rates, acted)
        return found

    @cached_property
    def kept(self) -> np.ndarray:
        """The share of each running mean that outlasts a step."""
        return 1 - self.averaging.sum(0)

    def at(self, record: Record, rows: np.ndarray) -> np.ndarray:
        """The logged states [..., size], with their actions. The first row of a stretch stands in for its past."""

        def past(values: np.ndarray, count: int) -> np.ndarray:
            earlier = rows[..., None] - np.minimum(np.arange(count + 1), record.age[rows][..., None])
            return values[earlier].reshape(*rows.shape, (count + 1) * values.shape[1])

        parts = [past(record.observation, self.readings), past(record.action, self.actions), record.means[rows]]
        return np.concatenate([*parts, np.ones((*rows.shape, 1), np.float32)], -1)

    def before_acting(self, record: Record, rows: np.ndarray) -> np.ndarray:
        states = self.at(record, rows)
        states[..., self.action] = 0
        return states

    def at_rest(self, observation: np.ndarray, action: np.ndarray) -> np.ndarray:
        """The state after this reading and this action have held for ever."""
        past = [*[observation] * (self.readings + 1), 0 * action, *[action] * self.actions]
        means = [*[observation] * len(RATES), *[action] * len(RATES)]
        return np.concatenate([*past, *means, np.ones_like(action[..., :1])], -1)

    def advance(self, state: np.ndarray, reading: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Writes the next state to `out`, which is another array."""
        observed, action, means = self.observed, self.action, self.means
        out[..., :observed] = reading
        out[..., observed : action.start] = state[..., : action.start - observed]
        out[..., action] = 0
        out[..., action.stop : means.start] = state[..., action.start : means.start - self.acted]
        row = np.concatenate([state[..., :observed], state[..., action]], -1)
        out[..., means] = state[..., means] * self.kept + row @ self.averaging
        out[..., -1] = 1
        return out

    def pull_back(self, later: np.ndarray, gradient: np.ndarray) -> None:
        """Adds to a state's `gradient` what `advance` passes back of the next state's, but for the reading."""
        observed, action, means = self.observed, self.action, self.means
        row = later[..., means] @ self.averaging.T
        gradient[..., : action.start - observed] += later[..., observed : action.start]
        gradient[..., action.start : means.start - self.acted] += later[..., action.stop : means.start]
        gradient[..., means] += later[..., means] * self.kept
        gradient[..., :observed] += row[..., :observed]
        gradient[..., action] += row[..., observed:]

    def places_in(self, longer: "History") -> np.ndarray:
        actions = longer.action.start + np.arange(self.acted * (self.actions + 1))
        return np.concatenate([np.arange(self.action.start), actions, np.arange(longer.means.start, longer.size)])


def history_for(record: Record, readings: int, actions: int) -> History:
    return History(record.observation.shape[1], record.action.shape[1], readings, actions)
