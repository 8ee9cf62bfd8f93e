"""The policy's gradient, from windows of rollouts that carry on from update to update."""

import numpy as np
import torch

from lightsac.algos.sysid.controller import Law
from lightsac.algos.sysid.cost import Cost
from lightsac.algos.sysid.rollout import Actuators, Rollout
from lightsac.identification.plant import Plant
from lightsac.identification.regression import ridge
from lightsac.identification.steady import steadied

MEMBERS = 8
RESTARTS = 0.1  # the share of chains that take over from the logged controller anew in each window
RAN_AWAY = 3.0  # SDs beyond the logged range
TAIL = 0.3  # the last share of a window, whose actions would be charged their cost and not paid their effect
DOUBT_EVERY = 4


class Training:
    """Of one seed. Each model runs its own chains along the log, so the policy meets the states that it causes."""

    def __init__(self, plant: Plant, seed: int, chains: int, window: int) -> None:
        self.record, self.history = record, history = plant.record, plant.history
        self.seed, self.window = seed, min(window, record.usual_length)
        self.models = steadied(plant.models(MEMBERS, seed))
        self.cost = Cost(plant, self.models)
        low, high = record.acted.standard(np.array([[-1], [1]], np.float32))
        self.actuators = Actuators(low, high, plant.rate / record.acted.scale)
        self.resting = ridge(record.observation, record.action, 1e-4)
        self.rows = np.random.default_rng(seed).integers(len(record), size=(MEMBERS, chains // MEMBERS))
        self.states = np.stack([history.before_acting(record, self.rows)] * 2)

    def gradient(self, law: Law, update: int) -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
        """The controller's states, the cost's gradient for its wish in each, and figures to log."""
        steps, left = np.arange(self.window)[:, None, None], self.record.left[self.rows]
        rollout = Rollout(self.models, law, self.actuators, self.rows, self.states, self.window)
        low, high = self.cost.observed.numpy()
        is_far = ((rollout.observation < low - RAN_AWAY) | (rollout.observation > high + RAN_AWAY)).any(-1)
        ran_away = np.logical_or.accumulate(is_far)  # from there on, steps mean nothing and gradients explode
        weight = ((rollout.running & ~ran_away[:-1]) / np.minimum(left, self.window).sum()).astype(np.float32)

        path = [torch.from_numpy(x).requires_grad_() for x in (rollout.observation, rollout.action, rollout.wish)]
        cost, reward = self.cost(*path)
        to_observation, to_action, to_wish = (
            x.numpy() for x in torch.autograd.grad(cost, path, torch.from_numpy(weight))
        )
        some = slice(DOUBT_EVERY - 1, None, DOUBT_EVERY)
        doubt, slope = self.cost.doubt(np.concatenate([rollout.plant[some], rollout.features[some]], -1))
        to_inputs = dict(zip(range(self.window)[some], slope * (DOUBT_EVERY * weight[some, ..., None]), strict=True))
        to_wish = rollout.pull_back(to_observation, to_action, to_wish, to_inputs)
        to_wish *= ((steps < (1 - TAIL) * self.window) | (left <= self.window))[..., None]

        means = {name: float((x.detach().numpy() * weight).sum()) for name, x in (("loss", cost), ("reward", reward))}
        means |= self.cost.limits.adapt(rollout.observation, weight)
        means["loss"] += float(DOUBT_EVERY * (doubt * weight[some]).sum())
        self._move_on(rollout, ran_away[-1], np.random.default_rng([self.seed, update]))
        return rollout.controller, to_wish, means

    def state_dict(self) -> dict[str, torch.Tensor]:
        arrays = {"rows": self.rows, "states": self.states, "margin": self.cost.limits.margin}
        return {name: torch.tensor(x) for name, x in arrays.items()}

    def load_state_dict(self, state: dict[str, torch.Tensor]) -> None:
        self.rows, self.states, self.cost.limits.margin = (state[x].cpu().numpy() for x in ("rows", "states", "margin"))

    def _move_on(self, rollout: Rollout, ran_away: np.ndarray, rng: np.random.Generator) -> None:
        """A chain that starts anew starts as a deployed policy does: with no past, and at times no action in force."""
        record, history, shape = self.record, self.history, self.rows.shape
        left, jumps = record.left[self.rows], rng.random(shape) < RESTARTS
        onward = (self.rows + np.minimum(left, self.window)) % len(record)
        self.rows = np.where(jumps, rng.integers(len(record), size=shape), onward)
        logged = history.before_acting(record, self.rows)
        reading = logged[..., : history.observed]
        is_told = (rng.random(shape) < 0.5) & (record.age[self.rows] > 0)
        in_force = np.where(is_told[..., None], logged[..., history.last_action], reading @ self.resting)
        anew = jumps | ran_away | (left <= self.window)
        self.states = np.where(anew[..., None], np.stack([logged, history.at_rest(reading, in_force)]), rollout.end)
