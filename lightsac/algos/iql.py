"""Implicit Q-learning (arXiv:2110.06169): values from logged actions alone, and advantage-weighted cloning."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.algos.support import EVERYTHING
from lightsac.core.batch import Batch, Metrics
from lightsac.nets.heads import Critic, Policy, Value, target_of
from lightsac.settings.algo import OffPolicySettings
from lightsac.settings.options import NonNegative, Number, Positive


class IQLSettings(OffPolicySettings):
    normalize_observations: bool = True
    expectile: Annotated[Number, Field(gt=0, lt=1)] = 0.7
    """The expectile of Q that V learns (τ in the paper). 0.5 is the mean."""
    beta: NonNegative = 3.0
    """The inverse temperature of the advantage weights. 0 is plain cloning."""
    max_weight: Positive = 100.0
    """The largest advantage weight."""
    standardize_advantages: bool = False
    """By each batch's mean and SD, so that the weights do not depend on the unit of the rewards."""


class IQL(Algorithm):
    """Implicit Q-learning (Kostrikov, Nair and Levine 2021, arXiv:2110.06169)."""

    Settings = IQLSettings
    supports = EVERYTHING - {"memory", "rewards", "prioritized", "workers"}
    needs_data = True

    def build(self) -> None:
        self.policy = Policy(self.spec, self.settings.net, "bounded")
        self.critic = Critic(self.spec, self.settings.net, self.settings.critics)
        self.critic_target = target_of(self.critic)
        self.value = Value(self.spec, self.settings.net)

    def update(self, batch: Batch) -> Metrics:
        metrics = self.descend(self.critic, self.critic_loss, batch)
        metrics |= self.descend(self.value, self.value_loss, batch)
        metrics |= self.descend(self.policy, self.policy_loss, batch, metrics["value/target"])
        self.track(self.critic_target, self.critic)
        return metrics

    @torch.no_grad()
    def backup(self, batch: Batch) -> Tensor:
        return batch.reward + batch.discount * self.value(batch.next_observation)

    def critic_loss(self, batch: Batch) -> Metrics:
        return losses.regression(batch, self.critic(batch.observation, batch.action), self.backup(batch), factor=1.0)

    def value_loss(self, batch: Batch) -> Metrics:
        q, v = self.critic_target(batch.observation, batch.action).amin(0), self.value(batch.observation)
        return {
            "loss": batch.mean(losses.expectile(q - v, self.settings.expectile)),
            "v": batch.mean(v),
            "target": q,
        }

    def policy_loss(self, batch: Batch, q: Tensor) -> Metrics:
        with torch.no_grad():
            advantage = (q - self.value(batch.observation)).squeeze(-1)
            if self.settings.standardize_advantages:
                advantage = advantage - batch.global_mean(advantage)[:, None]
                advantage = advantage / batch.global_mean(advantage.square()).sqrt().clamp(min=1e-8)[:, None]
            weight = (self.settings.beta * advantage).exp().clamp(max=self.settings.max_weight)
        return {"loss": -batch.mean(weight * self.policy(batch.observation).log_prob(batch.action))}
