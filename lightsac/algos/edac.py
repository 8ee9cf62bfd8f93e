"""EDAC (arXiv:2110.01548): offline SAC, kept near the data by the minimum over many critics that learn to disagree."""

from typing import ClassVar

import torch
from pydantic import model_validator
from torch import Tensor

from lightsac.algos import losses
from lightsac.algos.sac import SAC, SACSettings
from lightsac.core.batch import Batch, Metrics
from lightsac.settings.net import Init, Net
from lightsac.settings.options import Count, Layers, NonNegative, Number


class EDACNet(Net):
    hidden: Layers = (256, 256, 256)
    init: Init = "edac"
    log_std_range: tuple[Number, Number] = (-5, 2)


class EDACSettings(SACSettings):
    net: EDACNet = EDACNet()
    critics: Count = 10
    diversity_weight: NonNegative = 1.0
    """The penalty on critics whose gradients by the action point the same way (η in the paper). 0 gives SAC-N."""

    @model_validator(mode="after")
    def _diversity_takes_two(self) -> "EDACSettings":
        if self.diversity_weight and self.critics < 2:
            raise ValueError("diversity_weight compares critics, so it needs critics=2 or more")
        return self


class EDAC(SAC):
    """Ensemble-diversified actor-critic, and SAC-N (An et al. 2021, arXiv:2110.01548)."""

    Settings: ClassVar[type[SACSettings]] = EDACSettings
    supports = SAC.supports - {"discrete", "memory", "rewards", "workers"}
    needs_data = True

    def update(self, batch: Batch) -> Metrics:
        metrics: Metrics = {}
        if self.every(self.settings.policy_interval):
            with torch.no_grad():
                _, log_prob = self.policy(batch.observation).rsample()
            metrics |= self.descend(self.temperature, self.temperature.loss, batch, log_prob)
            metrics |= self.descend(self.policy, self.policy_loss, batch)
        metrics |= self.descend(self.critic, self.critic_loss, batch)
        self.track(self.critic_target, self.critic)
        return metrics

    def critic_loss(self, batch: Batch) -> Metrics:
        weight = self.settings.diversity_weight
        # Each critic gets its own copy of the action, or their gradients would add up.
        action = batch.action.repeat(self.settings.critics, 1, 1, 1).requires_grad_(weight > 0)
        q = self.critic(batch.observation, action)
        metrics = losses.regression(batch, q, self.backup(batch), factor=1.0)
        if not weight:
            return metrics
        alike = batch.mean(similarity(*torch.autograd.grad(q.sum(), action, create_graph=True)))
        return metrics | {"loss": metrics["loss"] + weight * alike, "td_loss": metrics["loss"], "similarity": alike}


def similarity(gradients: Tensor) -> Tensor:
    """The cosines of all ordered pairs of N critics, summed and divided by N - 1: [critic, ..., action] -> [...]."""
    directions = gradients / (gradients.norm(dim=-1, keepdim=True) + 1e-10)
    return (directions.sum(0).square() - directions.square().sum(0)).sum(-1) / (len(gradients) - 1)
