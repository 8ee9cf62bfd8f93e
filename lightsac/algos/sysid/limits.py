"""The cost of coming near `data.limits`. Each limit is moved inwards until the rollouts all but never reach it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from lightsac.identification.plant import Plant
from lightsac.identification.simulation import Simulation

WEIGHT = 40.0  # in SDs of the logged reward, for each SD of the column
# In upsets. One is the SD of how far a column strays from its forecast before an action can answer.
LEAST_MARGIN, MOST_MARGIN, SOFTNESS, RESERVE = 1.0, 8.0, 0.3, 0.5
LEAST_UPSET, REACTION = 0.1, 4  # SDs of the column, and steps after the dead time
ALLOWED = 2e-4  # the share of steps that may come within the reserve, which is kept for the models' error
ADAPTATION = 0.01


class Limits:
    """Readings are standardised. Each array has one entry for each finite limit."""

    def __init__(self, plant: Plant) -> None:
        limits = plant.record.observed.standard(plant.limits)
        ends, self.column = np.nonzero(np.isfinite(limits) & plant.moved)
        self.side, self.limit = (2 * ends - 1).astype(np.float32), limits[ends, self.column]
        room = (limits[1] - limits[0])[self.column]
        self.upset = np.minimum(_upsets(plant)[self.column], room / 8)
        self.widest = np.minimum(MOST_MARGIN, 0.4 * room / self.upset)
        self.margin = np.full_like(self.upset, LEAST_MARGIN)

    def excess(self, reading: np.ndarray) -> np.ndarray:
        """[..., limit], in upsets."""
        return self.side * (reading[..., self.column] - self.limit) / self.upset

    def cost(self, reading: Tensor) -> Tensor:
        side, limit, upset, margin = map(torch.from_numpy, (self.side, self.limit, self.upset, self.margin))
        excess = side * (reading[..., self.column] - limit) / upset + margin
        return WEIGHT * (softplus(excess, beta=1 / SOFTNESS) * upset).sum(-1)

    def adapt(self, observation: np.ndarray, weight: np.ndarray) -> dict[str, float]:
        """From paths [step + 1, ...], and each step's share of them. Returns figures to log."""
        if not len(self.limit):
            return {}
        excess = self.excess(observation)
        had_room = excess[0] < -2 * LEAST_MARGIN  # no margin helps a rollout that starts at the limit
        near = np.tensordot(weight, (excess[1:] > -RESERVE) & had_room, weight.ndim)
        self.margin = np.clip(self.margin + ADAPTATION * np.minimum(near / ALLOWED - 1, 20), LEAST_MARGIN, self.widest)
        return {"beyond_limits": float((weight * (excess[1:] > 0).any(-1)).sum())}


def _upsets(plant: Plant) -> np.ndarray:
    record, steps = plant.record, plant.excitation.dead_time(plant.moved) + REACTION
    rows = np.flatnonzero(record.left > min(steps, record.usual_length - 1))
    forecast = Simulation(plant.models(1), rows[:: 1 + len(rows) // 500], disturbed=False)
    for _ in range(steps):
        forecast.step(forecast.logged_action)
    errors = record.observed.standard(forecast.observation) - record.observation[forecast.rows]
    return np.clip(errors.std((0, 1)), LEAST_UPSET, 1)
