"""What a rollout costs: the reward that it forgoes, and penalties that keep it where the models can be believed."""

import numpy as np
import torch
from torch import Tensor

from lightsac.algos.sysid.limits import Limits
from lightsac.identification.models import Models
from lightsac.identification.plant import Plant

# Weights, in SDs of the logged reward.
DOUBT, OUTSIDE, MOVES = 0.3, 0.3, 0.05


class Cost:
    """Paths are standardised, and shaped as a `Reward` takes them."""

    def __init__(self, plant: Plant, models: Models) -> None:
        record = plant.record
        self.reward, self.scale = plant.reward, float(record.reward.std()) or 1.0
        self.observed, self.acted = (
            torch.from_numpy(np.stack([x.min(0), x.max(0)])) for x in (record.observation, record.action)
        )
        self.limits = Limits(plant)
        weights = np.concatenate([models.linear, models.nonlinear], 1)[..., models.moved]
        deviations = (weights - weights.mean(0)) / np.maximum(models.residual.std(1).mean(0)[models.moved], 1e-3)
        self.deviations = np.concatenate(deviations, 1) / np.float32(np.sqrt(deviations[:, 0].size))

    def __call__(self, observation: Tensor, action: Tensor, wish: Tensor) -> tuple[Tensor, Tensor]:
        """For each step: its cost, and its reward."""
        reading, reward = observation[1:], self.reward(observation, action)
        outside = _beyond(reading, self.observed).square().sum(-1) + _beyond(action[1:], self.acted).square().sum(-1)
        moves = (wish - action[:-1]).square().mean(-1)  # this also pulls back a wish that the actuator cannot follow
        cost = -reward / self.scale + OUTSIDE * outside + MOVES * moves
        return cost + self.limits.cost(reading), reward

    def doubt(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cost of the models' disagreement on the next reading, as a share of its noise, and its gradient."""
        disagreement = inputs @ self.deviations
        return DOUBT * (disagreement**2).sum(-1), 2 * DOUBT * disagreement @ self.deviations.T


def _beyond(values: Tensor, ends: Tensor) -> Tensor:
    return values - values.clamp(ends[0], ends[1])
