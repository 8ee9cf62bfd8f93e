"""Action chunks (arXiv:2507.07969): a policy plans several actions at once, and plays them without looking again."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from lightsac.core.batch import Observation
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec


def spec_of_chunks(spec: Spec, chunk: int) -> Spec:
    """For networks that take `chunk` actions for one."""
    if chunk > 1 and spec.branches:
        raise UserError("algo.chunk needs continuous actions, and this task has discrete ones. Leave it out.")
    return replace(spec, actions=spec.actions * chunk)


def in_chunks(planner: nn.Module, spec: Spec, chunk: int) -> nn.Module:
    return planner if chunk == 1 else ChunkPolicy(planner, spec.action_size, chunk)


class ChunkPolicy(nn.Module):
    """A `StatefulPolicy` whose state is a queue: the actions that wait, each followed by a 1."""

    def __init__(self, planner: nn.Module, action_size: int, chunk: int) -> None:
        super().__init__()
        self.planner, self.action_size, self.chunk = planner, action_size, chunk
        self.state_size = (chunk - 1) * (action_size + 1)
        self.noise_size = getattr(planner, "noise_size", chunk * action_size)
        self.always_samples = getattr(planner, "always_samples", False)

    def forward(self, observation: Observation) -> Any:
        """The whole chunk, as training needs it."""
        return self.planner(observation)

    def step(self, observation: Observation, state: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        size = self.action_size
        queue = torch.cat([state, torch.zeros_like(state[..., : size + 1])], -1)
        is_waiting = queue[..., size : size + 1] > 0
        if torch.compiler.is_compiling() or not is_waiting.all():  # an exported graph cannot skip the planner
            plan = self.planner(observation).choose(noise).unflatten(-1, (self.chunk, size))
            queue = queue.where(is_waiting, torch.cat([plan, torch.ones_like(plan[..., :1])], -1).flatten(-2))
        return queue[..., :size], queue[..., size + 1 :]
