"""Settings that several algorithms share. Each algorithm adds its own in its file."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from lightsac.settings.net import Net
from lightsac.settings.options import Count, Fraction, NonNegative, Number, Options, Positive, Target
from lightsac.settings.rewards import Rewards


class CommonSettings(Options):
    net: Net = Net()
    rewards: Rewards = Rewards()
    gamma: Fraction = 0.99
    batch_size: Count = 256
    lr: Positive = 3e-4
    lr_decay: Literal["none", "linear"] = "none"
    max_grad_norm: Positive | None = None
    optimizer: Target = Field(default={"_target_": "torch.optim.Adam"})
    normalize_observations: bool = False

    @property
    def reward_factor(self) -> float:
        return 1.0


class ValueSettings(CommonSettings):
    policy_lr: Positive | None = None  # None: lr
    critic_lr: Positive | None = None
    reward_scale: Positive = 1.0
    reward_shift: Number = 0.0  # added after scaling

    @property
    def reward_factor(self) -> float:
        return self.reward_scale


class OffPolicySettings(ValueSettings):
    critics: Count = 2
    tau: Annotated[Fraction, Field(gt=0)] = 0.005
    target_interval: Count = 1
    n_step: Count = 1
    steps_per_update: Positive = 1.0  # 0.25 is four updates per environment step


class EntropySettings(OffPolicySettings):
    alpha: Positive = 1.0
    learn_alpha: bool = True
    alpha_lr: Positive | None = None
    target_entropy_scale: Number = 1.0  # the target is minus this per continuous dimension
    discrete_entropy_scale: Fraction = 0.2  # and this share of a branch's largest entropy

    @model_validator(mode="after")
    def _a_fixed_temperature_has_no_target(self) -> "EntropySettings":
        if not self.learn_alpha:
            self.refuse("alpha_lr", "target_entropy_scale", "discrete_entropy_scale", because="with learn_alpha=false")
        return self


class GlorotNet(Net):
    init: Literal["fan_in", "glorot"] = "glorot"


class MaxMinSettings(OffPolicySettings):
    net: GlorotNet = GlorotNet()
    reward_scale: Positive = 5.0
    alpha_pi: Positive | None = None  # rewards are multiplied by 1 / alpha_pi; None: by reward_scale
    alpha_q: NonNegative = 1.0

    @model_validator(mode="after")
    def _one_reward_factor(self) -> "MaxMinSettings":
        if self.alpha_pi is not None:
            self.refuse("reward_scale", because="unless alpha_pi=null")
        return self

    @property
    def reward_factor(self) -> float:
        return self.reward_scale if self.alpha_pi is None else 1 / self.alpha_pi
