"""TQC (arXiv:2005.04269): SAC whose critics learn quantiles, and whose TD target drops the highest of them."""

import torch
from pydantic import model_validator
from torch import Tensor

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.algos.support import EVERYTHING
from lightsac.core.batch import Batch, Metrics, Observation
from lightsac.nets.heads import Critic, Policy, target_of
from lightsac.nets.temperature import Temperature
from lightsac.settings.algo import EntropySettings
from lightsac.settings.options import Count, Whole


class TQCSettings(EntropySettings):
    quantiles: Count = 25
    """The quantiles of the return that each critic learns."""
    dropped_quantiles: Whole = 2
    """The TD target pools all critics' quantiles, and drops this many of the highest for each critic."""

    @model_validator(mode="after")
    def _some_quantiles_are_kept(self) -> "TQCSettings":
        if self.dropped_quantiles >= self.quantiles:
            raise ValueError(f"dropped_quantiles={self.dropped_quantiles} must be below quantiles={self.quantiles}")
        return self


class TQC(Algorithm):
    """Truncated quantile critics (Kuznetsov et al. 2020, arXiv:2005.04269)."""

    Settings = TQCSettings
    supports = EVERYTHING - {"discrete", "rewards"}  # quantiles add up neither over choices nor over reward streams

    def build(self) -> None:
        self.policy = Policy(self.spec, self.settings.net)
        self.critic = Critic(self.spec, self.settings.net, self.settings.critics, self.settings.quantiles)
        self.critic_target = target_of(self.critic)
        self.temperature = Temperature(self.spec, self.settings)

    def update(self, batch: Batch) -> Metrics:
        metrics = self.descend(self.critic, self.critic_loss, batch)
        metrics |= self.descend(self.policy, self.policy_loss, batch)
        metrics |= self.descend(self.temperature, self.temperature.loss, batch, metrics["policy/log_prob"])
        self.track(self.critic_target, self.critic)
        return metrics

    @torch.no_grad()
    def backup(self, batch: Batch) -> Tensor:
        """[..., kept quantile], in no order."""
        action, log_prob = self.policy(batch.next_observation).rsample()
        pooled = self.critic_target(batch.next_observation, action).movedim(0, -2).flatten(-2)
        count = self.settings.critics * (self.settings.quantiles - self.settings.dropped_quantiles)
        kept = pooled.topk(count, largest=False, sorted=False).values
        return batch.reward + batch.discount * (kept + self.temperature.bonus(log_prob))

    def critic_loss(self, batch: Batch) -> Metrics:
        quantiles, target = self.critic(batch.observation, batch.action), self.backup(batch)
        return losses.distributional(batch, losses.quantile_huber(quantiles, target), quantiles, target)

    def policy_loss(self, batch: Batch) -> Metrics:
        action, log_prob = self.policy(batch.observation).rsample()
        q = self.critic(batch.observation, action).mean((0, -1))[..., None]
        return losses.improvement(batch, q + self.temperature.bonus(log_prob), log_prob)

    def q_value(self, observation: Observation, action: Tensor) -> Tensor:
        return self.critic(observation, action).mean((0, -1))

    @torch.no_grad()
    def td_error(self, batch: Batch) -> Tensor:
        return losses.error_of_means(self.critic(batch.observation, batch.action), self.backup(batch))
