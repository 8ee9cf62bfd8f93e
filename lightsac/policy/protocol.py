"""What any module must do to be a policy, and how its output becomes an action."""

from typing import Any, Protocol

import torch
from torch import Tensor, distributions, nn

from lightsac.core.batch import Observation
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.nets.distribution import LOG_EXPLORATION_STD, ActionDistribution

PROTOCOL = (
    "self.policy is called with an observation (or with its .vector, shaped [run, row, feature]). It must return "
    "actions in [-1, 1], a torch.distributions.Distribution of them, or a lightsac.ActionDistribution"
)


class StatefulPolicy(Protocol):
    """A policy that keeps `state_size` numbers between steps. They are all zeros when an episode starts.

    It may also have `remember(state, action) -> state`. That is called before each `step` with the action that was
    really applied in the step before, in [-1, 1]: before the first one only if the caller gave the action in force.

    One whose state depends on what it draws has a `noise_size`. Its `step` then gets that many standard normal numbers
    for each row as a third argument, or None for the greedy action, and returns the very action.
    """

    state_size: int

    def step(self, observation: Observation, state: Tensor) -> tuple[Any, Tensor]:
        """What `forward` would return, and the next state [run, row, state_size]."""


def own_state_size(policy: nn.Module) -> int:
    return int(getattr(policy, "state_size", 0)) if hasattr(policy, "step") else 0


def step(
    policy: Any, spec: Spec, observation: Observation, state: Tensor, noise: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The action of a `StatefulPolicy`, and its next state."""
    draws = hasattr(policy, "noise_size")
    found = policy.step(observation, state, noise) if draws else policy.step(observation, state)
    if not (isinstance(found, tuple) and len(found) == 2 and getattr(found[1], "shape", None) == state.shape):
        raise UserError(
            f"{type(policy).__name__}.step(observation, state) must return the action and the next state, shaped "
            f"[run, row, {policy.state_size}]."
        )
    return choose(found[0], spec, observation.legal, None if draws else noise), found[1]


def takes_vector(policy: nn.Module, example: Observation) -> bool:
    """Whether the policy is written for a tensor, as nn.Sequential is."""
    try:
        policy(example)
    except (TypeError, AttributeError) as first:
        try:
            policy(example.vector)
        except (TypeError, AttributeError, NotImplementedError):
            raise UserError(f"{PROTOCOL}. {type(policy).__name__} fails: {first}") from first
        if example.image is not None or example.history is not None:
            raise UserError("A policy that takes a tensor sees no image and no memory. Take an observation.") from None
        return True
    except NotImplementedError as error:
        raise UserError(f"{PROTOCOL}. {type(policy).__name__} has no forward.") from error
    return False


def choose(output: Any, spec: Spec, legal: Tensor | None, noise: Tensor | None) -> Tensor:
    """The greedy action, or a draw that `noise` [..., action] determines."""
    if isinstance(output, distributions.Categorical | distributions.OneHotCategorical):
        output = output.logits.flatten(2)
    if isinstance(output, Tensor) and output.shape[-1:] == (spec.action_size,):
        mean, *logits = output.split([spec.continuous, *spec.branches], -1)
        output = ActionDistribution(mean, torch.full_like(mean, LOG_EXPLORATION_STD), logits, legal, squashed=False)
    if isinstance(output, distributions.Distribution) and not spec.branches:
        return _from_torch(output, noise)
    if not hasattr(output, "choose"):
        found = f"a tensor {list(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
        raise UserError(f"{PROTOCOL}, with {spec.action_size} values on the last axis. It returns {found}.")
    return output.choose(noise)


def _from_torch(distribution: Any, noise: Tensor | None) -> Tensor:
    if isinstance(distribution, distributions.Independent):
        return _from_torch(distribution.base_dist, noise)
    if isinstance(distribution, distributions.TransformedDistribution):
        action = _from_torch(distribution.base_dist, noise)
        for transform in distribution.transforms:
            action = transform(action)
        return action
    if noise is None:
        return distribution.mean
    if isinstance(distribution, distributions.Normal):
        return distribution.loc + distribution.scale * noise
    with torch.random.fork_rng(devices=[noise.device] if noise.is_cuda else []):
        torch.manual_seed(hash(noise.sum().item()))
        return distribution.sample()
