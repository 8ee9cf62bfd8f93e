"""Proximal policy optimisation (arXiv:1707.06347) with one value head per reward stream."""

from dataclasses import replace

import torch
from pydantic import model_validator
from torch import Tensor

from lightsac.algos.base import Algorithm
from lightsac.core.batch import Batch, Metrics
from lightsac.core.learner import Rollout, Sampling
from lightsac.nets.batch_norm import in_mode
from lightsac.nets.heads import Policy, Value
from lightsac.settings.algo import ValueSettings
from lightsac.settings.net import LogStd, Net
from lightsac.settings.options import Count, Fraction, Layers, NonNegative, Positive


class PPONet(Net):
    hidden: Layers = (128, 128)
    # An SD that the network computes shrinks as fast as its mean moves, until each step leaves the clip far behind.
    log_std: LogStd = "shared"


class PPOSettings(ValueSettings):
    net: PPONet = PPONet()
    normalize_observations: bool = True
    batch_size: Count = 128
    max_grad_norm: Positive | None = 0.5
    rollout: Count = 2048
    """The environment steps between two rounds of updates."""
    epochs: Count = 10
    """The passes over each rollout."""
    gae_lambda: Fraction = 0.95
    """λ of generalised advantage estimation."""
    clip: Positive = 0.2
    """How far the ratio to the acting policy may leave 1 (ε in the paper)."""
    final_clip: Positive | None = None
    """The clip falls linearly to this."""
    clip_value: bool = False
    """Clips the change of V too. That is in reward units, and stalls V when returns are large."""
    entropy_weight: NonNegative = 5e-3
    """The weight of the entropy bonus."""
    final_entropy_weight: NonNegative | None = None
    """That weight moves linearly to this."""

    @model_validator(mode="after")
    def _a_rollout_holds_a_batch(self) -> "PPOSettings":
        if self.batch_size > self.rollout:
            raise ValueError(f"batch_size={self.batch_size} exceeds rollout={self.rollout}")
        if self.net.critic_dropout:
            raise ValueError("net.critic_dropout would make PPO's stored values random; leave it out")
        return self


class PPO(Algorithm):
    """Proximal policy optimisation (Schulman et al. 2017, arXiv:1707.06347)."""

    Settings = PPOSettings
    supports = frozenset({"online", "discrete", "encoder", "memory", "rewards", "ddp"})

    def build(self) -> None:
        self.policy = Policy(self.spec, self.settings.net, "plain")
        self.value = Value(self.spec, self.settings.net, self.streams)

    @property
    def sampling(self) -> Sampling:
        rollout = Rollout(self.settings.rollout, self.settings.epochs, self.settings.gae_lambda, self.assess)
        return replace(super().sampling, rollout=rollout)

    @torch.no_grad()
    def assess(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """log π(a|s), V(s) and V(s′) before a round of updates."""
        with self.precision_context(), in_mode(self, training=False):
            batch = self.prepare(batch)
            log_prob = self.policy(batch.observation).log_prob(batch.action)
            return log_prob, self.value(batch.observation), self.value(batch.next_observation)

    def update(self, batch: Batch) -> Metrics:
        clip = self._scheduled(self.settings.clip, self.settings.final_clip)
        entropy_weight = self._scheduled(self.settings.entropy_weight, self.settings.final_entropy_weight)
        with in_mode(self, training=False):  # as the policy acted, or dropout alone would move the ratio from 1
            metrics = self.descend(self.policy, self.policy_loss, batch, clip, entropy_weight)
            return metrics | self.descend(self.value, self.value_loss, batch, clip)

    def policy_loss(self, batch: Batch, clip: Tensor, entropy_weight: Tensor) -> Metrics:
        assert batch.extras is not None
        policy, advantage = self.policy(batch.observation), batch.extras["advantage"]
        ratio = (policy.log_prob(batch.action) - batch.extras["log_prob"]).exp()
        surrogate = torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
        entropy = batch.mean(policy.entropy())
        return {
            "loss": -batch.mean(surrogate) - entropy_weight * entropy,
            "entropy": entropy,
            "clip_fraction": batch.mean(((ratio - 1).abs() > clip).to(ratio.dtype)),
        }

    def value_loss(self, batch: Batch, clip: Tensor) -> Metrics:
        assert batch.extras is not None
        value, old, target = self.value(batch.observation), batch.extras["value"], batch.extras["return"]
        squared = (target - value).square()
        if self.settings.clip_value:
            squared = squared.maximum((target - old - (value - old).clamp(-clip, clip)).square())
        return {"loss": 0.5 * batch.mean(squared), "v": batch.mean(value)}

    def _scheduled(self, start: float, end: float | None) -> Tensor:
        if end is None:
            return self.normaliser.shift.new_full((), start)
        return start + (end - start) * self.progress
