"""CrossQ (arXiv:1902.05605): SAC with batch renormalisation and wide critics in place of target networks."""

from typing import Literal

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.algos.support import EVERYTHING
from lightsac.core.batch import Batch, Metrics
from lightsac.core.errors import UserError
from lightsac.nets.batch_norm import BatchNorm, in_mode, joint_pass
from lightsac.nets.heads import Critic, Policy
from lightsac.nets.temperature import Temperature
from lightsac.settings.algo import EntropySettings
from lightsac.settings.net import Net
from lightsac.settings.options import Count, Layers, Positive, Target


class CrossQNet(Net):
    critic_hidden: Layers | None = (2048, 2048)
    trunk: Target | None = Field(default={"_target_": "lightsac.nets.trunks.RenormalisedMLP"})


class CrossQSettings(EntropySettings):
    net: CrossQNet = CrossQNet()
    lr: Positive = 1e-3
    optimizer: Target = Field(default={"_target_": "torch.optim.Adam", "betas": [0.5, 0.999]})
    alpha_optimizer: Target | None = Field(default={"_target_": "torch.optim.Adam"})
    alpha_loss: Literal["log", "linear"] = "linear"
    policy_interval: Count = 3
    """The critic updates for each policy update."""

    @model_validator(mode="after")
    def _there_is_no_target_network(self) -> "CrossQSettings":
        self.refuse("tau", "target_interval", because="in CrossQ, which has no target network")
        return self


class CrossQ(Algorithm):
    """CrossQ (Bhatt et al. 2024, arXiv:1902.05605)."""

    Settings = CrossQSettings
    supports = EVERYTHING - {"memory"}  # padding would enter the batch statistics

    def build(self) -> None:
        self.policy = Policy(self.spec, self.settings.net)
        self.critic = Critic(self.spec, self.settings.net, self.settings.critics, self.streams)
        self.temperature = Temperature(self.spec, self.settings)
        if not any(isinstance(layer, BatchNorm | nn.BatchNorm1d) for layer in self.critic.mlp.modules()):
            raise UserError("CrossQ needs batch normalisation in net.trunk. Keep its own trunk, or use algo=sac.")

    def update(self, batch: Batch) -> Metrics:
        metrics = self.descend(self.critic, self.critic_loss, batch)
        if self.every(self.settings.policy_interval):
            metrics |= self.descend(self.policy, self.policy_loss, batch)
            metrics |= self.descend(self.temperature, self.temperature.loss, batch, metrics["policy/log_prob"])
        return metrics

    @torch.no_grad()
    def backup(self, batch: Batch) -> Tensor:
        action, bonus = self.next_action(batch)
        return batch.reward + batch.discount * (self.critic(batch.next_observation, action).amin(0) + bonus)

    @torch.no_grad()
    def next_action(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """With its entropy bonus."""
        with in_mode(self.policy, training=False):
            action, log_prob = self.policy(batch.next_observation).rsample()
        return action, self.temperature.bonus(log_prob)

    def critic_loss(self, batch: Batch) -> Metrics:
        action, bonus = self.next_action(batch)
        q, next_q = joint_pass(self.critic, batch, action)
        return losses.regression(batch, q, batch.reward + batch.discount * (next_q.amin(0) + bonus))

    def policy_loss(self, batch: Batch) -> Metrics:
        with in_mode(self.critic, training=False):
            action, log_prob = self.policy(batch.observation).rsample()
            q = self.critic(batch.observation, action).amin(0)
        return losses.improvement(batch, q + self.temperature.bonus(log_prob), log_prob)
