"""The last word on a trained controller: a replay in models that it has not met, which may cut it back to the clone."""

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
# The share of a gain that the other form must confirm. Where two forms differ by more, the truth can lie beyond both.
CONFIRMED = 0.5
CHAINS, STEPS = 32, 300


def trusted_share(plant: Plant, training: Training, laws: dict[float, Law]) -> float:
    """That whose law does best in the worse steadied models, of those whose gain the long history confirms."""
    record, long_history = plant.record, plant.models(MEMBERS, training.seed + 1)
    steady = steadied(long_history)
    steps = min(STEPS, record.usual_length)
    starts = np.flatnonzero((record.age % steps == 0) & (record.left >= steps))
    rows = np.stack([starts[:: 1 + len(starts) // CHAINS]] * MEMBERS)
    start = np.stack([plant.history.before_acting(record, rows)] * 2)

    def worth(observation: np.ndarray, action: np.ndarray) -> np.ndarray:
        """[member]: the mean reward, less the cost of nearing limits."""
        path, cost = (torch.from_numpy(observation), torch.from_numpy(action)), training.cost
        return (cost.reward(*path) - cost.scale * cost.limits.cost(path[0][1:])).mean((0, 2)).numpy()

    def replayed(models: Models, law: Law) -> np.ndarray:
        rollout = Rollout(models, law, training.actuators, rows, start, steps)
        return np.nan_to_num(worth(rollout.observation, rollout.action), nan=-1e30)

    along = rows + np.arange(steps)[:, None, None]
    observation = np.concatenate([record.observation[along[:1]], record.following[along]])
    action = np.concatenate([start[:1, ..., plant.history.last_action], record.action[along]])
    logged, found = worth(observation, action).mean(), {share: replayed(steady, law) for share, law in laws.items()}
    for share in sorted(found, key=lambda share: -np.quantile(found[share], 0.25)):
        promised = max(np.median(found[share]) - logged, 0)
        if share == 0 or np.median(replayed(long_history, laws[share])) - logged >= CONFIRMED * promised:
            break
    if share < 1:
        notice(f"Only {share:.0%} of the change from the logged controller is kept: more did worse in other models.")
    if share == 0 or found[share].mean() <= logged:
        notice("The models promise no gain over the logged controller. Keep that one.")
    return share
