"""A policy as it acts: one step at a time, from raw observations, carrying its own state."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lightsac.core.batch import Carry, Observation
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.nets.memory import state_size
from lightsac.nets.normaliser import Normaliser
from lightsac.policy import protocol
from lightsac.policy.rate import largest_moves
from lightsac.settings.net import Net

WILD = 10  # times the width of a range: what lies further outside it is a fault code such as -9999


class State(NamedTuple):
    """The parts of an actor's flat state, in their stored order. A part that a policy has no use for is empty."""

    memory: Tensor  # of a recurrent network
    previous_action: Tensor  # as that network reads it
    started: Tensor  # 1 once frames were seen
    earlier_frames: Tensor
    own: Tensor  # what a `StatefulPolicy` keeps
    in_force: Tensor  # the last action that was applied
    known: Tensor  # 1 for each entry of it that is known

    def flat(self) -> Tensor:
        return torch.cat(self, -1)


class Actor(nn.Module):
    """It calls the policy's own code, so what acts is what was trained. Tensors have the leading axes [run, row].

    The state is one flat tensor, all zeros when an episode starts.
    """

    largest_moves: Tensor | None
    plausible: Tensor | None

    def __init__(self, spec: Spec, net: Net, normaliser: Normaliser, policy: nn.Module) -> None:
        super().__init__()
        self.spec, self.normaliser, self.frames = spec, normaliser, net.frames
        self.policy: Any = policy
        self.always_samples = bool(getattr(policy, "always_samples", False))
        self.noise_size: int = getattr(policy, "noise_size", spec.action_size)
        self.memory_size = state_size(net)
        self.own_size = protocol.own_state_size(policy)
        self.register_buffer("largest_moves", largest_moves(spec), persistent=False)
        self.register_buffer("plausible", _plausible_range(spec) if self.own_size else None, persistent=False)
        self.tracks_action = self.own_size > 0 or self.largest_moves is not None
        self.takes_applied = self.tracks_action or self.memory_size > 0
        tracked = spec.action_size if self.tracks_action else 0
        self.sizes = [
            self.memory_size,
            spec.action_size if net.memory else 0,
            int(net.frames > 1),
            (net.frames - 1) * math.prod(spec.image_shape),
            self.own_size,
            tracked,
            tracked,
        ]
        self.state_size = sum(self.sizes)
        # Dropout and batch statistics must rest while the policy acts. Those of lightsac's have buffers.
        stock = ("lightsac.", "torch.nn.modules.container", "torch.nn.modules.linear", "torch.nn.modules.conv")
        self.may_have_modes = [m for m in policy.modules() if m._buffers or not type(m).__module__.startswith(stock)]
        self._try_it()

    def forward(self, observation: Observation, state: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        """The action, and a state that `remember` completes."""
        prepared = self.normaliser(observation)
        if not self.state_size:
            return self.choose(prepared, noise), state
        prepared, parts = self._recall(prepared, self.parts(state))
        action, own = self._decide(prepared, parts.own, noise)
        if isinstance(prepared.history, Carry):
            parts = parts._replace(memory=prepared.history.next_memory)
        if self.plausible is not None:  # a fault code would stay in a running mean long after the sensor is back
            low, high = self.plausible.to(own.device)
            own = own.where(((observation.vector >= low) & (observation.vector <= high)).all(-1, keepdim=True), 0)
        return self.limit(action, state), parts._replace(own=own).flat()

    def draw_noise(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        """What `forward` takes for a draw from the policy: normal for amounts, and then Gumbel for choices."""
        choices = sum(self.spec.branches)
        normal = rng.standard_normal((rows, self.noise_size - choices), np.float32)
        if not choices:
            return normal
        return np.concatenate([normal, rng.gumbel(size=(rows, choices))], 1, dtype=np.float32)

    def limit(self, action: Tensor, state: Tensor) -> Tensor:
        """Within `data.action_rate` of the action in force, where that is known. The bounds come after this."""
        if self.largest_moves is None:
            return action
        parts, moves = self.parts(state), self.largest_moves.to(state.device)
        limited = action.maximum(parts.in_force - moves).minimum(parts.in_force + moves).clamp(-1, 1)
        return limited.where(parts.known > 0, action)

    def choose(self, prepared: Observation, noise: Tensor | None) -> Tensor:
        """A policy with a state of its own acts as at the start of an episode."""
        return self._decide(prepared, prepared.vector.new_zeros(*prepared.vector.shape[:2], self.own_size), noise)[0]

    def remember(self, state: Tensor, action: Tensor) -> Tensor:
        """Notes the action that is sent to the task."""
        if not self.state_size:
            return state
        parts = self.parts(state)
        if self.memory_size:
            parts = parts._replace(previous_action=action)
        if self.tracks_action:
            parts = parts._replace(in_force=action.clamp(-1, 1), known=torch.ones_like(action))
        return parts.flat()

    def correct(self, state: Tensor, applied: Tensor) -> Tensor:
        """Notes the action that was really applied last. For NaN or a fault code, the noted one stands."""
        parts, given = self.parts(state), applied.abs() <= 1 + WILD
        if self.memory_size:
            parts = parts._replace(previous_action=applied.clamp(-1, 1).where(given, parts.previous_action))
        if self.tracks_action:
            parts = parts._replace(in_force=applied.where(given, parts.in_force), known=parts.known.where(~given, 1))
        return parts.flat()

    def parts(self, state: Tensor) -> State:
        return State(*state.split(self.sizes, -1))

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

    def _recall(self, observation: Observation, parts: State) -> tuple[Observation, State]:
        """Joins the past to an observation, and the last action to the policy's own state."""
        if observation.image is not None and self.frames > 1:
            frame = observation.image.flatten(2).to(parts.started.dtype)
            earlier = parts.earlier_frames.where(parts.started > 0, frame.repeat(1, 1, self.frames - 1))
            stack = torch.cat([earlier, frame], -1)
            observation = observation._replace(image=stack.unflatten(-1, (-1, *observation.image.shape[-2:])))
            parts = parts._replace(started=torch.ones_like(parts.started), earlier_frames=stack[..., frame.shape[-1] :])
        if self.memory_size:
            observation = observation._replace(history=Carry(parts.memory, parts.previous_action))
        if self.own_size and hasattr(self.policy, "remember"):
            is_known = parts.known.amin(-1, keepdim=True) > 0
            parts = parts._replace(own=self.policy.remember(parts.own, parts.in_force).where(is_known, parts.own))
        return observation, parts

    def _decide(self, prepared: Observation, own: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        if noise is None and self.always_samples:  # during random first steps, only the state is wanted
            noise = own.new_zeros(*own.shape[:2], self.noise_size)
        if self.own_size:
            return protocol.step(self.policy, self.spec, prepared, own, noise)
        output = self.policy(prepared.vector if self.takes_vector else prepared)
        return protocol.choose(output, self.spec, prepared.legal, noise), own

    def example(self, count: int) -> Observation:
        """Random observations as the policy gets them. They come from a generator of their own."""
        spec, like = self.spec, self.normaliser.shift
        rows, generator = (len(like), count), torch.Generator().manual_seed(0)
        vector = torch.randn(*rows, spec.vector_size, generator=generator).to(like)
        image = torch.randint(256, (*rows, *spec.image_shape), generator=generator, dtype=torch.uint8)
        legal = like.new_ones(*rows, sum(spec.branches), dtype=torch.bool) if spec.masked else None
        example = Observation(vector, image.to(like.device) if spec.images else None, legal)
        return self._recall(example, self.parts(like.new_zeros(*rows, self.state_size)))[0]

    def _try_it(self) -> None:
        """So that a policy that does not meet the protocol is refused before it is trained."""
        example = self.example(2)
        shape = [*example.vector.shape[:2], self.spec.action_size]
        with self.acting(), torch.random.fork_rng(devices=[]):
            self.takes_vector = not self.own_size and protocol.takes_vector(self.policy, example)
            action = self.choose(example, example.vector.new_zeros(*shape[:2], self.noise_size))
        if list(action.shape) != shape:
            raise UserError(f"{protocol.PROTOCOL}, shaped {shape} here, not {list(action.shape)}.")


def _plausible_range(spec: Spec) -> Tensor | None:
    """[low or high, feature]. A column that never moved has no width to judge by."""
    if not spec.logged_range or not spec.vector_size:
        return None
    low, high = torch.tensor(spec.logged_range, dtype=torch.float32)
    reach = torch.where(high > low, WILD * (high - low), math.inf)
    return torch.stack([low - reach, high + reach])
