"""The last word on a trained controller: a replay in models that it has not met, which may cut it back to the clone."""

import numpy as np
import torch

from lightsac.algos.sysid.controller import Law
from lightsac.algos.sysid.rollout import Rollout
from lightsac.algos.sysid.training import MEMBERS, Training
from lightsac.core.errors import notice
from lightsac.identification.plant import Plant
from lightsac.identification.steady import steadied

SHARES = (1.0, 0.75, 0.5, 0.25, 0.0)  # of the correction
CHAINS, STEPS = 32, 300


def trusted_share(plant: Plant, training: Training, laws: dict[float, Law]) -> float:
    """That whose law does best in the quarter of the models in which it does worst."""
    record, models = plant.record, steadied(plant.models(MEMBERS, training.seed + 1))
    steps = min(STEPS, record.usual_length)
    starts = np.flatnonzero((record.age % steps == 0) & (record.left >= steps))
    rows = np.stack([starts[:: 1 + len(starts) // CHAINS]] * MEMBERS)
    start = np.stack([plant.history.before_acting(record, rows)] * 2)

    def worth(observation: np.ndarray, action: np.ndarray) -> np.ndarray:
        """[member]: the mean reward, less the cost of nearing limits."""
        path, cost = (torch.from_numpy(observation), torch.from_numpy(action)), training.cost
        return (cost.reward(*path) - cost.scale * cost.limits.cost(path[0][1:])).mean((0, 2)).numpy()

    found = {}
    for share, law in laws.items():
        rollout = Rollout(models, law, training.actuators, rows, start, steps)
        found[share] = worth(rollout.observation, rollout.action)
    share = max(found, key=lambda share: np.nan_to_num(np.quantile(found[share], 0.25), nan=-np.inf))
    observation = np.concatenate([rollout.observation[:1], record.following[rollout.rows]])
    logged = worth(observation, np.concatenate([rollout.action[:1], record.action[rollout.rows]]))
    if share < 1:
        notice(f"Only {share:.0%} of the change from the logged controller is kept: more did worse in other models.")
    if not found[share].mean() > logged.mean():
        notice("Even in the models, this controller does no better than the logged one. Keep that one.")
    return share
