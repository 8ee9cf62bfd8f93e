"""What keeps a log from telling any policies apart, and shows before they are fitted."""

import math

import torch
from torch import Tensor

from lightsac.selection.fitted_q.features import Features, regression, with_constant
from lightsac.selection.fitted_q.transitions import Transitions

LAGS, MOST_COLUMNS = 24, 32
LATE_SHARE = 0.25  # of what the present action explains, that earlier ones may explain besides
LEAST_STEPS = 200
LEAST_HORIZONS = 10
LEAST_NOISE = 0.005  # the share of the actions' variance that the observation and the past must leave unexplained


def of_log(features: Features, gamma: float) -> list[str]:
    log, problems = features.log, []
    horizon = 1 / (1 - gamma * (1 - log.terminated.float().mean().item()))
    needed = max(LEAST_STEPS, math.ceil(LEAST_HORIZONS * horizon - 1e-6))
    if len(log) < needed:
        fix = "Log more steps, or lower --gamma." if len(log) >= LEAST_STEPS else "Log more steps."
        problems.append(f"The log has {len(log):,} steps, and a comparison needs {needed:,}. {fix}")
    elif _noise_share(features) < LEAST_NOISE:
        problems.append(
            "The logged action follows from the observations, so the log does not show what another action would do. "
            "Log a period with some noise added to the actions."
        )
    elif acts_late(log):
        problems.append(
            "Earlier actions move the plant in a way that the observation does not show, as under dead time. Observe "
            "them too, with lag() in data.derive."
        )
    if log.reward.min() == log.reward.max() and not (log.terminated.any() and log.reward[0]):
        problems.append(f"Every reward in the log is {log.reward[0]:g}. Check the reward's column.")
    if log.has_images:
        problems.append("The observation holds images, of which the estimates see only a coarse copy.")
    return problems


def acts_late(log: Transitions) -> bool:
    """Whether the noise of earlier actions foretells much of a step, beside the action itself and the observation.

    A value function of the observation would miss that part of each action's effect.
    """
    index = torch.arange(len(log))
    age = index - (index * log.first).cummax(0).values
    lags = min(LAGS, int(age.median()))
    rows = (age >= lags) & ~log.terminated
    observed, action = log.observation[:, :MOST_COLUMNS], log.standardised(log.action)[:, :MOST_COLUMNS]
    if not lags or rows.sum() < 10 * (lags * action.shape[1] + observed.shape[1]):
        return False
    past = with_constant(torch.cat([observed, log.history(torch.cat([observed, action], 1))], 1))
    noise = action - past @ regression(past, action)
    earlier = torch.cat([noise.roll(lag, 0) for lag in range(1, lags + 1)], 1)[rows]
    later = log.next_observation[rows, :MOST_COLUMNS]

    def unexplained(*known: Tensor) -> Tensor:
        x = with_constant(torch.cat([observed[rows], *known], 1))
        return (later - x @ regression(x, later, 1e-3)).square().sum(0) / (len(x) - x.shape[1])

    neither, present, both = unexplained(), unexplained(action[rows]), unexplained(action[rows], earlier)
    beyond_chance = present - both > 5 * both * math.sqrt(2 * earlier.shape[1]) / len(later)
    return bool(((present - both) * beyond_chance).sum() > LATE_SHARE * (neither - present).sum().clamp(min=1e-6))


def _noise_share(features: Features) -> float:
    log = features.log
    # A first row has no history. Few enough features to leave noise unexplained in a short log.
    rows = ~log.first if 2 * log.first.sum() < len(log) else torch.ones_like(log.first)
    known = [log.observation @ features.linear, features.history, features.behaviour.features(log.observation)]
    basis = with_constant(torch.cat(known, 1)[rows, : int(rows.sum()) // 2])
    action = log.standardised(log.action)[rows]
    noise = action - basis @ regression(basis, action, 1e-3)
    return (noise.square().sum() / action.square().sum().clamp(min=1e-3)).item()
