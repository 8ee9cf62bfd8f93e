"""The reward along any path: its own expression where that reproduces the log, and a fitted function otherwise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lightsac.identification.expression import Expression, NotDifferentiable
from lightsac.identification.fitted_reward import FittedReward
from lightsac.identification.record import Record


@dataclass(frozen=True)
class Reward:
    """Maps standardised observations [step + 1, ..., column] and actions [1 + step, ..., action] to [step, ...].

    The first action is the one before the path.
    """

    function: Callable[[Tensor, Tensor], Tensor]
    why_fitted: str | None = None  # completes "The expression ..."
    unexplained: float = 0.0  # the share of the logged rewards' variance

    def __call__(self, observation: Tensor, action: Tensor) -> Tensor:
        return self.function(observation, action)

    def __str__(self) -> str:
        if self.why_fitted is None:
            return "its own expression"
        return f"fitted ({1 - self.unexplained:.1%} of its variance), because its expression {self.why_fitted}"


def reward_of(record: Record) -> Reward:
    try:
        return Reward(_checked_expression(record))
    except NotDifferentiable as reason:
        fitted = FittedReward(record)
        return Reward(fitted, str(reason), fitted.unexplained)


def _checked_expression(record: Record) -> Callable[[Tensor, Tensor], Tensor]:
    expression = Expression(record.spec)
    observed, acted = ([torch.from_numpy(x) for x in units] for units in (record.observed, record.acted))

    def function(observation: Tensor, action: Tensor) -> Tensor:
        return expression(observation * observed[1] + observed[0], action * acted[1] + acted[0])

    whole_log = np.concatenate([record.observation, record.following[-1:]]), record.action[np.r_[0, : len(record)]]
    try:
        found = function(*map(torch.from_numpy, whole_log)).numpy()
    except TypeError:  # such as round(x, 2)
        raise NotDifferentiable("gives a function more arguments than can be differentiated") from None
    inside = (record.age >= expression.reach) & (record.left > expression.reach)
    close = np.isclose(found, record.reward, rtol=1e-4, atol=0.01 * record.reward.std())
    if not inside.any() or close[inside].mean() < 0.99:
        raise NotDifferentiable("does not give the logged rewards from the observed columns")
    return function
