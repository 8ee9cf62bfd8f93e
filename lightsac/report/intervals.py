"""Statistics for a few runs per task, as github.com/google-research/rliable recommends them.

A stratum is one task's scores, with the runs on the last axis. Every task weighs the same.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lightsac.report.runs import LearningCurve

RESAMPLES = 2000
ScoresByTask = Sequence[np.ndarray]


class ConfidenceInterval(NamedTuple):
    value: float
    low: float | None = None  # the 95% interval, which needs two runs in every stratum
    high: float | None = None


def mean_and_sd(scores: np.ndarray) -> tuple[float | None, float | None]:
    return (
        float(scores.mean()) if len(scores) else None,
        float(scores.std(ddof=1)) if len(scores) > 1 else None,
    )


def interquartile_mean(strata: ScoresByTask) -> np.ndarray:
    """The mean without the lowest and highest quarter of the runs, each rounded down to whole runs."""
    scores = np.concatenate(strata, axis=-1)
    weights = np.concatenate([np.full(s.shape[-1], 1 / s.shape[-1] / len(strata)) for s in strata])
    order = scores.argsort(axis=-1)
    cut = len(weights) // 4 / len(weights)
    kept = np.diff(weights[order].cumsum(axis=-1).clip(cut, 1 - cut), axis=-1, prepend=cut)
    return (np.take_along_axis(scores, order, axis=-1) * kept).sum(axis=-1) / (1 - 2 * cut)


def bootstrap(statistic: Callable[[ScoresByTask], np.ndarray], strata: ScoresByTask) -> ConfidenceInterval:
    """Runs are redrawn within each stratum. The same scores always give the same interval."""
    value = float(statistic(strata))
    if min(map(len, strata)) < 2:
        return ConfidenceInterval(value)
    generator = np.random.default_rng(0)
    redrawn = [generator.choice(np.sort(scores), (RESAMPLES, len(scores))) for scores in strata]
    return ConfidenceInterval(value, *np.percentile(statistic(redrawn), [2.5, 97.5]).tolist())


def iqm(strata: ScoresByTask) -> ConfidenceInterval:
    return bootstrap(interquartile_mean, strata)


def share_of_wins(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    # One rival at a time: all pairs at once would take gigabytes with hundreds of seeds.
    leads = sum(np.sign(ours - rival[..., None]).mean(axis=-1) for rival in np.moveaxis(theirs, -1, 0))
    return np.asarray(0.5 + leads / theirs.shape[-1] / 2)


def probability_of_improvement(ours: ScoresByTask, theirs: ScoresByTask) -> ConfidenceInterval:
    """How often one of our runs beats one of theirs on the same task. A tie counts as half."""

    def statistic(both: ScoresByTask) -> np.ndarray:
        return np.mean(list(map(share_of_wins, both[: len(ours)], both[len(ours) :])), axis=0)

    return bootstrap(statistic, [*ours, *theirs])


def first_step_reaching(curve: LearningCurve | None, level: float) -> float:
    if curve is None:
        return np.inf
    return float(curve.steps[curve.values >= level].min(initial=np.inf))


def mean_curve(curves: Sequence[LearningCurve]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Steps, mean and SD over the span that all curves cover, since seeds may differ in rhythm."""
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    steps = steps[(steps >= max(c.steps[0] for c in curves)) & (steps <= min(c.steps[-1] for c in curves))]
    values = np.array([np.interp(steps, *curve) for curve in curves])
    return steps, values.mean(axis=0), values.std(axis=0, ddof=min(1, len(curves) - 1))
