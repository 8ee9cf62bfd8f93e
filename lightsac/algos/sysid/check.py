"""The last word on a trained controller: replays in models that it has not met, which may cut it back to the clone."""

import numpy as np
import torch

from lightsac.algos.sysid.controller import Law
from lightsac.algos.sysid.rollout import Rollout
from lightsac.algos.sysid.training import MEMBERS, Training
from lightsac.core.errors import notice
from lightsac.identification.models import Models
from lightsac.identification.plant import Plant
from lightsac.identification.steady import steadied

SHARES = (1.0, 0.75, 0.5, 0.25, 0.0)  # of the correction
CHAINS, STEPS = 32, 300


def trusted_share(plant: Plant, training: Training, laws: dict[float, Law]) -> float:
    """That whose law does best in the form of model that expects less of it."""
    record, cost = plant.record, training.cost
    long_history = plant.models(MEMBERS, training.seed + 1)
    steady, steps = steadied(long_history), min(STEPS, record.usual_length)
    starts = np.flatnonzero((record.age % steps == 0) & (record.left >= steps))
    rows = np.stack([starts[:: 1 + len(starts) // CHAINS]] * MEMBERS)
    start = np.stack([plant.history.before_acting(record, rows)] * 2)

    def scores(observation: np.ndarray, action: np.ndarray) -> np.ndarray:
        """[2, member]: the mean reward, and that less the cost of nearing limits."""
        reward = cost.reward(torch.from_numpy(observation), torch.from_numpy(action))
        worth = reward - cost.scale * cost.limits.cost(torch.from_numpy(observation[1:]))
        return torch.stack([reward, worth]).mean((1, 3)).nan_to_num(-1e30).numpy()

    along = rows + np.arange(steps)[:, None, None]
    logged = scores(
        np.concatenate([record.observation[along[:1]], record.following[along]]),
        np.concatenate([start[:1, ..., plant.history.last_action], record.action[along]]),
    )

    def gains(models: Models, share: float) -> np.ndarray:
        rollout = Rollout(models, laws[share], training.actuators, rows, start, steps)
        return scores(rollout.observation, rollout.action) - logged

    def assured_gain(share: float) -> float:
        reward, worth = gains(steady, share)
        # A long history lets a column drift, so only its reward is heard, and only that of its middle model.
        shortfall = max(np.median(reward) - np.median(gains(long_history, share)[0]), 0)
        return float(min(np.quantile(worth, 0.25), np.median(worth) - shortfall))

    found = {share: assured_gain(share) for share in laws}
    share = max(found, key=lambda share: found[share])
    if share < 1:
        notice(f"Only {share:.0%} of the change from the logged controller is kept: other models do not bear out more.")
    if share == 0 or found[share] <= 0:
        notice("The models promise no gain over the logged controller. Keep that one.")
    return share
