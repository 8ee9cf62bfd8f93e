"""Values with their errors, kept in parts so that what two estimates share cancels in their difference."""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from lightsac.core.messages import activity
from lightsac.selection.fitted_q import fqe
from lightsac.selection.fitted_q.behaviour import Behaviour
from lightsac.selection.fitted_q.correction import Corrected, Correction
from lightsac.selection.fitted_q.features import Features
from lightsac.selection.fitted_q.transitions import PolicyActions, Transitions

# One for each member of the ensemble, so that its spread holds what depends on this choice. See ControlVariates.
CAUTIONS = (0.0, 0.5, 1.0)
BLOCKS = 40  # of consecutive rows, whose errors count as independent
# The share of the TD errors that is taken to be bias, which a longer log does not average out. It was set on the
# benchmark's two development plants.
BIAS_SHARE = 0.05


@dataclass(frozen=True)
class Estimate:
    values: Tensor  # one for each member of the ensemble
    weights: Tensor
    influence: Tensor
    shrinkage: Tensor

    @classmethod
    def of(cls, members: list[Corrected]) -> "Estimate":
        values, weights, influence, shrinkage = zip(*members, strict=True)
        return cls(
            torch.tensor(values, dtype=torch.float64),
            torch.stack(weights).mean(0),
            torch.stack(influence).mean(0),
            torch.cat(shrinkage) / math.sqrt(len(members)),
        )

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            *(mine - theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def value(self) -> float:
        return self.values.mean().item()

    @property
    def margin(self) -> float:
        """Half the width of the interval."""
        sampling = torch.stack([block.sum() for block in self.influence.tensor_split(BLOCKS)]).square().sum()
        variance = sampling + self.shrinkage.square().sum() + self.values.var()
        bias = BIAS_SHARE * math.sqrt(len(self.influence)) * self.influence.norm()
        return (2 * variance.sqrt() + bias).item()


def estimate(
    log: Transitions,
    behaviour: Behaviour,
    policies: list[PolicyActions],
    gamma: float,
    updates: int,
    generator: Generator,
) -> list[Estimate]:
    """The logged controller's estimate, then each policy's."""
    members = []
    with activity("Fitting the policies' values") as work:
        for caution in CAUTIONS:
            logged, *fits = fqe.fit(log, policies, gamma, updates, generator)
            correction = Correction(Features(log, behaviour, generator), gamma, caution)
            members.append([correction.of_log(logged), *map(correction.of_policy, fits, policies)])
            work.done = len(members) / len(CAUTIONS)
    return [Estimate.of(list(corrected)) for corrected in zip(*members, strict=True)]
