"""A reward that is known only by its logged values."""

import numpy as np
import torch
from torch import Tensor, nn

from lightsac.core import randomness
from lightsac.identification.record import Record
from lightsac.identification.regression import whitening

UPDATES, ROWS, WIDTH = 2500, 256, 48


class FittedReward:
    """A network of a step's readings and action, and of the action before."""

    def __init__(self, record: Record) -> None:
        before = record.action[np.arange(len(record)) - (record.age > 0)]
        rows = np.concatenate([record.observation, record.following, before, record.action], 1)
        self.whiten = torch.from_numpy(whitening(rows, 0.01))
        self.centre, self.scale = float(record.reward.mean()), float(record.reward.std()) or 1.0
        x, y = torch.from_numpy(rows) @ self.whiten, (torch.from_numpy(record.reward) - self.centre) / self.scale
        with randomness.isolated(0), torch.enable_grad():
            self.net = nn.Sequential(
                nn.Linear(x.shape[1], WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, 1)
            )
            optimizer = torch.optim.AdamW(self.net.parameters(), fused=True)
            for update, chosen in enumerate(torch.randint(len(x), (UPDATES, ROWS))):
                optimizer.param_groups[0]["lr"] = 0.02 * (1 - update / UPDATES)
                optimizer.zero_grad()
                nn.functional.smooth_l1_loss(self.net(x[chosen])[:, 0], y[chosen], beta=0.1).backward()
                optimizer.step()
        self.net.requires_grad_(False)
        self.unexplained = float((self.net(x)[:, 0] - y).square().mean())

    def __call__(self, observation: Tensor, action: Tensor) -> Tensor:
        rows = torch.cat([observation[:-1], observation[1:], action[:-1], action[1:]], -1)
        return self.net(rows @ self.whiten)[..., 0] * self.scale + self.centre
