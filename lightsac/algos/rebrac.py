"""ReBRAC (arXiv:2305.09836): TD3+BC with deeper networks, and a cloning penalty in the TD target too."""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from lightsac.algos.td3 import TD3
from lightsac.core.batch import Batch, Metrics
from lightsac.core.learner import Sampling
from lightsac.settings.algo import TD3Settings
from lightsac.settings.net import Init, Net
from lightsac.settings.options import Count, Layers, NonNegative, Positive


class ReBRACNet(Net):
    hidden: Layers = (256, 256, 256)
    init: Init = "edac"
    critic_layer_norm: bool | Literal["after"] = "after"


class ReBRACSettings(TD3Settings):
    net: ReBRACNet = ReBRACNet()
    batch_size: Count = 1024
    lr: Positive = 1e-3
    policy_bc_weight: NonNegative = 0.01
    """The weight of the policy's squared distance from the logged action, against Q over its own size (β₁)."""
    critic_bc_weight: NonNegative = 0.01
    """The weight of the TD target's penalty on the distance from the logged next action (β₂)."""


class ReBRAC(TD3):
    """Revisited behaviour-regularised actor-critic (Tarasov et al. 2023, arXiv:2305.09836)."""

    Settings = ReBRACSettings
    supports = frozenset({"offline", "encoder", "n_step", "seeds", "ddp"})
    needs_data = True
    policy_steps_first = True

    @property
    def sampling(self) -> Sampling:
        return replace(super().sampling, extras=("next_action",))

    @torch.no_grad()
    def backup(self, batch: Batch) -> Tensor:
        assert batch.extras is not None
        action = self.next_action(batch)
        # The last step of an episode that was cut off has no next action to stay near.
        distance = (action - batch.extras["next_action"]).square().sum(-1) * batch.extras["has_next_action"]
        q = self.critic_target(batch.next_observation, action).amin(0)
        return batch.reward + batch.discount * (q - self.settings.critic_bc_weight * distance[..., None])

    def policy_loss(self, batch: Batch) -> Metrics:
        action = self.policy(batch.observation).mean
        q = self.critic(batch.observation, action).amin(0)
        cloning = batch.mean((action - batch.action).square())
        distance, size = self.spec.continuous * cloning, batch.global_mean(q.abs()).clamp(min=1e-8)
        return {"loss": self.settings.policy_bc_weight * distance - batch.mean(q) / size, "cloning_error": cloning}
