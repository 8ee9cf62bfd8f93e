"""Soft actor-critic with twin target critics (arXiv:1812.05905). RLPD and DroQ are settings of it."""

from typing import Literal

import torch
from pydantic import model_validator
from torch import Tensor

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.algos.support import EVERYTHING
from lightsac.core.batch import Batch, Metrics
from lightsac.nets.heads import Critic, Policy, target_of
from lightsac.nets.temperature import Temperature
from lightsac.settings.algo import EntropySettings
from lightsac.settings.options import Count


class SACSettings(EntropySettings):
    actor_q: Literal["min", "mean", "first"] = "min"
    """Which of the critics' values the policy climbs."""
    target_subset: Count | None = None
    """The TD target takes the minimum over this many random critics, in place of all."""
    policy_interval: Count = 1
    """The critic updates for each policy update."""
    backup_entropy: bool = True
    """Whether the TD target includes the entropy bonus."""

    @model_validator(mode="after")
    def _subset_fits(self) -> "SACSettings":
        if self.target_subset is not None and self.target_subset > self.critics:
            raise ValueError(f"target_subset={self.target_subset} exceeds critics={self.critics}")
        return self


class SAC(Algorithm):
    """Soft actor-critic (Haarnoja et al. 2018, arXiv:1812.05905)."""

    Settings = SACSettings
    supports = EVERYTHING

    def build(self) -> None:
        self.policy = Policy(self.spec, self.settings.net)
        self.critic = Critic(self.spec, self.settings.net, self.settings.critics, self.streams)
        self.critic_target = target_of(self.critic)
        self.temperature = Temperature(self.spec, self.settings)

    def update(self, batch: Batch) -> Metrics:
        metrics = self.descend(self.critic, self.critic_loss, batch)
        if self.every(self.settings.policy_interval):
            metrics |= self.descend(self.policy, self.policy_loss, batch)
            metrics |= self.descend(self.temperature, self.temperature.loss, batch, metrics["policy/log_prob"])
        self.track(self.critic_target, self.critic)
        return metrics

    @torch.no_grad()
    def backup(self, batch: Batch) -> Tensor:
        action, log_prob = self.policy(batch.next_observation).rsample()
        q = self.critic_target(batch.next_observation, action)
        value = losses.least_of_random_subset(q, self.settings.target_subset)
        if self.settings.backup_entropy:
            value = value + self.temperature.bonus(log_prob)
        return batch.reward + batch.discount * value

    def critic_loss(self, batch: Batch) -> Metrics:
        return losses.regression(batch, self.critic(batch.observation, batch.action), self.backup(batch))

    def policy_loss(self, batch: Batch) -> Metrics:
        action, log_prob = self.policy(batch.observation).rsample()
        q = losses.combined(self.critic(batch.observation, action), self.settings.actor_q)
        return losses.improvement(batch, q + self.temperature.bonus(log_prob), log_prob)
