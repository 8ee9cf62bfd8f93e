"""Steps of a control law in the models, and the gradient of a cost back through them.

Both are written out in NumPy, because a step is a few tiny operations, which autograd would make several times slower.
"""

from typing import NamedTuple

import numpy as np

from lightsac.algos.sysid.controller import Law
from lightsac.identification.models import FARTHEST, Models

STEEPEST = 1.0  # a chain that is unstable for a while must not overflow


class Actuators(NamedTuple):
    """Standardised, for each action."""

    low: np.ndarray
    high: np.ndarray
    rate: np.ndarray

    def apply(self, wish: np.ndarray, last: np.ndarray) -> np.ndarray:
        action = np.minimum(np.maximum(wish, last - self.rate), last + self.rate)
        return np.minimum(np.maximum(action, self.low), self.high)


class Rollout:
    """Along the log from `rows` [member, chain]. Steps after the end of a stretch mean nothing.

    `start` [2, member, chain, state] is the plant's past and the controller's idea of it, which differ in a cold start.
    """

    def __init__(
        self, models: Models, law: Law, actuators: Actuators, rows: np.ndarray, start: np.ndarray, steps: int
    ) -> None:
        self.models, self.law, self.actuators = models, law, actuators
        history, left = models.history, models.record.left[rows]
        self.rows = rows + np.minimum(np.arange(steps)[:, None, None], left - 1)
        self.running = np.arange(steps)[:, None, None] < left
        disturbance = models.residual[np.arange(models.members)[:, None], self.rows]
        states = np.empty((steps + 1, *start.shape), np.float32)
        states[0] = start
        self.wish, self.units, self.features = (
            np.empty((steps, *start.shape[1:3], size), np.float32)
            for size in (history.acted, law.inner.shape[1], models.features.size)
        )
        farthest = np.where(models.moved, FARTHEST, np.inf).astype(np.float32)
        for t in range(steps):
            plant, controller = states[t]
            np.tanh(controller @ law.inner, out=self.units[t])
            self.wish[t] = controller @ law.linear + self.units[t] @ law.outer
            states[t, ..., history.action] = actuators.apply(self.wish[t], plant[..., history.last_action])
            self.features[t] = models.features(plant)
            reading = models.predict(plant, self.features[t]) + disturbance[t]
            history.advance(states[t], np.minimum(np.maximum(reading, -farthest), farthest), states[t + 1])
        self.end, self.plant, self.controller = states[-1], states[:-1, 0], states[:-1, 1]
        self.observation = states[:, 0, ..., : history.observed].copy()  # [step + 1, ...]
        self.action = states[:, 0, ..., history.last_action].copy()  # [1 + step, ...]

    def pull_back(
        self, to_observation: np.ndarray, to_action: np.ndarray, to_wish: np.ndarray, to_inputs: dict[int, np.ndarray]
    ) -> np.ndarray:
        """From a cost's direct gradients to its whole gradient for each wish, with the law's feedback in later steps.

        `to_inputs` has, for some steps, the gradient for the models' inputs: the state, and then its features.
        """
        models, law, history = self.models, self.law, self.models.history
        linear, nonlinear = (weights.swapaxes(1, 2).copy() for weights in (models.linear, models.nonlinear))
        law = Law(*(weights.T.copy() for weights in law))
        action, slopes = self.action[1:], 1 - self.units**2
        follows_wish = action == self.wish
        follows_last = ~follows_wish & (action > self.actuators.low) & (action < self.actuators.high)
        later, found = np.zeros_like(self.end[0]), np.empty_like(self.wish)
        for t in reversed(range(len(found))):
            to_reading = later[..., : history.observed] + to_observation[t + 1]
            gradient, to_features = to_reading @ linear, to_reading @ nonlinear
            if t in to_inputs:
                gradient += to_inputs[t][..., : history.size]
                to_features += to_inputs[t][..., history.size :]
            models.features.pull_back(self.plant[t], self.features[t], to_features, gradient)
            history.pull_back(later, gradient)
            to_applied = gradient[..., history.action] + to_action[t + 1]
            found[t] = to_applied * follows_wish[t] + to_wish[t]
            gradient[..., history.last_action] += to_applied * follows_last[t]
            gradient += found[t] @ law.linear + (found[t] @ law.outer * slopes[t]) @ law.inner
            later = np.minimum(np.maximum(gradient, -STEEPEST), STEEPEST)
        return found
