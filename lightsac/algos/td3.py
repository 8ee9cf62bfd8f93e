"""Twin delayed DDPG (arXiv:1802.09477): a deterministic policy, which explores with Gaussian noise of SD 0.1."""

from typing import ClassVar

import torch
from torch import Tensor

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.algos.support import EVERYTHING
from lightsac.core import randomness
from lightsac.core.batch import Batch, Metrics
from lightsac.nets.heads import Critic, Policy, target_of
from lightsac.settings.algo import TD3Settings
from lightsac.settings.options import NonNegative, Positive

SATURATED = 3.0  # an input at which tanh is 0.995. Much further out, it passes no gradient and the action is stuck


class OnlineTD3Settings(TD3Settings):
    lr: Positive = 1e-3
    saturation_weight: NonNegative = 1.0
    """The weight of a penalty that keeps the policy off the flat ends of its tanh. The paper has none."""


class TD3(Algorithm):
    """Twin delayed deep deterministic policy gradient (Fujimoto, van Hoof and Meger 2018, arXiv:1802.09477)."""

    Settings: ClassVar[type[TD3Settings]] = OnlineTD3Settings
    supports = EVERYTHING - {"offline", "discrete", "memory", "rewards"}
    policy_steps_first: ClassVar[bool] = False  # on the first update of each `policy_interval`, and not on the last

    def build(self) -> None:
        self.policy = Policy(self.spec, self.settings.net, "deterministic")
        self.critic = Critic(self.spec, self.settings.net, self.settings.critics)
        self.policy_target, self.critic_target = target_of(self.policy), target_of(self.critic)

    def update(self, batch: Batch) -> Metrics:
        metrics, interval = self.descend(self.critic, self.critic_loss, batch), self.settings.policy_interval
        if self.every(interval, first=self.policy_steps_first):
            metrics |= self.descend(self.policy, self.policy_loss, batch)
            self.track(self.critic_target, self.critic, every=interval)
            self.track(self.policy_target, self.policy, every=interval)
        return metrics

    def next_action(self, batch: Batch) -> Tensor:
        """The target policy's, smoothed by clipped noise."""
        action, clip = self.policy_target(batch.next_observation).mean, self.settings.target_noise_clip
        noise = self.settings.target_noise * randomness.normal(action.shape, action)
        return (action + noise.clamp(-clip, clip)).clamp(-1, 1)

    @torch.no_grad()
    def backup(self, batch: Batch) -> Tensor:
        q = self.critic_target(batch.next_observation, self.next_action(batch))
        return batch.reward + batch.discount * q.amin(0)

    def critic_loss(self, batch: Batch) -> Metrics:
        return losses.regression(batch, self.critic(batch.observation, batch.action), self.backup(batch), factor=1.0)

    def policy_loss(self, batch: Batch) -> Metrics:
        policy = self.policy(batch.observation)
        loss = -batch.mean(self.critic(batch.observation, policy.mean)[0])
        if policy.before_tanh is not None:
            excess = (policy.before_tanh.abs() - SATURATED).relu()
            loss = loss + self.settings.saturation_weight * batch.mean(excess.square())
        return {"loss": loss}
