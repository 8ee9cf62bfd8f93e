"""Noise that the action cannot have caused, such as the next change in the weather or in a price.

On a narrow log it is far larger than the action's effect. Taking it out of the TD errors leaves their mean alone.
"""

import math

import torch
from torch import Tensor

from lightsac.selection.fitted_q.features import Features, products, regression, with_constant

MOST_SIGNALS = 24
ROWS_PER_VARIATE = 20


class ControlVariates:
    def __init__(self, features: Features, state: Tensor, past: Tensor, caution: float) -> None:
        """`past` holds features of all that was known before the action was chosen.

        A forecast is never exact, and what `state` foretells of a variate biases the estimate. Taking that out also
        lets some noise back in. `caution` is the share that is taken out, from 0 to 1.
        """
        log = features.log
        going_on = ~log.terminated
        surprises = torch.zeros(len(log), 0)
        if going_on.sum() > 2 * past.shape[1]:
            found = _surprises(features, past, going_on)[:, :MOST_SIGNALS]
            surprises = torch.zeros(len(log), found.shape[1])
            surprises[going_on] = found
        # What a surprise is worth depends on the state.
        worth = torch.cat([torch.ones(len(log), 1), log.observation @ features.few], 1)
        variates = products(worth, surprises)[:, : len(log) // ROWS_PER_VARIATE]
        self.variates = variates - caution * _foretold(variates, state)
        gram = (self.variates.T @ self.variates).double()
        self.inverse = torch.linalg.inv(gram + torch.eye(len(gram))).float()

    def removed_from(self, x: Tensor) -> Tensor:
        return x - self.variates @ (self.inverse @ (self.variates.T @ x))


def _foretold(variates: Tensor, state: Tensor) -> Tensor:
    """As much of each variate's regression on the state as stands out from chance."""
    x, y = state.double(), variates.double()
    solved = torch.linalg.solve(x.T @ x + torch.eye(x.shape[1]), x.T)
    fitted, leverage = x @ (solved @ y), (x * solved.T).sum(1)
    by_chance = leverage @ (y - fitted).square()
    return (fitted * (1 - by_chance / fitted.square().sum(0).clamp(min=1e-12)).clamp(min=0)).float()


def _surprises(features: Features, past: Tensor, rows: Tensor) -> Tensor:
    """The unforeseen part of each next observation on which the action has no effect that shows."""
    log, past = features.log, past[rows]
    now, later = log.observation[rows], log.next_observation[rows] @ features.linear
    noise, unforeseen = (y - past @ regression(past, y) for y in (log.standardised(log.action[rows]), later))
    chi_square = (noise @ regression(noise, unforeseen)).square().sum(0) / unforeseen.var(0)
    freedom = noise.shape[1]
    unaffected = chi_square < freedom + 4 * math.sqrt(2 * freedom) + 3

    # A linear forecast, and as much of a curved one as stands out from chance (James-Stein shrinkage).
    linear, rich = with_constant(now @ features.linear), features.rich_state(now)
    surprise = later - linear @ regression(linear, later, 0.01)
    curved = rich @ regression(rich, surprise, 0.01)
    by_chance = (surprise - curved).var(0) * (rich.shape[1] - linear.shape[1])
    surprise -= curved * (1 - by_chance / curved.square().sum(0)).clamp(min=0)
    surprise = surprise[:, unaffected & (surprise.std(0) > 0.01)]
    return surprise / surprise.square().mean(0).sqrt()
