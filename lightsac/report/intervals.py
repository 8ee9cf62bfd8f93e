"""95% intervals for a few seeds on one task or on several. Every task weighs the same.

experiments/interval_coverage.py measures how often each holds the true value.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

UPPER_QUANTILE = 0.975
ScoresByTask = Sequence[np.ndarray]  # for each task, a score from each seed


class ConfidenceInterval(NamedTuple):
    value: float
    low: float | None = None  # None: these seeds cannot show how much the value varies
    high: float | None = None


def mean_and_sd(scores: np.ndarray) -> tuple[float | None, float | None]:
    return (
        float(scores.mean()) if len(scores) else None,
        float(scores.std(ddof=1)) if len(scores) > 1 else None,
    )


def welch_margin(tasks: ScoresByTask) -> float:
    """Half the t interval of a mean of task means, with Welch and Satterthwaite's degrees of freedom.

    On one task this is Student's interval. It is 0 where the seeds show no spread.
    """
    seeds = np.array([len(scores) for scores in tasks])
    if seeds.min() < 2:
        return 0.0
    # Shifted, so that equal scores have a variance of exactly zero.
    variances = np.array([(scores - scores[0]).var(ddof=1) for scores in tasks]) / seeds / len(tasks) ** 2
    if not (total := variances.sum()):
        return 0.0
    freedom = 1 / ((variances / total) ** 2 / (seeds - 1)).sum()
    return float(stdtrit(freedom, UPPER_QUANTILE) * np.sqrt(total))


def with_margin(value: float, margin: float) -> ConfidenceInterval:
    return ConfidenceInterval(value, value - margin, value + margin) if margin else ConfidenceInterval(value)


def mean_across_tasks(tasks: ScoresByTask) -> ConfidenceInterval:
    return with_margin(float(np.mean([scores.mean() for scores in tasks])), welch_margin(tasks))


def interquartile_mean(tasks: ScoresByTask) -> ConfidenceInterval:
    """The mean without the lowest and highest quarter of the runs, each rounded down to whole runs."""
    pooled = np.concatenate(tasks)
    weights = np.concatenate([np.full(len(scores), 1 / len(scores) / len(tasks)) for scores in tasks])
    order = pooled.argsort()
    cut = len(pooled) // 4 / len(pooled)
    kept = np.diff(weights[order].cumsum().clip(cut, 1 - cut), prepend=cut)
    middle = pooled[order][kept > 1e-12]
    yuen = welch_margin([scores.clip(middle[0], middle[-1]) for scores in tasks]) / (1 - 2 * cut)
    # Yuen's winsorised spread alone is blind to one failed seed in five, which the plain spread shows.
    return with_margin(float(pooled[order] @ kept / (1 - 2 * cut)), max(yuen, welch_margin(tasks)))


def share_of_wins(ours: np.ndarray, theirs: np.ndarray) -> float:
    ranked = np.sort(theirs)
    beaten = ranked.searchsorted(ours, "left") + ranked.searchsorted(ours, "right")
    return float(beaten.mean() / 2 / len(theirs))


def probability_of_improvement(ours: ScoresByTask, theirs: ScoresByTask) -> ConfidenceInterval:
    """How often one of our runs beats one of theirs on the same task. A tie counts as half.

    Whatever the distributions, that share varies no more than a proportion does in as many trials as the
    smaller group has seeds (van Dantzig's bound). So the interval is Wilson's for that many trials on each task.
    """
    share = float(np.mean(list(map(share_of_wins, ours, theirs))))
    seeds = min(map(len, [*ours, *theirs]))
    if seeds < 2:
        return ConfidenceInterval(share)
    pull = float(ndtri(UPPER_QUANTILE)) ** 2 / (seeds * len(ours))
    centre = (share + pull / 2) / (1 + pull)
    margin = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    return ConfidenceInterval(share, max(centre - margin, 0.0), min(centre + margin, 1.0))
