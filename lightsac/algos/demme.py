"""Disentangled MME (arXiv:2106.10517): separate critics for reward and for reaching low entropy.

Only `policy` (π_T) acts. `explorer` (π_E) exists to define the entropy critics.
"""

from dataclasses import replace

import torch
from torch import Tensor

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.algos.support import EVERYTHING
from lightsac.core.batch import Batch, Metrics
from lightsac.core.learner import Sampling
from lightsac.nets.heads import Critic, Policy, Value, target_of
from lightsac.settings.algo import MaxMinSettings
from lightsac.settings.options import Count


class DEMMESettings(MaxMinSettings):
    entropy_n_step: Count = 1
    """The steps that the entropy critics' TD target spans. `n_step` is the reward critics' own."""


class DEMMESAC(Algorithm):
    """Disentangled max-min entropy SAC (Han and Sung 2021, arXiv:2106.10517)."""

    Settings = DEMMESettings
    supports = EVERYTHING - {"discrete"}

    def build(self) -> None:
        spec, net, critics = self.spec, self.settings.net, self.settings.critics
        self.policy, self.explorer = Policy(spec, net), Policy(spec, net)
        self.critic, self.entropy_critic = (Critic(spec, net, critics, self.streams) for _ in range(2))
        self.value, self.entropy_value = (Value(spec, net, self.streams) for _ in range(2))
        self.value_target, self.entropy_value_target = target_of(self.value), target_of(self.entropy_value)

    @property
    def sampling(self) -> Sampling:
        both = dict.fromkeys([self.settings.n_step, self.settings.entropy_n_step])
        return replace(super().sampling, n_steps=tuple(both))

    def update(self, batch: Batch) -> Metrics:
        metrics = self.descend(self.value, self.value_loss, batch)
        metrics |= self.descend(self.entropy_value, self.entropy_value_loss, batch)
        metrics |= self.descend(self.critic, self.critic_loss, batch)
        metrics |= self.descend(self.entropy_critic, self.entropy_critic_loss, batch.second or batch)
        self.track(self.value_target, self.value)
        self.track(self.entropy_value_target, self.entropy_value)
        metrics |= self.descend(self.policy, self.policy_loss, batch)
        return metrics | self.descend(self.explorer, self.explorer_loss, batch)

    def value_loss(self, batch: Batch) -> Metrics:
        with torch.no_grad():
            action, _ = self.policy(batch.observation).rsample()
            target = self.critic(batch.observation, action).amin(0)
        return losses.value_regression(batch, self.value(batch.observation), target)

    def entropy_value_loss(self, batch: Batch) -> Metrics:
        with torch.no_grad():
            action, log_prob = self.explorer(batch.observation).rsample()
            low_entropy = self.settings.alpha_q * losses.shifted(batch, log_prob)
            target = self.entropy_critic(batch.observation, action).amin(0) + low_entropy
        return losses.value_regression(batch, self.entropy_value(batch.observation), target)

    def backup(self, batch: Batch) -> Tensor:
        return batch.reward + batch.discount * self.value_target(batch.next_observation)

    def critic_loss(self, batch: Batch) -> Metrics:
        return losses.regression(batch, self.critic(batch.observation, batch.action), self.backup(batch))

    def entropy_critic_loss(self, batch: Batch) -> Metrics:
        target = batch.discount * self.entropy_value_target(batch.next_observation)
        return losses.regression(batch, self.entropy_critic(batch.observation, batch.action), target)

    def policy_loss(self, batch: Batch) -> Metrics:
        action, log_prob = self.policy(batch.observation).rsample()
        q = self.critic(batch.observation, action).amin(0) + self.entropy_critic(batch.observation, action).amin(0)
        return losses.improvement(batch, q - log_prob, log_prob)

    def explorer_loss(self, batch: Batch) -> Metrics:
        action, log_prob = self.explorer(batch.observation).rsample()
        return losses.improvement(batch, self.entropy_critic(batch.observation, action).amin(0) - log_prob, log_prob)
