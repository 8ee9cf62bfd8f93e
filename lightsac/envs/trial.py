"""One step before training, so that what only a step can show is refused before a run has written anything."""

from typing import NamedTuple

import torch

from lightsac.core.arrays import like
from lightsac.core.codec import Codec
from lightsac.core.spec import Spec
from lightsac.envs.interface import Environments, Outcome
from lightsac.nets.distribution import one_hot_of_best

PUSH = 0.5  # not zero, at which a cost of acting would vanish


class Trial(NamedTuple):
    vector: torch.Tensor  # of the last observation
    outcome: Outcome | None  # None where no step may be taken


def try_out(envs: Environments, spec: Spec, may_step: bool) -> Trial:
    codec = Codec(spec)
    vector, _, legal = codec.pack(*envs.observe())[:3]
    if not may_step:
        return Trial(torch.as_tensor(vector), None)
    scores = torch.ones(envs.count, sum(spec.branches)) if legal is None else torch.as_tensor(legal).float().cpu()
    choices = map(one_hot_of_best, scores.split(list(spec.branches), -1) if spec.branches else ())
    action = torch.cat([torch.full((envs.count, spec.continuous), PUSH), *choices], -1)
    outcome = envs.step(codec.unpack(like(action, vector)))
    return Trial(torch.as_tensor(codec.pack(*outcome.reading).vector), outcome)
