"""A policy as it acts: one step at a time, from raw observations, carrying its own state."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from lightsac.core.batch import Observation
from lightsac.core.spec import Spec
from lightsac.nets.distribution import ActionDistribution
from lightsac.nets.heads import Policy
from lightsac.nets.memory import state_size
from lightsac.nets.normaliser import Normaliser
from lightsac.settings.net import Net


class Actor(nn.Module):
    """The state is one flat tensor, all zeros when an episode starts:
    recurrent state, previous action, a flag that frames were seen, and the earlier frames."""

    def __init__(self, spec: Spec, net: Net, normaliser: Normaliser, policy: Policy) -> None:
        super().__init__()
        self.normaliser, self.policy, self.frames = normaliser, policy, net.frames
        self.has_own_encoder = net.encoder is not None
        self.memory_size = state_size(net)
        self.sizes = [
            self.memory_size,
            spec.action_size if net.memory else 0,
            int(net.frames > 1),
            (net.frames - 1) * math.prod(spec.image_shape),
        ]
        self.state_size = sum(self.sizes)

    @contextmanager
    def acting(self) -> Iterator[None]:
        """A user's encoder may hold dropout or batch statistics, which must rest while the policy acts."""
        resting = self.has_own_encoder and self.policy.training
        if resting:
            self.policy.eval()
        try:
            yield
        finally:
            if resting:
                self.policy.train()

    def look(self, observation: Observation, state: Tensor) -> tuple[ActionDistribution, Tensor]:
        """Leading shape [run, row]. Follow it with `remember`."""
        encoder = self.policy.encoder
        observation = self.normaliser(observation)
        if not self.state_size:
            return self.policy.given(encoder.embed(observation), observation.legal), state
        memory, previous_action, started, earlier = state.split(self.sizes, -1)
        if observation.image is not None and self.frames > 1:
            frame = observation.image.flatten(2).to(state.dtype)
            stack = torch.cat([earlier.where(started > 0, frame.repeat(1, 1, self.frames - 1)), frame], -1)
            observation = observation._replace(image=stack.unflatten(-1, (-1, *observation.image.shape[-2:])))
            started, earlier = torch.ones_like(started), stack[..., frame.shape[-1] :]
        features = encoder.embed(observation)
        if encoder.memory is not None:
            features, memory = encoder.memory.step(features, previous_action, memory)
        state = torch.cat([memory, previous_action, started, earlier], -1)
        return self.policy.given(features, observation.legal), state

    def remember(self, state: Tensor, action: Tensor) -> Tensor:
        if not self.memory_size:
            return state
        memory, _, started, earlier = state.split(self.sizes, -1)
        return torch.cat([memory, action, started, earlier], -1)
