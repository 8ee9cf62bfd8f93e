"""What keeps a log from telling any policies apart, and shows before they are fitted."""

import math

import torch

from lightsac.selection.behaviour import Behaviour
from lightsac.selection.features import regression, with_constant
from lightsac.selection.transitions import Transitions

LEAST_STEPS = 200
LEAST_HORIZONS = 10
LEAST_NOISE = 0.005  # the share of the actions' variance that the observation must leave unexplained


def of_log(log: Transitions, behaviour: Behaviour, gamma: float) -> list[str]:
    problems = []
    horizon = 1 / (1 - gamma * (1 - log.terminated.float().mean().item()))
    needed = max(LEAST_STEPS, math.ceil(LEAST_HORIZONS * horizon - 1e-6))
    if len(log) < needed:
        fix = "Log more steps, or lower --gamma." if len(log) >= LEAST_STEPS else "Log more steps."
        problems.append(f"The log has {len(log):,} steps, and a comparison needs {needed:,}. {fix}")
    elif _noise_share(log, behaviour) < LEAST_NOISE:
        problems.append(
            "The logged action follows from the observation, so the log does not show what another action would do. "
            "Log a period with some noise added to the actions."
        )
    if log.reward.min() == log.reward.max() and not (log.terminated.any() and log.reward[0]):
        problems.append(f"Every reward in the log is {log.reward[0]:g}. Check the reward's column.")
    return problems


def _noise_share(log: Transitions, behaviour: Behaviour) -> float:
    basis = with_constant(torch.cat([log.observation, behaviour.features(log.observation)], 1)[:, -len(log) // 2 :])
    action = log.standardised(log.action)
    noise = action - basis @ regression(basis, action, 1e-3)
    return (noise.square().sum() / action.square().sum().clamp(min=1e-3)).item()
