"""Soft actor-critic with a V network and no target critics (arXiv:1801.01290)."""

from typing import Literal

import torch
from torch import Tensor

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.algos.support import EVERYTHING
from lightsac.core.batch import Batch, Metrics
from lightsac.nets.heads import Critic, Policy, Value, target_of
from lightsac.nets.temperature import Temperature
from lightsac.settings.algo import EntropySettings


class SACVSettings(EntropySettings):
    actor_q: Literal["min", "mean", "first"] = "min"
    """Which of the critics' values the policy climbs."""


class SACV(Algorithm):
    """Soft actor-critic as first published, with a V network (Haarnoja et al. 2018, arXiv:1801.01290)."""

    Settings = SACVSettings
    supports = EVERYTHING

    def build(self) -> None:
        self.policy = Policy(self.spec, self.settings.net)
        self.critic = Critic(self.spec, self.settings.net, self.settings.critics, self.streams)
        self.value = Value(self.spec, self.settings.net, self.streams)
        self.value_target = target_of(self.value)
        self.temperature = Temperature(self.spec, self.settings)

    def update(self, batch: Batch) -> Metrics:
        metrics = self.descend(self.value, self.value_loss, batch)
        metrics |= self.descend(self.critic, self.critic_loss, batch)
        self.track(self.value_target, self.value)
        metrics |= self.descend(self.policy, self.policy_loss, batch)
        return metrics | self.descend(self.temperature, self.temperature.loss, batch, metrics["policy/log_prob"])

    def value_loss(self, batch: Batch) -> Metrics:
        with torch.no_grad():
            action, log_prob = self.policy(batch.observation).rsample()
            target = self.critic(batch.observation, action).amin(0) + self.temperature.bonus(log_prob)
        return losses.value_regression(batch, self.value(batch.observation), target)

    def backup(self, batch: Batch) -> Tensor:
        return batch.reward + batch.discount * self.value_target(batch.next_observation)

    def critic_loss(self, batch: Batch) -> Metrics:
        return losses.regression(batch, self.critic(batch.observation, batch.action), self.backup(batch))

    def policy_loss(self, batch: Batch) -> Metrics:
        action, log_prob = self.policy(batch.observation).rsample()
        q = losses.combined(self.critic(batch.observation, action), self.settings.actor_q)
        return losses.improvement(batch, q + self.temperature.bonus(log_prob), log_prob)
