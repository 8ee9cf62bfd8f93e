"""Keeps a policy that another algorithm has trained near its first self, while new critics learn what it is worth."""

import copy

import torch
from torch import Tensor, nn

from lightsac.core import randomness
from lightsac.core.batch import Batch, Metrics, each
from lightsac.core.spec import Spec
from lightsac.nets.batch_norm import in_mode
from lightsac.nets.layers import by_run
from lightsac.policy import protocol

EVERY_NTH_ROW = 4  # of a batch, on which the two policies are compared


class Tether(nn.Module):
    """After a share x of `updates`, its length is x². That limits the root mean square of the change in the policy's
    actions, so it needs no weight in units of reward, and serves any loss."""

    pulls: Tensor

    def __init__(self, spec: Spec, policy: nn.Module, updates: int) -> None:
        super().__init__()
        self.spec, self.updates = spec, updates
        self.anchor = copy.deepcopy(policy).requires_grad_(False)
        self.register_buffer("pulls", torch.zeros(1, dtype=torch.long))

    @torch.no_grad()
    def pull(self, policy: nn.Module, batch: Batch) -> Metrics:
        """After an update, moves the weights back towards the first ones, until the actions are within reach."""
        distance = self._distance(policy, each(lambda x: x[:, ::EVERY_NTH_ROW], batch))
        self.pulls += 1
        excess = (1 - (self.pulls / self.updates).square() / distance).clamp(min=0)
        first = self.anchor.state_dict()
        for name, weight in policy.state_dict().items():
            if weight.is_floating_point():
                own = by_run(weight, len(excess))
                pulled = own.lerp(by_run(first[name], len(excess)), excess[:, None].to(own.dtype))
                weight.copy_(pulled.view_as(weight))
        return {"tether/distance": distance}

    def _distance(self, policy: nn.Module, batch: Batch) -> Tensor:
        """[run]. Both policies get the same noise, so a wider spread counts too."""
        observation, noise = batch.observation, randomness.normal(batch.action.shape, batch.action)
        with in_mode(policy, training=False), in_mode(self.anchor, training=False):
            now, first = (
                protocol.choose(x(observation), self.spec, observation.legal, noise) for x in (policy, self.anchor)
            )
        return batch.global_mean((now - first).square()).sqrt()
