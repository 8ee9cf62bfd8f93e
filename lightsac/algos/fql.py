"""FQL (arXiv:2502.02538): a flow clones the log, and a one-step policy climbs Q while it stays near the flow."""

from typing import Literal

import torch
from pydantic import model_validator
from torch import Tensor, nn

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.algos.support import EVERYTHING
from lightsac.core import randomness
from lightsac.core.batch import Batch, Metrics
from lightsac.nets.flow import Flow, OneStepPolicy
from lightsac.nets.heads import Critic, target_of
from lightsac.settings.algo import OffPolicySettings
from lightsac.settings.net import Activation, Init, Net
from lightsac.settings.options import Count, Layers, NonNegative


class FQLNet(Net):
    hidden: Layers = (512, 512, 512, 512)
    activation: Activation = "gelu"
    init: Init = "glorot"
    critic_layer_norm: bool | Literal["after"] = "after"


class FQLSettings(OffPolicySettings):
    net: FQLNet = FQLNet()
    distillation_weight: NonNegative = 10.0
    """How closely the policy follows the flow (α in the paper). Tune it for each dataset."""
    normalize_q: bool = False
    """Divides the policy's Q term by its own size, so that `distillation_weight` needs no reward units."""
    flow_steps: Count = 10
    """The Euler steps from noise to an action."""
    target_q: Literal["min", "mean"] = "mean"
    """Which of the critics' values the TD target takes."""

    @model_validator(mode="after")
    def _the_policy_is_no_gaussian(self) -> "FQLSettings":
        self.net.refuse("log_std", "log_std_range", because="in FQL, whose policy is not a Gaussian")
        return self


class FQL(Algorithm):
    """Flow Q-learning (Park et al. 2025, arXiv:2502.02538)."""

    Settings = FQLSettings
    supports = EVERYTHING - {"discrete", "memory", "rewards", "workers"}
    needs_data = True

    def build(self) -> None:
        self.policy = OneStepPolicy(self.spec, self.settings.net)
        self.flow = Flow(self.spec, self.settings.net)
        self.critic = Critic(self.spec, self.settings.net, self.settings.critics)
        self.critic_target = target_of(self.critic)

    def learning_rate(self, name: str, network: nn.Module | nn.Parameter) -> float:
        return super().learning_rate("policy" if name == "flow" else name, network)

    def update(self, batch: Batch) -> Metrics:
        """In this order, every step reads the other networks as they were before the update."""
        target = self.backup(batch)
        self.track(self.critic_target, self.critic)
        metrics = self.descend(self.policy, self.policy_loss, batch)
        metrics |= self.descend(self.flow, self.flow_loss, batch)
        return metrics | self.descend(self.critic, self.critic_loss, batch, target)

    @torch.no_grad()
    def backup(self, batch: Batch) -> Tensor:
        action = self.policy(batch.next_observation).choose(randomness.normal(batch.action.shape, batch.action))
        q = self.critic_target(batch.next_observation, action)
        return batch.reward + batch.discount * losses.combined(q, self.settings.target_q)

    def policy_loss(self, batch: Batch) -> Metrics:
        noise = randomness.normal(batch.action.shape, batch.action)
        with torch.no_grad():
            cloned = self.flow.integrate(batch.observation, noise, self.settings.flow_steps)
        action = self.policy(batch.observation).unclipped(noise)
        distillation = batch.mean((action - cloned).square())
        q = self.critic(batch.observation, action.clamp(-1, 1)).mean(0)
        size = batch.global_mean(q.abs()).clamp(min=1e-8) if self.settings.normalize_q else 1
        loss = self.settings.distillation_weight * distillation - batch.mean(q) / size
        return {"loss": loss, "distillation_error": distillation}

    def flow_loss(self, batch: Batch) -> Metrics:
        start = randomness.normal(batch.action.shape, batch.action)
        time = randomness.uniform((*start.shape[:-1], 1), start)
        velocity = self.flow(batch.observation, start.lerp(batch.action, time), time)
        return {"loss": batch.mean((velocity - (batch.action - start)).square())}

    def critic_loss(self, batch: Batch, target: Tensor) -> Metrics:
        q = self.critic(batch.observation, batch.action)
        return losses.regression(batch, q, target, factor=1 / len(q))
