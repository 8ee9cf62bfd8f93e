"""The policy's gradient, from windows of rollouts that carry on from update to update."""

import numpy as np
import torch

from lightsac.algos.sysid.controller import Law
from lightsac.algos.sysid.cost import Cost
from lightsac.algos.sysid.rollout import Actuators, Rollout
from lightsac.identification.plant import Plant
from lightsac.identification.regression import ridge

MEMBERS = 8
RESTARTS = 0.1  # the share of chains that take over from the logged controller anew in each window
RAN_AWAY = 3.0  # SDs beyond the logged range
PUSH = 1.0  # the SD of a steady disturbance, in those of the models' error
TAIL = 0.3  # the last share of a window, whose actions would be charged their cost and not paid their effect
DOUBT_EVERY = 4


class Training:
    """Of one seed. Each model runs its own chains along the log, so the policy meets the states that it causes."""

    def __init__(self, plant: Plant, seed: int, chains: int, window: int) -> None:
        self.record, self.history = record, history = plant.record, plant.history
        self.seed, self.window = seed, min(window, record.usual_length)
        self.models = plant.models(MEMBERS, seed)
        self.cost = Cost(plant, self.models)
        self.actuators = Actuators(*record.acted.standard(np.float32([[-1], [1]])), plant.rate / record.acted.scale)
        self.resting = ridge(record.observation, record.action, 1e-4)
        self.rows = np.random.default_rng(seed).integers(len(record), size=(MEMBERS, chains // MEMBERS))
        self.states = np.stack([history.at(record, self.rows)] * 2)
        self.states[..., history.action] = 0
        self.push = np.zeros((*self.rows.shape, history.observed), np.float32)

    def gradient(self, law: Law, update: int) -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
        """The controller's states, the cost's gradient for its wish in each, and figures to log."""
        steps, left = np.arange(self.window)[:, None, None], self.record.left[self.rows]
        disturbance = self.models.residual[np.arange(MEMBERS)[:, None], self.rows + np.minimum(steps, left - 1)]
        rollout = Rollout(self.models, law, self.actuators, self.states, disturbance + self.push)
        weight = np.float32((steps < left) / np.minimum(left, self.window).sum())

        path = [torch.from_numpy(x).requires_grad_() for x in (rollout.observation, rollout.action, rollout.wish)]
        cost, figures = self.cost(*path)
        direct = torch.autograd.grad(cost, path, torch.from_numpy(weight))
        some = slice(DOUBT_EVERY - 1, None, DOUBT_EVERY)
        doubt, slope = self.cost.doubt(np.concatenate([rollout.plant[some], rollout.features[some]], -1))
        to_inputs = dict(zip(range(self.window)[some], slope * (DOUBT_EVERY * weight[some, ..., None]), strict=True))
        to_wish = rollout.pull_back(*(x.numpy() for x in direct), to_inputs)
        to_wish *= ((steps < (1 - TAIL) * self.window) | (left <= self.window))[..., None]

        means = {name: float((x.detach().numpy() * weight).sum()) for name, x in (figures | {"loss": cost}).items()}
        means["loss"] += float(DOUBT_EVERY * (doubt * weight[some]).sum())
        self._move_on(rollout, np.random.default_rng([self.seed, update]))
        return rollout.controller, to_wish, means

    def state_dict(self) -> dict[str, torch.Tensor]:
        return {name: torch.tensor(getattr(self, name)) for name in ("rows", "states", "push")}

    def load_state_dict(self, state: dict[str, torch.Tensor]) -> None:
        self.rows, self.states, self.push = (state[name].cpu().numpy() for name in ("rows", "states", "push"))

    def _move_on(self, rollout: Rollout, rng: np.random.Generator) -> None:
        """A chain that starts anew starts as a deployed policy does: with no past, and at times no action in force."""
        record, history, shape = self.record, self.history, self.rows.shape
        reading, left = rollout.observation[-1], record.left[self.rows]
        low, high = self.cost.observed.numpy()
        ran_away = ((reading < low - RAN_AWAY) | (reading > high + RAN_AWAY)).any(-1)
        jumps = rng.random(shape) < RESTARTS
        onward = (self.rows + np.minimum(left, self.window)) % len(record)
        self.rows = np.where(jumps, rng.integers(len(record), size=shape), onward)
        logged = history.at(record, self.rows)
        logged[..., history.action] = 0
        reading = logged[..., : history.observed]
        is_told = (rng.random(shape) < 0.5) & (record.age[self.rows] > 0)
        in_force = np.where(is_told[..., None], logged[..., history.last_action], reading @ self.resting)
        anew = jumps | ran_away | (left <= self.window)
        self.states = np.where(anew[..., None], np.stack([logged, history.at_rest(reading, in_force)]), rollout.end)
        push = PUSH * self.models.error * rng.standard_normal(self.push.shape, np.float32)
        self.push = np.where((anew | (rng.random(shape) < 0.5))[..., None], push, self.push)
