"""What a policy would have asked for at each reading of a log, had it run beside the controller in charge."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lightsac.core.batch import Observation, each
from lightsac.core.messages import activity
from lightsac.policy.actor import Actor
from lightsac.policy.applied import within_bounds
from lightsac.policy.names import signals
from lightsac.policy.support import Support
from lightsac.review.rows import Rows


@dataclass(frozen=True)
class Shadow:
    actions: np.ndarray  # [row, action], in [-1, 1]
    supported: np.ndarray
    reasons: Counter[str]  # for how many unsupported readings each holds
    state: Tensor  # the policy's, at the row that was asked for

    @classmethod
    def of(cls, actor: Actor, rows: Rows, state_at: int) -> "Shadow":
        supported, reasons = _support(rows)
        observations, rng = each(lambda x: x[None], rows.steps.observation), np.random.default_rng(0)
        state = kept = torch.zeros(1, 1, actor.state_size)
        if not actor.state_size:
            actions = step(actor, observations, state.expand(1, len(rows), 0), rng)[0]
            return cls(actions[0].numpy(), supported, reasons, kept)
        found, in_force = [], rows.action_before()[None]
        with activity("Replaying the log") as work:
            for row in range(len(rows)):
                if rows.age[row] == 0:
                    state = torch.zeros_like(state)
                state = actor.correct(state, in_force[:, row : row + 1])
                if row == state_at:
                    kept = state
                action, state = step(actor, _one_row(observations, row), state, rng)
                found.append(action[0, 0].numpy())
                work.done = row / len(rows)
        return cls(np.stack(found), supported, reasons, kept)


@torch.no_grad()
def step(actor: Actor, observation: Observation, state: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    noise = None
    if actor.always_samples:
        noise = torch.from_numpy(actor.draw_noise(rng, state.shape[1]))[None]
    action, state = actor(observation, state, noise)
    return action.clamp(-1, 1), actor.remember(state, action)


def _one_row(observations: Observation, row: int) -> Observation:
    return each(lambda x: x[:, row : row + 1], observations)


def _support(rows: Rows) -> tuple[np.ndarray, Counter[str]]:
    support, vectors = Support(rows.spec), rows.steps.observation.vector
    outside, causes = (vectors < support.low) | (vectors > support.high), {}
    for signal in signals(rows.spec, "observation"):
        if signal.choices:
            own = slice(signal.column, signal.column + len(signal.choices))
            is_new = outside[:, own].any(1) | ~vectors[:, own].any(1)
            causes[f"{signal.name} is a category that the log never held"] = is_new
        else:
            causes[f"{signal.name} is outside the logged range"] = outside[:, signal.column]
    supported, has_cause = support(vectors), torch.stack(list(causes.values())).any(0)
    causes["each value is in range, and their combination is new"] = ~supported & ~has_cause
    if rows.spec.continuous:
        in_bounds = within_bounds(rows.action_before())
        causes["the action in force is outside the policy's bounds"] = ~in_bounds
        supported &= in_bounds
    return supported.numpy(), Counter({cause: int(flags.sum()) for cause, flags in causes.items() if flags.any()})
