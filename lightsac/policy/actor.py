"""A policy as it acts: one step at a time, from raw observations, carrying its own state."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from lightsac.core.batch import Carry, Observation
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.nets.memory import state_size
from lightsac.nets.normaliser import Normaliser
from lightsac.policy import protocol
from lightsac.settings.net import Net


class Actor(nn.Module):
    """It calls the policy's `forward`, so what acts is what was trained. Tensors have the leading axes [run, row].

    The state is one flat tensor, all zeros when an episode starts: the recurrent state, the previous action, a flag
    that frames were seen, and the earlier frames.
    """

    def __init__(self, spec: Spec, net: Net, normaliser: Normaliser, policy: nn.Module) -> None:
        super().__init__()
        self.spec, self.normaliser, self.policy, self.frames = spec, normaliser, policy, net.frames
        self.always_samples = bool(getattr(policy, "always_samples", False))
        self.memory_size = state_size(net)
        self.sizes = [
            self.memory_size,
            spec.action_size if net.memory else 0,
            int(net.frames > 1),
            (net.frames - 1) * math.prod(spec.image_shape),
        ]
        self.state_size = sum(self.sizes)
        # Dropout and batch statistics must rest while the policy acts. Those of lightsac's have buffers.
        stock = ("lightsac.", "torch.nn.modules.container", "torch.nn.modules.linear", "torch.nn.modules.conv")
        self.may_have_modes = [m for m in policy.modules() if m._buffers or not type(m).__module__.startswith(stock)]
        self._try_it()

    def forward(self, observation: Observation, state: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        """The action, and a state that `remember` completes."""
        observation = self.normaliser(observation)
        if not self.state_size:
            return self.choose(observation, noise), state
        observation, carry, started, earlier = self._recall(observation, state)
        action = self.choose(observation, noise)
        return action, torch.cat([carry.next_memory, carry.previous_action, started, earlier], -1)

    def choose(self, prepared: Observation, noise: Tensor | None) -> Tensor:
        output = self.policy(prepared.vector if self.takes_vector else prepared)
        return protocol.choose(output, self.spec, prepared.legal, noise)

    def remember(self, state: Tensor, action: Tensor) -> Tensor:
        if not self.memory_size:
            return state
        memory, _, started, earlier = state.split(self.sizes, -1)
        return torch.cat([memory, action, started, earlier], -1)

    @contextmanager
    def acting(self) -> Iterator[None]:
        training = [module for module in self.may_have_modes if module.training]
        for module in training:
            module.training = False
        try:
            with torch.no_grad():
                yield
        finally:
            for module in training:
                module.training = True

    def _recall(self, observation: Observation, state: Tensor) -> tuple[Observation, Carry, Tensor, Tensor]:
        memory, previous_action, started, earlier = state.split(self.sizes, -1)
        if observation.image is not None and self.frames > 1:
            frame = observation.image.flatten(2).to(state.dtype)
            stack = torch.cat([earlier.where(started > 0, frame.repeat(1, 1, self.frames - 1)), frame], -1)
            observation = observation._replace(image=stack.unflatten(-1, (-1, *observation.image.shape[-2:])))
            started, earlier = torch.ones_like(started), stack[..., frame.shape[-1] :]
        carry = Carry(memory, previous_action)
        return observation._replace(history=carry if self.memory_size else None), carry, started, earlier

    def example(self, count: int) -> Observation:
        """Random observations as the policy gets them. They come from a generator of their own."""
        spec, like = self.spec, self.normaliser.shift
        rows, generator = (len(like), count), torch.Generator().manual_seed(0)
        vector = torch.randn(*rows, spec.vector_size, generator=generator).to(like)
        image = torch.randint(256, (*rows, *spec.image_shape), generator=generator, dtype=torch.uint8)
        legal = like.new_ones(*rows, sum(spec.branches), dtype=torch.bool) if spec.masked else None
        example = Observation(vector, image.to(like.device) if spec.images else None, legal)
        return self._recall(example, like.new_zeros(*rows, self.state_size))[0]

    def _try_it(self) -> None:
        """So that a policy that does not meet the protocol is refused before it is trained."""
        example = self.example(2)
        shape = [*example.vector.shape[:2], self.spec.action_size]
        with self.acting(), torch.random.fork_rng(devices=[]):
            self.takes_vector = protocol.takes_vector(self.policy, example)
            action = self.choose(example, example.vector.new_zeros(shape))
        if list(action.shape) != shape:
            raise UserError(f"{protocol.PROTOCOL}, shaped {shape} here, not {list(action.shape)}.")
