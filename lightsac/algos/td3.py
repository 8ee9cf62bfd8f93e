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
from lightsac.settings.options import Positive


class OnlineTD3Settings(TD3Settings):
    lr: Positive = 1e-3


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
        action = self.policy(batch.observation).mean
        return {"loss": -batch.mean(self.critic(batch.observation, action)[0])}
