"""Steps before training, so that what only steps can show is refused before a run has written anything."""

from typing import NamedTuple

import torch

from lightsac.core.arrays import Array, like
from lightsac.core.batch import Observation
from lightsac.core.codec import Codec
from lightsac.core.spec import Spec
from lightsac.envs.interface import Environments, Outcome
from lightsac.nets.distribution import one_hot_of_best

PUSH = 0.5  # not zero, at which a cost of acting would vanish


class Trial(NamedTuple):
    vector: torch.Tensor  # of the observation after the first step, or else of the first one
    outcome: Outcome | None  # None where no step may be taken


def try_out(envs: Environments, spec: Spec, steps: int) -> Trial:
    """Takes that many steps at most, and only one beyond the first ending."""
    codec, first, ended = Codec(spec), None, False
    for _ in range(steps):
        outcome = envs.step(codec.unpack(_some_action(codec.pack(*envs.observe()), spec, envs.count)))
        first = first or outcome
        if ended:
            break
        ended = bool(outcome.last.any())
    return Trial(torch.as_tensor(codec.pack(*(first.reading if first else envs.observe())).vector), first)


def _some_action(observation: Observation, spec: Spec, count: int) -> Array:
    legal = observation.legal
    scores = torch.ones(count, sum(spec.branches)) if legal is None else torch.as_tensor(legal).float().cpu()
    choices = map(one_hot_of_best, scores.split(list(spec.branches), -1) if spec.branches else ())
    return like(torch.cat([torch.full((count, spec.continuous), PUSH), *choices], -1), observation.vector)
