import numpy as np
import pytest
from scipy import stats

from lightsac.report.intervals import interquartile_mean, mean_across_tasks, probability_of_improvement


def tasks(*scores):
    return [np.array(task, float) for task in scores]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [([7], 7), ([1, 2, 9], 4), ([1000, 2, 4, -50], 3), ([0, 1, 2, 6, 100], 3), ([*range(7), 1000], 3.5)],
)
def test_iqm_drops_a_quarter_of_the_runs_at_each_end(scores, expected):
    assert interquartile_mean(tasks(scores)).value == pytest.approx(expected)


def test_a_task_with_more_seeds_weighs_no_more():
    assert interquartile_mean(tasks([0] * 10, [100] * 2)).value == pytest.approx(50)


def test_three_seeds_get_students_interval():
    assert interquartile_mean(tasks([1, 2, 9]))[1:] == pytest.approx(
        stats.ttest_1samp([1, 2, 9], 0).confidence_interval()
    )


def test_two_tasks_get_welchs_interval():
    first, second = tasks([1, 2, 9], [100, 130, 90, 95, 99])
    of_the_sum = stats.ttest_ind(first, -second, equal_var=False).confidence_interval()
    assert mean_across_tasks([first, second])[1:] == pytest.approx(np.divide(of_the_sum, 2))


def test_one_failed_seed_in_five_widens_the_interval():
    assert interquartile_mean(tasks([0, 100, 100, 100, 100])) == pytest.approx((100, 44.47, 155.53), abs=0.01)


def test_the_interval_has_the_width_that_theory_gives():
    # The IQM of n uniform scores has the standard error sqrt(1 / 6n).
    interval = interquartile_mean(tasks(np.linspace(0, 1, 400)))
    assert interval.high - interval.low == pytest.approx(2 * 1.96 * (1 / 6 / 400) ** 0.5, rel=0.02)


@pytest.mark.parametrize("scores", [([1, 2], [3]), ([0.1] * 3,), ([0, 0], [500, 500])])
def test_seeds_that_show_no_spread_give_no_interval(scores):
    assert interquartile_mean(tasks(*scores))[1:] == mean_across_tasks(tasks(*scores))[1:] == (None, None)


def test_probability_of_improvement_counts_pairs_and_halves_ties():
    assert probability_of_improvement(tasks([1, 3, 5]), tasks([2, 3])).value == pytest.approx(3.5 / 6)


def test_probability_of_improvement_compares_only_within_a_task():
    assert probability_of_improvement(tasks([2, 2], [200, 200]), tasks([1, 1], [100, 100])).value == 1


@pytest.mark.parametrize("seeds", [2, 3, 4, 5, 500])
def test_a_clean_sweep_decides_the_order_only_when_the_exact_rank_test_does(seeds):
    ours, theirs = tasks(range(seeds, 2 * seeds), range(seeds))
    _, low, high = probability_of_improvement([ours], [theirs])
    assert (low, high) == pytest.approx(stats.binomtest(seeds, seeds).proportion_ci(method="wilson"))
    assert (low > 0.5) == (stats.mannwhitneyu(ours, theirs).pvalue < 0.05)


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize(
    ("returns", "least"), [(stats.norm(), 0.93), (stats.lognorm(0.75), 0.90)], ids=["normal", "skewed"]
)
def test_intervals_hold_the_true_value(returns, least, seeds):
    """The percentile bootstrap holds the IQM of three seeds 75% of the time, and this P(A > B) 72% or less."""
    sweeps = returns.rvs((1000, 4, seeds), random_state=0)
    population = returns.ppf(np.linspace(0, 1, 20_001)[1:-1])
    lead = returns.std()
    cases = [
        (stats.trim_mean(population, 0.25), lambda sweep: interquartile_mean(list(sweep[:1]))),
        (stats.trim_mean(population, 0.25), lambda sweep: interquartile_mean(list(sweep))),
        (returns.mean(), lambda sweep: mean_across_tasks(list(sweep))),
        (
            returns.cdf(population + lead).mean(),
            lambda sweep: probability_of_improvement([sweep[0] + lead], [sweep[1]]),
        ),
    ]
    for truth, interval in cases:
        assert least <= np.mean([low <= truth <= high for _, low, high in map(interval, sweeps)]) < 0.995
