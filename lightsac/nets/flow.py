"""Networks that turn noise into actions, and so can follow a log with several modes (arXiv:2502.02538)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightsac.core.batch import Observation
from lightsac.core.spec import Spec
from lightsac.nets.encoders import Encoder
from lightsac.nets.ensemble import body
from lightsac.settings.net import Net


class ActionField(nn.Module):
    """Maps a state and `inputs` more numbers to a vector of the action's size."""

    def __init__(self, spec: Spec, net: Net, inputs: int) -> None:
        super().__init__()
        self.encoder = Encoder(spec, net, acts=True)
        self.mlp = body(1, self.encoder.width + inputs, spec.continuous, net, True, net.policy_output_gain)

    def given(self, features: Tensor, *inputs: Tensor) -> Tensor:
        return self.mlp(torch.cat([features, *inputs], -1)).squeeze(0)


class Flow(ActionField):
    """The velocity that carries noise at time 0 to an action at time 1."""

    def __init__(self, spec: Spec, net: Net) -> None:
        super().__init__(spec, net, spec.continuous + 1)

    def forward(self, observation: Observation, point: Tensor, time: Tensor) -> Tensor:
        return self.given(self.encoder(observation), point, time)

    def integrate(self, observation: Observation, noise: Tensor, steps: int) -> Tensor:
        features, point = self.encoder(observation), noise
        for step in range(steps):
            point = point + self.given(features, point, torch.full_like(point[..., :1], step / steps)) / steps
        return point.clamp(-1, 1)


class NoiseToAction(NamedTuple):
    unclipped: Callable[[Tensor], Tensor]

    def choose(self, noise: Tensor) -> Tensor:
        return self.unclipped(noise).clamp(-1, 1)


class OneStepPolicy(ActionField):
    """It has no greedy action: the one that zero noise gives may lie between two modes."""

    always_samples = True

    def __init__(self, spec: Spec, net: Net) -> None:
        super().__init__(spec, net, spec.continuous)

    def forward(self, observation: Observation) -> NoiseToAction:
        return NoiseToAction(partial(self.given, self.encoder(observation)))
