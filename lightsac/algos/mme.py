"""Max-min entropy SAC (arXiv:2106.10517): the policy stays random, and is drawn to where its entropy is low."""

import torch
from torch import Tensor

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.algos.support import EVERYTHING
from lightsac.core.batch import Batch, Metrics
from lightsac.nets.heads import Critic, Policy, Value, target_of
from lightsac.settings.algo import MaxMinSettings


class MME(Algorithm):
    """Max-min entropy SAC (Han and Sung 2021, arXiv:2106.10517)."""

    Settings = MaxMinSettings
    supports = EVERYTHING - {"discrete"}

    def build(self) -> None:
        self.policy = Policy(self.spec, self.settings.net)
        self.critic = Critic(self.spec, self.settings.net, self.settings.critics, self.streams)
        self.value = Value(self.spec, self.settings.net, self.streams)
        self.value_target = target_of(self.value)

    def update(self, batch: Batch) -> Metrics:
        metrics = self.descend(self.value, self.value_loss, batch)
        metrics |= self.descend(self.critic, self.critic_loss, batch)
        self.track(self.value_target, self.value)
        return metrics | self.descend(self.policy, self.policy_loss, batch)

    def value_loss(self, batch: Batch) -> Metrics:
        with torch.no_grad():
            action, log_prob = self.policy(batch.observation).rsample()
            low_entropy = self.settings.alpha_q * losses.shifted(batch, log_prob)  # SAC subtracts log π here
            target = self.critic(batch.observation, action).amin(0) + low_entropy
        return losses.value_regression(batch, self.value(batch.observation), target)

    def backup(self, batch: Batch) -> Tensor:
        return batch.reward + batch.discount * self.value_target(batch.next_observation)

    def critic_loss(self, batch: Batch) -> Metrics:
        return losses.regression(batch, self.critic(batch.observation, batch.action), self.backup(batch))

    def policy_loss(self, batch: Batch) -> Metrics:
        action, log_prob = self.policy(batch.observation).rsample()
        return losses.improvement(batch, self.critic(batch.observation, action).amin(0) - log_prob, log_prob)
