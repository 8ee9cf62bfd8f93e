"""Networks that turn noise into actions, and so can follow a log with several modes (arXiv:2502.02538)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightsac.core import randomness
from lightsac.core.batch import Batch, Metrics, Observation
from lightsac.core.spec import Spec
from lightsac.nets.encoders import Encoder
from lightsac.nets.ensemble import body
from lightsac.nets.heads import Critic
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
        self.size = spec.continuous

    def forward(self, observation: Observation, point: Tensor, time: Tensor) -> Tensor:
        return self.given(self.encoder(observation), point, time)

    def integrate(self, observation: Observation, noise: Tensor, steps: int) -> Tensor:
        """`noise` may hold several draws for each state, on an axis before the last."""
        features, point = _for_each(self.encoder(observation), noise), noise
        for step in range(steps):
            point = point + self.given(features, point, torch.full_like(point[..., :1], step / steps)) / steps
        return point.clamp(-1, 1)

    def loss(self, batch: Batch) -> Metrics:
        """Flow matching (arXiv:2210.02747) on straight paths."""
        start = randomness.normal(batch.action.shape, batch.action)
        time = randomness.uniform((*start.shape[:-1], 1), start)
        velocity = self(batch.observation, start.lerp(batch.action, time), time)
        return {"loss": batch.mean(where_taken(batch, (velocity - (batch.action - start)).square()))}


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


class FlowPolicy(nn.Module):
    """Acts with a draw from the flow, or with the one of several `candidates` that a critic values most."""

    always_samples = True

    def __init__(self, flow: Flow, steps: int, critic: Critic | None = None, candidates: int = 1) -> None:
        super().__init__()
        self.flow, self.critic, self.steps, self.candidates = flow, critic, steps, candidates
        self.noise_size = candidates * flow.size

    def forward(self, observation: Observation) -> NoiseToAction:
        return NoiseToAction(partial(self._action, observation))

    def _action(self, observation: Observation, noise: Tensor) -> Tensor:
        if self.critic is None:
            return self.flow.integrate(observation, noise, self.steps)
        actions = self.flow.integrate(observation, noise.unflatten(-1, (self.candidates, -1)), self.steps)
        q = self.critic.given(_for_each(self.critic.encoder(observation), actions), actions).mean(0)
        best = q.argmax(-2, keepdim=True).expand_as(actions[..., :1, :])
        return actions.gather(-2, best).squeeze(-2)


def where_taken(batch: Batch, error: Tensor) -> Tensor:
    """Zero for the entries of a chunk that lie beyond the end of its episode."""
    return error * batch.extras["taken"] if batch.extras and "taken" in batch.extras else error


def _for_each(features: Tensor, actions: Tensor) -> Tensor:
    return features if features.dim() == actions.dim() else features.unsqueeze(-2).expand(*actions.shape[:-1], -1)
