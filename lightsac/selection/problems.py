"""What keeps a log from telling any policies apart, and shows before they are fitted."""

import math

import torch

from lightsac.selection.features import Features, regression, with_constant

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
    if log.reward.min() == log.reward.max() and not (log.terminated.any() and log.reward[0]):
        problems.append(f"Every reward in the log is {log.reward[0]:g}. Check the reward's column.")
    if log.has_images:
        problems.append("The observation holds images, of which the estimates see only a coarse copy.")
    return problems


def _noise_share(features: Features) -> float:
    log = features.log
    # A first row has no history. Few enough features to leave noise unexplained in a short log.
    rows = ~log.first if 2 * log.first.sum() < len(log) else torch.ones_like(log.first)
    known = [log.observation @ features.linear, features.history, features.behaviour.features(log.observation)]
    basis = with_constant(torch.cat(known, 1)[rows, : int(rows.sum()) // 2])
    action = log.standardised(log.action)[rows]
    noise = action - basis @ regression(basis, action, 1e-3)
    return (noise.square().sum() / action.square().sum().clamp(min=1e-3)).item()
