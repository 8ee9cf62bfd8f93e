import numpy as np
import pytest

from lightsac.report.intervals import iqm, mean_curve, probability_of_improvement
from lightsac.report.runs import LearningCurve


def strata(*scores):
    return [np.array(task, float) for task in scores]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [([7], 7), ([1, 2, 9], 4), ([1000, 2, 4, -50], 3), ([0, 1, 2, 6, 100], 3), ([*range(7), 1000], 3.5)],
)
def test_iqm_drops_a_quarter_of_the_runs_at_each_end(scores, expected):
    assert iqm(strata(scores)).value == pytest.approx(expected)


def test_a_task_with_more_seeds_weighs_no_more():
    assert iqm(strata([0] * 10, [100] * 2)).value == pytest.approx(50)


def test_the_bootstrap_redraws_within_each_task():
    assert iqm(strata([0, 0, 0, 0], [100, 100, 100, 100])) == pytest.approx((50, 50, 50))
    assert iqm(strata([0, 0, 0, 0, 100, 100, 100, 100])) == pytest.approx((50, 0, 100))


def test_the_interval_has_the_width_that_theory_gives():
    # The IQM of n uniform scores has the standard error sqrt(1 / 6n).
    estimate = iqm(strata(np.linspace(0, 1, 400)))
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * (1 / 6 / 400) ** 0.5, rel=0.08)


def test_the_interval_does_not_depend_on_the_order_of_runs():
    scores = np.random.default_rng(1).normal(size=9)
    assert iqm([scores]) == iqm([scores[::-1]])


def test_one_seed_has_no_interval():
    assert iqm(strata([1, 2], [3]))[1:] == (None, None)


def test_probability_of_improvement_counts_pairs_and_halves_ties():
    assert probability_of_improvement(strata([1, 3, 5]), strata([2, 3])).value == pytest.approx(3.5 / 6)
    assert probability_of_improvement(strata([5, 6]), strata([1, 2])) == (1, 1, 1)


def test_probability_of_improvement_compares_only_within_a_task():
    assert probability_of_improvement(strata([2, 2], [200, 200]), strata([1, 1], [100, 100])).value == 1


def test_seeds_with_different_rhythms_are_averaged_where_all_have_data():
    steps, mean, sd = mean_curve(
        [LearningCurve(*strata([0, 20], [0, 4])), LearningCurve(*strata([10, 20, 30], [4, 4, 9]))]
    )
    assert (steps.tolist(), mean.tolist()) == ([10, 20], [3, 4])
    assert sd == pytest.approx([2**0.5, 0])
