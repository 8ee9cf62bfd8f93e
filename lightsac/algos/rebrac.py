"""ReBRAC (arXiv:2305.09836): TD3+BC with deeper networks, and a cloning penalty in the TD target too."""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.core import randomness
from lightsac.core.batch import Batch, Metrics
from lightsac.core.learner import Sampling
from lightsac.nets.heads import Critic, Policy, target_of
from lightsac.settings.algo import TD3Settings
from lightsac.settings.net import Init, Net
from lightsac.settings.options import Count, Layers, NonNegative, Positive


class ReBRACNet(Net):
    hidden: Layers = (256, 256, 256)
    init: Init = "edac"
    critic_layer_norm: bool | Literal["after"] = "after"


class ReBRACSettings(TD3Settings):
    net: ReBRACNet = ReBRACNet()
    batch_size: Count = 1024
    lr: Positive = 1e-3
    policy_bc_weight: NonNegative = 0.01
    """The weight of the policy's squared distance from the logged action, against Q over its own size (β₁)."""
    critic_bc_weight: NonNegative = 0.01
    """The weight of the TD target's penalty on the distance from the logged next action (β₂)."""


class ReBRAC(Algorithm):
    """Revisited behaviour-regularised actor-critic (Tarasov et al. 2023, arXiv:2305.09836)."""

    Settings = ReBRACSettings
    supports = frozenset({"offline", "encoder", "n_step", "seeds", "ddp"})
    needs_data = True

    def build(self) -> None:
        self.policy = Policy(self.spec, self.settings.net, "deterministic")
        self.critic = Critic(self.spec, self.settings.net, self.settings.critics)
        self.policy_target, self.critic_target = target_of(self.policy), target_of(self.critic)

    @property
    def sampling(self) -> Sampling:
        return replace(super().sampling, extras=("next_action",))

    def update(self, batch: Batch) -> Metrics:
        metrics, interval = self.descend(self.critic, self.critic_loss, batch), self.settings.policy_interval
        if self.every(interval, first=True):
            metrics |= self.descend(self.policy, self.policy_loss, batch)
            self.track(self.critic_target, self.critic, interval)
            self.track(self.policy_target, self.policy, interval)
        return metrics

    @torch.no_grad()
    def backup(self, batch: Batch) -> Tensor:
        assert batch.extras is not None
        noise, clip = randomness.normal(batch.action.shape, batch.action), self.settings.target_noise_clip
        action = self.policy_target(batch.next_observation).mean
        action = (action + (self.settings.target_noise * noise).clamp(-clip, clip)).clamp(-1, 1)
        # The last step of an episode that was cut off has no next action to stay near.
        distance = (action - batch.extras["next_action"]).square().sum(-1) * batch.extras["has_next_action"]
        q = self.critic_target(batch.next_observation, action).amin(0)
        return batch.reward + batch.discount * (q - self.settings.critic_bc_weight * distance[..., None])

    def critic_loss(self, batch: Batch) -> Metrics:
        return losses.regression(batch, self.critic(batch.observation, batch.action), self.backup(batch), factor=1.0)

    def policy_loss(self, batch: Batch) -> Metrics:
        action = self.policy(batch.observation).mean
        q = self.critic(batch.observation, action).amin(0)
        cloning = batch.mean((action - batch.action).square())
        distance, size = self.spec.continuous * cloning, batch.global_mean(q.abs()).clamp(min=1e-8)
        return {"loss": self.settings.policy_bc_weight * distance - batch.mean(q) / size, "cloning_error": cloning}
