"""FlashSAC: SAC with categorical critics, batch-normalised residual networks on the unit sphere, and scaled rewards."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.algos.support import EVERYTHING
from lightsac.core import randomness
from lightsac.core.batch import Batch, Metrics, Steps
from lightsac.core.learner import Sampling
from lightsac.nets.batch_norm import in_mode, joint_observation, joint_pass
from lightsac.nets.categorical import CategoricalCritic
from lightsac.nets.heads import Policy, target_of
from lightsac.nets.reward_scaler import RewardScaler
from lightsac.nets.temperature import Temperature
from lightsac.nets.trunks import project_weights
from lightsac.settings.algo import EntropySettings
from lightsac.settings.net import Init, Net
from lightsac.settings.options import Count, Fraction, Layers, Number, Positive, Target


class FlashSACNet(Net):
    policy_hidden: Layers | None = (128, 128)
    init: Init = "orthogonal"
    log_std: Literal["clamp", "tanh", "affine"] = "tanh"
    log_std_range: tuple[Number, Number] = (-10, 2)
    trunk: Target | None = Field(default={"_target_": "lightsac.nets.trunks.FlashBlocks"})


class FlashSACSettings(EntropySettings):
    net: FlashSACNet = FlashSACNet()
    batch_size: Count = 512
    lr_decay: Literal["none", "linear", "cosine"] = "cosine"
    final_lr_scale: Fraction = 0.5
    lr_decay_updates: Count | None = 1_000_000
    tau: Annotated[Fraction, Field(gt=0)] = 0.01
    alpha: Positive = 0.01
    alpha_loss: Literal["log", "linear"] = "linear"
    target_entropy_scale: Number = 0.478  # the entropy of a Gaussian whose SD is 0.15
    policy_interval: Count = 2
    """The critic updates for each policy update."""
    atoms: Annotated[Count, Field(ge=2)] = 101
    """The evenly spaced returns over which each critic learns a distribution."""
    value_limit: Positive = 5.0
    """The atoms span plus and minus this, and rewards are scaled so that no return seen so far lies outside."""
    max_noise_duration: Count = 16
    """Exploration noise is held for k steps, up to this many, with a probability in proportion to 1 / k²."""

    @model_validator(mode="after")
    def _it_scales_rewards_itself(self) -> "FlashSACSettings":
        names = ("reward_scale", "reward_shift", "return_range", "rewards")
        self.refuse(*names, because="in FlashSAC, which scales rewards itself")
        return self


class FlashSAC(Algorithm):
    """FlashSAC (Kim et al. 2026, "Fast and stable off-policy RL for high-dimensional robot control")."""

    Settings = FlashSACSettings
    # Its own episodes set the scale of rewards, so logged or relabelled returns could lie beyond the atoms.
    supports = EVERYTHING - {"offline", "mix", "hindsight", "discrete", "memory", "rewards"}

    def build(self) -> None:
        settings, limit = self.settings, self.settings.value_limit
        self.policy = Policy(self.spec, settings.net)
        self.critic = CategoricalCritic(self.spec, settings.net, settings.critics, settings.atoms, -limit, limit)
        project_weights(self)
        self.critic_target = target_of(self.critic)
        self.temperature = Temperature(self.spec, settings)
        self.reward_scaler = RewardScaler(limit)

    @property
    def sampling(self) -> Sampling:
        return replace(super().sampling, observes=True)

    def observe(self, steps: Steps) -> None:
        super().observe(steps)
        self.reward_scaler.observe(steps)

    def noise_duration(self, rng: np.random.Generator) -> int:
        return randomness.duration(rng, self.settings.max_noise_duration)

    def in_reward_units(self, q: Tensor) -> Tensor:
        return super().in_reward_units(q * self.reward_scaler.divisor()[..., 0])

    def update(self, batch: Batch) -> Metrics:
        metrics = {"reward_divisor": self.reward_scaler.divisor().flatten()}
        if self.every(self.settings.policy_interval, first=True):
            metrics |= self.descend(self.policy, self.policy_loss, batch)
            project_weights(self.policy)
            metrics |= self.descend(self.temperature, self.temperature.loss, batch, metrics["policy/log_prob"])
        metrics |= self.descend(self.critic, self.critic_loss, batch)
        project_weights(self.critic)
        self.track(self.critic_target, self.critic, buffers="leave")
        return metrics

    def policy_loss(self, batch: Batch) -> Metrics:
        with in_mode(self.critic, training=False):
            action, log_prob = (x.chunk(2, 1)[0] for x in self.policy(joint_observation(batch)).rsample())
            q = self.critic(batch.observation, action).amin(0)
        return losses.improvement(batch, q + self.temperature.bonus(log_prob), log_prob)

    @torch.no_grad()
    def backup(self, batch: Batch) -> Tensor:
        return self.critic.mean(self.target_distribution(batch)[1])

    @torch.no_grad()
    def target_distribution(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """With the next action that it rests on."""
        with in_mode(self.policy, training=False):
            action, log_prob = self.policy(batch.next_observation).rsample()
        probs = self.critic.lowest(joint_pass(self.critic_target.log_probs, batch, action)[1].exp())
        shift = self.reward_scaler(batch.reward) + batch.discount * self.temperature.bonus(log_prob)
        return action, self.critic.project(probs, shift, batch.discount)

    def critic_loss(self, batch: Batch) -> Metrics:
        action, target = self.target_distribution(batch)
        log_probs, _ = joint_pass(self.critic.log_probs, batch, action)
        q, cross_entropy = self.critic.mean(log_probs.exp()), -(target * log_probs).sum(-1)
        return losses.distributional(batch, cross_entropy, q, self.critic.mean(target))
