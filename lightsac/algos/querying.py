"""Asking a model that is still in memory for actions and Q values, in the task's own terms."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from lightsac.core import randomness
from lightsac.core.batch import each
from lightsac.core.codec import leaf_of, nest
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.nets.batch_norm import in_mode
from lightsac.nets.layers import one_run
from lightsac.policy.names import Signal, parts_of, signals
from lightsac.policy.trained import TrainedPolicy

if TYPE_CHECKING:
    from lightsac.algos.base import Algorithm


class LivePolicies:
    """Each seed's policy as `load_policy` gives it. It follows the model's weights, and keeps its episode's memory."""

    def __init__(self) -> None:
        self.kept: dict[int, tuple[torch.nn.Module, TrainedPolicy]] = {}

    def of(self, model: "Algorithm", run: int) -> TrainedPolicy:
        if run not in self.kept or self.kept[run][0] is not model.policy:
            self.kept[run] = model.policy, TrainedPolicy(model.actor_of(run))
        policy = self.kept[run][1]
        for copy, source in [(policy.actor.policy, model.policy), (policy.actor.normaliser, model.normaliser)]:
            copy.load_state_dict({name: one_run(x, run, model.runs) for name, x in source.state_dict().items()})
        return policy


@torch.no_grad()
def q_of(model: "Algorithm", observation: Any, action: Any, run: int, as_learned: bool) -> Any:
    policy = TrainedPolicy(model.actor_of(run))
    if model.settings.net.memory or model.settings.net.frames > 1:
        raise UserError("With net.memory or net.frames, Q depends on the episode so far, so one step has no Q.")
    leaves, legal, _ = policy._split(observation, None)
    single = policy._is_single(leaves)
    leaves = [leaf[None] if single else leaf for leaf in leaves]
    actions = _encoded_actions(policy, action, len(leaves[0]))
    like = model.normaliser.shift

    def for_every_run(x: Tensor) -> Tensor:
        x = x.to(like) if x.is_floating_point() else x.to(like.device)
        return x.expand(model.runs, len(actions), *x.shape[1:])

    legal = None if legal is None else np.atleast_2d(legal)
    inputs = each(for_every_run, policy.codec.encode(leaves, legal))
    with in_mode(model, training=False), randomness.isolated(0):
        q = model.q_value(model.normaliser(inputs), for_every_run(actions))
        q = q if as_learned else model.in_reward_units(q)
    values = q[run].float().cpu().numpy()
    return float(values[0]) if single and len(values) == 1 else values


def _encoded_actions(policy: TrainedPolicy, action: Any, observations: int) -> Tensor:
    """[row, action], where a whole chunk is one action. One action may meet many observations, and many actions one."""
    spec, chunk = policy.spec, getattr(policy.actor.policy, "chunk", 1)
    if spec.names and _is_by_name(spec, action):
        action = _from_names(spec, action)
    leaves = []
    for part in spec.actions:
        leaf = torch.as_tensor(leaf_of(action, part, "action")).detach().cpu().numpy()
        shape = part.shape if chunk == 1 else (chunk, *part.shape)
        fits = shape in (leaf.shape, leaf.shape[1:]) or (shape == (1,) and leaf.ndim == 0)
        if not fits or not np.isfinite(leaf).all():
            raise UserError(f"The {part.name('action')} must be finite, of shape {shape} or a batch of those.")
        leaves.append(leaf.reshape(-1, *part.shape))
    counts = {len(leaf) // chunk for leaf in leaves}
    if len(counts) > 1 or len({*counts, observations} - {1}) > 1:
        raise UserError(f"There are {observations} observations and {max(counts)} actions. Give as many, or one.")
    encoded = policy.codec.encode_actions(nest(spec.actions, leaves))
    amounts, choices = encoded.split([spec.continuous, sum(spec.branches)], -1)
    if (amounts.abs() > 1 + 1e-4).any() or (choices.sum(-1) != len(spec.branches)).any():
        raise UserError(f"An action lies outside {', '.join(map(str, spec.actions))}, where no Q was learned.")
    encoded = encoded.reshape(-1, chunk * spec.action_size)
    return encoded.expand(max(observations, len(encoded)), -1)


def _is_by_name(spec: Spec, action: Any) -> bool:
    if not isinstance(action, Mapping) and not hasattr(action, "iloc"):
        return False
    return any(signal.name in action or signal.short in action for signal in signals(spec, "action"))


def _from_names(spec: Spec, action: Any) -> Any:
    leaves = []
    for tensor, part in parts_of(spec, "action").items():
        columns = [_column(signal, action) for signal in signals(spec, "action") if signal.tensor == tensor]
        leaves.append(np.stack(np.broadcast_arrays(*columns), -1).reshape(-1, *part.shape))
    return nest(spec.actions, leaves)


def _column(signal: Signal, action: Any) -> np.ndarray:
    name = signal.name if signal.name in action else signal.short
    if name not in action:
        raise UserError(f"The action lacks {signal.name}.")
    values = np.atleast_1d(action[name])
    if not signal.categories:
        return values.astype(np.float64)
    if unknown := {str(x) for x in values} - set(signal.categories):
        raise UserError(f"{signal.name} is {min(unknown)}, which is not among {', '.join(signal.categories)}.")
    return np.array([signal.categories.index(str(x)) for x in values])
