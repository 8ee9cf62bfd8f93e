"""TD3+BC (arXiv:2106.06860): a deterministic policy climbs Q while staying near the logged actions."""

import torch
from torch import Tensor

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.core import randomness
from lightsac.core.batch import Batch, Metrics
from lightsac.nets.heads import Critic, Policy, target_of
from lightsac.settings.algo import TD3Settings
from lightsac.settings.options import NonNegative


class TD3BCSettings(TD3Settings):
    normalize_observations: bool = True
    q_weight: NonNegative = 2.5
    """The weight of Q, relative to its own size, against cloning (α in the paper)."""


class TD3BC(Algorithm):
    """TD3 with a cloning term (Fujimoto and Gu 2021, arXiv:2106.06860)."""

    Settings = TD3BCSettings
    supports = frozenset({"offline", "encoder", "n_step", "seeds", "ddp"})
    needs_data = True

    def build(self) -> None:
        self.policy = Policy(self.spec, self.settings.net, "deterministic")
        self.critic = Critic(self.spec, self.settings.net, self.settings.critics)
        self.policy_target, self.critic_target = target_of(self.policy), target_of(self.critic)

    def update(self, batch: Batch) -> Metrics:
        metrics = self.descend(self.critic, self.critic_loss, batch)
        if self.every(self.settings.policy_interval, first=True):
            metrics |= self.descend(self.policy, self.policy_loss, batch)
            self.track(self.critic_target, self.critic, every=self.settings.policy_interval)
            self.track(self.policy_target, self.policy, every=self.settings.policy_interval)
        return metrics

    @torch.no_grad()
    def backup(self, batch: Batch) -> Tensor:
        action, clip = self.policy_target(batch.next_observation).mean, self.settings.target_noise_clip
        noise = (self.settings.target_noise * randomness.normal(action.shape, action)).clamp(-clip, clip)
        q = self.critic_target(batch.next_observation, (action + noise).clamp(-1, 1))
        return batch.reward + batch.discount * q.amin(0)

    def critic_loss(self, batch: Batch) -> Metrics:
        return losses.regression(batch, self.critic(batch.observation, batch.action), self.backup(batch), factor=1.0)

    def policy_loss(self, batch: Batch) -> Metrics:
        action = self.policy(batch.observation).mean
        q = self.critic(batch.observation, action)[0]
        weight = self.settings.q_weight / batch.global_mean(q.abs()).clamp(min=1e-8)
        cloning = batch.mean((action - batch.action).square())
        return {"loss": cloning - weight * batch.mean(q), "cloning_error": cloning}
