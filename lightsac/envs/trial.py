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
    vector: torch.Tensor  # of the observation after the first step, or else of a first one
    outcome: Outcome | None  # None where no step may be taken


def try_out(envs: Environments, steps: int) -> Trial:
    """Takes that many steps at most, and only one beyond the first ending."""
    codec, outcomes = Codec(envs.spec), []
    for _ in range(steps):
        outcomes.append(envs.step(codec.unpack(_some_action(codec.pack(*envs.observe()), envs.spec, envs.count))))
        if len(outcomes) > 1 and outcomes[-2].last.any():
            break
    return Trial(torch.as_tensor(codec.pack(*outcomes[0].reading).vector), outcomes[0])


def _some_action(observation: Observation, spec: Spec, count: int) -> Array:
    legal = observation.legal
    scores = torch.ones(count, sum(spec.branches)) if legal is None else torch.as_tensor(legal).float().cpu()
    choices = map(one_hot_of_best, scores.split(list(spec.branches), -1) if spec.branches else ())
    return like(torch.cat([torch.full((count, spec.continuous), PUSH), *choices], -1), observation.vector)
