"""Any controller's steps in identified models, under the disturbances of the log."""

import numpy as np
import torch

from lightsac.identification.models import FARTHEST, Models
from lightsac.identification.record import Record
from lightsac.identification.reward import Reward


class Simulation:
    """Every model runs one chain from each of the logged `rows`. Arrays are [member, chain, ...], in raw units.

    With `record`, the rows are those of another log, which was made `like` the models' own. Without `disturbed`, the
    moved columns get no residuals, so that the chains are forecasts.
    """

    def __init__(self, models: Models, rows: np.ndarray, record: Record | None = None, disturbed: bool = True) -> None:
        self.models, self.record, self.first = models, record or models.record, np.asarray(rows)
        self.residual = models.residuals(record) if record else models.residual
        if not disturbed:
            self.residual = self.residual * ~models.moved
        self.state = np.repeat(models.history.at(self.record, self.first)[None], models.members, 0)
        self._observations = [self.state[..., : models.history.observed].copy()]
        self._actions = [self.state[..., models.history.last_action].copy()]

    @property
    def steps(self) -> int:
        return len(self._actions) - 1

    @property
    def running(self) -> np.ndarray:
        """[chain]: false once its stretch of the log is over. Its later steps mean nothing."""
        return self.steps < self.record.left[self.first]

    @property
    def rows(self) -> np.ndarray:
        """[chain]: the logged rows that the next step goes along."""
        return self.first + np.minimum(self.steps, self.record.left[self.first] - 1)

    @property
    def observation(self) -> np.ndarray:
        return self.record.observed.raw(self._observations[-1])

    @property
    def logged_action(self) -> np.ndarray:
        """[chain, action]"""
        return self.record.acted.raw(self.record.action[self.rows])

    def step(self, action: np.ndarray) -> np.ndarray:
        """Takes actions in [-1, 1], as they are, and returns the next observation."""
        models, history = self.models, self.models.history
        self.state[..., history.action] = self.record.acted.standard(action)
        reading = models.predict(self.state) + self.residual[:, self.rows]
        reading = np.where(models.moved, reading.clip(-FARTHEST, FARTHEST), reading)
        self._observations.append(reading)
        self._actions.append(self.state[..., history.action].copy())
        self.state = history.advance(self.state, reading, np.empty_like(self.state))
        return self.observation

    def observations(self) -> np.ndarray:
        """[step, member, chain, column]: after each step so far."""
        return self.record.observed.raw(np.stack(self._observations[1:]))

    def rewards(self, reward: Reward) -> np.ndarray:
        """[step, member, chain]. Compare it with a simulation of the logged actions, in which a fit's error is too."""
        path = np.stack(self._observations), np.stack(self._actions)
        by_member = [reward(*(torch.from_numpy(x[:, member]) for x in path)) for member in range(self.models.members)]
        return torch.stack(by_member, 1).numpy()

    def beyond_log(self) -> np.ndarray:
        """[step, member, chain]: how many SDs the farthest column lies outside the range that the models know."""
        known, distances = self.models.record, []
        for path, logged in ((self._observations, known.observation), (self._actions, known.action)):
            values = np.stack(path[1:])
            distances.append(np.abs(values - values.clip(logged.min(0), logged.max(0))).max(-1))
        return np.maximum(*distances)
