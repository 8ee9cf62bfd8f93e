"""How often the report's 95% intervals hold the true value.

python experiments/interval_coverage.py prints the table in interval_coverage.md.
"""

import argparse
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import mannwhitneyu, trim_mean

from lightsac.report.intervals import interquartile_mean, mean_across_tasks, probability_of_improvement

SEEDS = (3, 5, 10)
POPULATION = 400_000  # seeds for each task, from which the true value is computed

Draw = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def two_modes(solved: float) -> Draw:
    return lambda random, shape: (random.random(shape) < solved) + random.normal(0, 0.1, shape)


RETURNS: dict[str, Draw] = {
    "normal": lambda random, shape: random.normal(size=shape),
    "skewed": lambda random, shape: random.lognormal(0, 0.75, shape),
    "two modes, 50% solve": two_modes(0.5),
    "two modes, 70% solve": two_modes(0.7),
}


class Statistic(NamedTuple):
    tasks: int
    leads: tuple[float, ...]  # each method's mean above the plain returns, in standard deviations
    report: Callable  # from each method's scores to the report's interval
    truth: Callable  # from each method's scores, as [task, seed], to the value; by SciPy, not by the report


def pooled_iqm(scores: np.ndarray) -> float:
    return trim_mean(scores.ravel(), 0.25)


def wins_by_ranks(ours: np.ndarray, theirs: np.ndarray) -> float:
    return mannwhitneyu(ours, theirs, axis=-1).statistic.mean() / ours.shape[-1] ** 2


IQM = (interquartile_mean, pooled_iqm)
IMPROVEMENT = (probability_of_improvement, wins_by_ranks)
STATISTICS = {
    "IQM, one task": Statistic(1, (0,), *IQM),
    "IQM, 4 tasks": Statistic(4, (0,), *IQM),
    "Mean, 4 tasks": Statistic(4, (0,), mean_across_tasks, np.mean),
    "P(A > B), A equals B": Statistic(1, (0, 0), *IMPROVEMENT),
    "P(A > B), A leads by 1 SD": Statistic(1, (1, 0), *IMPROVEMENT),
    "P(A > B), A leads by 2 SD": Statistic(1, (2, 0), *IMPROVEMENT),
    "P(A > B), 4 tasks, A leads by 1 SD": Statistic(4, (1, 0), *IMPROVEMENT),
}


def coverage(statistic: Statistic, draw: Draw, trials: int) -> Iterator[float]:
    """For each number of seeds, the share of the report's intervals that hold the truth."""
    random = np.random.default_rng(0)
    deviation = draw(random, (POPULATION,)).std()
    # Tasks lie one standard deviation apart, and the last is twice as noisy as the first.
    levels, noise = np.arange(statistic.tasks)[:, None], np.linspace(1, 2, statistic.tasks)[:, None]

    def sweep(seeds: int) -> list[np.ndarray]:
        shape = (statistic.tasks, seeds)
        return [(draw(random, shape) + lead * deviation) * noise + levels * deviation for lead in statistic.leads]

    truth = statistic.truth(*sweep(POPULATION))
    for seeds in SEEDS:
        intervals = (statistic.report(*map(list, sweep(seeds))) for _ in range(trials))
        yield sum(low <= truth <= high for _, low, high in intervals) / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="simulated sweeps for each cell")
    trials = parser.parse_args().trials
    print(f"| Interval | Returns | {' | '.join(f'{seeds} seeds' for seeds in SEEDS)} |")
    print("|---|---|" + "--:|" * len(SEEDS))
    for name, statistic in STATISTICS.items():
        for index, (shape, draw) in enumerate(RETURNS.items()):
            cells = [f"{100 * share:.0f}" for share in coverage(statistic, draw, trials)]
            print(f"| {'' if index else name} | {shape} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
