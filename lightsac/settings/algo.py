"""The `algo.` keys that several algorithms share. Each algorithm adds its own in its file."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from lightsac.settings.net import Init, Net
from lightsac.settings.options import Count, Fraction, NonNegative, Number, Options, Positive, Target, Whole
from lightsac.settings.rewards import Rewards


class AlgorithmSettings(Options):
    """What every algorithm has."""

    net: Net = Net()
    rewards: Rewards = Rewards()
    gamma: Fraction = 0.99
    """The discount."""
    batch_size: Count = 256
    """The steps that carry loss in one update."""
    lr: Positive = 3e-4
    """The learning rate of every network that has none of its own."""
    lr_decay: Literal["none", "linear", "cosine"] = "none"
    """How every learning rate falls over the run."""
    final_lr_scale: Fraction = 0.0
    """The share of each learning rate that is left at the end of the decay."""
    lr_decay_updates: Count | None = None
    """The length of the decay in updates, if that is not the length of the run."""
    max_grad_norm: Positive | None = None
    """Clips the norm of each network's gradient."""
    optimizer: Target = Field(default={"_target_": "torch.optim.Adam"})
    """Any PyTorch optimiser by `_target_`, with its arguments beside it."""
    normalize_observations: bool = False
    """Standardises observations by their running mean and SD. Offline they are measured once."""
    observation_clip: Positive | Literal["range"] | None = "range"
    """Clips standardised observations to plus or minus this. `range` clips at 5, or beyond all that training saw."""

    @model_validator(mode="after")
    def _a_decay_is_on(self) -> "AlgorithmSettings":
        if self.lr_decay == "none":
            self.refuse("final_lr_scale", "lr_decay_updates", because="without lr_decay")
        return self

    @property
    def reward_factor(self) -> float:
        return 1.0

    @property
    def has_auto_scale(self) -> bool:
        return getattr(self, "reward_scale", None) == "auto"


class ValueSettings(AlgorithmSettings):
    policy_lr: Positive | None = None
    """Another learning rate for the policy."""
    critic_lr: Positive | None = None
    """Another learning rate for the Q and V networks."""
    reward_scale: Positive | Literal["auto"] = 1.0
    """Rewards are multiplied by this for learning. Scores are not. `auto` lifts small ones, so the largest is 1."""
    reward_shift: Number = 0.0
    """This is added to rewards after scaling."""

    @property
    def reward_factor(self) -> float:
        return 1.0 if self.reward_scale == "auto" else self.reward_scale


class OffPolicySettings(ValueSettings):
    """What an algorithm with critics and a replay buffer has."""

    critics: Count = 2
    """The size of the Q ensemble."""
    tau: Annotated[Fraction, Field(gt=0)] = 0.005
    """The rate at which target networks follow (Polyak averaging)."""
    target_interval: Count = 1
    """The updates between two such averagings."""
    n_step: Count = 1
    """The rewards that a TD target sums before it bootstraps."""
    steps_per_update: Positive = 1.0
    """Environment steps per update. 0.25 is four updates a step."""
    return_range: Positive | None = None
    """Scales rewards for learning, so that the log's best and worst returns lie this far apart."""
    tether: Whole = 0
    """The steps over which the policy of `init_from` is let go. After a share x of them, its actions in [-1, 1] differ
    from the first ones by at most x², as a root mean square. It is 10,000 after a change of algorithm."""


class TD3Settings(OffPolicySettings):
    """What an algorithm with a deterministic policy and a smoothed TD target has."""

    policy_interval: Count = 2
    """The critic updates for each policy update."""
    target_noise: NonNegative = 0.2
    """The SD of the noise on the TD target's action."""
    target_noise_clip: NonNegative = 0.5
    """That noise is clipped to plus or minus this."""


class EntropySettings(OffPolicySettings):
    """What an algorithm with an entropy temperature α has."""

    alpha: Positive = 1.0
    """The entropy temperature at the start."""
    learn_alpha: bool = True
    """Whether the temperature is tuned towards a target entropy."""
    alpha_lr: Positive | None = None
    """Another learning rate for the temperature."""
    alpha_optimizer: Target | None = None
    """Another optimiser for the temperature."""
    alpha_loss: Literal["log", "linear"] = "log"
    """Whether the temperature's loss is proportional to log α, or to α."""
    target_entropy_scale: Number = 1.0
    """The target entropy is minus this for each continuous dimension."""
    discrete_entropy_scale: Fraction = 0.2
    """A discrete branch's target entropy is this share of its largest."""

    @model_validator(mode="after")
    def _a_fixed_temperature_has_no_target(self) -> "EntropySettings":
        if not self.learn_alpha:
            names = ("alpha_lr", "alpha_optimizer", "alpha_loss", "target_entropy_scale", "discrete_entropy_scale")
            self.refuse(*names, because="with learn_alpha=false")
        return self


class GlorotNet(Net):
    init: Init = "glorot"


class MaxMinSettings(OffPolicySettings):
    net: GlorotNet = GlorotNet()
    reward_scale: Positive = 5.0
    alpha_pi: Positive | None = None
    """Rewards are multiplied by 1 / alpha_pi, in place of `reward_scale` (α_π in arXiv:2106.10517)."""
    alpha_q: NonNegative = 1.0
    """The weight of the pull towards states of low entropy (α_Q). 0 turns it off."""

    @model_validator(mode="after")
    def _one_reward_factor(self) -> "MaxMinSettings":
        if self.alpha_pi is not None:
            self.refuse("reward_scale", because="unless alpha_pi=null")
        return self

    @property
    def reward_factor(self) -> float:
        return self.reward_scale if self.alpha_pi is None else 1 / self.alpha_pi
