"""FQL (arXiv:2502.02538): a flow clones the log, and a one-step policy climbs Q while it stays near the flow.

With chunks it is QC-FQL. With best-of-N too it is QC, which has no one-step policy (arXiv:2507.07969).
"""

from typing import Literal

import torch
from pydantic import model_validator
from torch import Tensor, nn

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.algos.support import EVERYTHING
from lightsac.core import randomness
from lightsac.core.batch import Batch, Metrics
from lightsac.core.learner import Sampling
from lightsac.nets.flow import Flow, FlowPolicy, OneStepPolicy
from lightsac.nets.heads import Critic, target_of
from lightsac.policy.chunks import in_chunks, spec_of_chunks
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
    chunk: Count = 1
    """The actions that the policy plans at once and the critics value together. It plays them before it looks again."""
    best_of: Count = 1
    """Above 1, the policy draws this many actions from the flow and takes the highest Q, in the TD target too."""

    @model_validator(mode="after")
    def _chunks_and_candidates_replace_some(self) -> "FQLSettings":
        if self.chunk > 1:
            self.refuse("n_step", because="with chunk, whose rewards the TD target sums")
        if self.best_of > 1:
            self.refuse("distillation_weight", "normalize_q", because="with best_of, which distils no policy")
            if self.net.critic_dropout:
                raise ValueError("best_of acts by the critics, so they cannot have net.critic_dropout")
        return self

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
        settings, spec = self.settings, spec_of_chunks(self.spec, self.settings.chunk)
        if settings.best_of == 1:
            self.policy = in_chunks(OneStepPolicy(spec, settings.net), self.spec, settings.chunk)
        self.flow = Flow(spec, settings.net)
        self.critic = Critic(spec, settings.net, settings.critics)
        self.critic_target = target_of(self.critic)
        if settings.best_of > 1:  # last, so that its two networks keep their own names
            planner = FlowPolicy(self.flow, settings.flow_steps, self.critic, settings.best_of)
            self.policy = in_chunks(planner, self.spec, settings.chunk)

    @property
    def sampling(self) -> Sampling:
        return super().sampling.of_chunks(self.settings.chunk)

    def learning_rate(self, name: str, network: nn.Module | nn.Parameter) -> float:
        return super().learning_rate("policy" if name == "flow" else name, network)

    def update(self, batch: Batch) -> Metrics:
        """In this order, every step reads the other networks as they were before the update."""
        target = self.backup(batch)
        self.track(self.critic_target, self.critic)
        metrics = self.descend(self.policy, self.policy_loss, batch) if self.settings.best_of == 1 else {}
        metrics |= self.descend(self.flow, self.flow_loss, batch)
        return metrics | self.descend(self.critic, self.critic_loss, batch, target)

    @torch.no_grad()
    def backup(self, batch: Batch) -> Tensor:
        *rows, size = batch.action.shape
        noise = randomness.normal((*rows, self.settings.best_of * size), batch.action)
        action = self.policy(batch.next_observation).choose(noise)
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
        return self.flow.loss(batch)

    def critic_loss(self, batch: Batch, target: Tensor) -> Metrics:
        if self.settings.chunk > 1:
            batch = with_whole_chunks(batch)
        q = self.critic(batch.observation, batch.action)
        return losses.regression(batch, q, target, factor=1 / len(q))


def with_whole_chunks(batch: Batch) -> Batch:
    """No action matters after a true ending, so random ones stand there. A chunk that was cut off in another way has
    an unknown return, and gets no weight."""
    assert batch.extras is not None
    taken = batch.extras["taken"] > 0
    action = batch.action.where(taken, 2 * randomness.uniform(batch.action.shape, batch.action) - 1)
    is_known = (taken[..., -1] | (batch.discount[..., 0] == 0)).to(action.dtype)
    return batch._replace(action=action, weight=is_known if batch.weight is None else batch.weight * is_known)
