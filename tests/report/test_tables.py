import pytest

from lightsac.core.errors import UserError
from lightsac.report.tables import format_spread

IMPROVEMENT, CHANCE = "Probability of improvement", "P(A > B) [95% interval]"


def test_the_headline_is_the_last_evaluation(write_run, table):
    write_run([10, 90, 40])
    (row,) = table("Returns")
    assert (row["Last return"], row["Best"]) == ("40.0", "90.0")


def test_failed_and_unfinished_seeds_are_counted_and_not_averaged(write_run, table):
    for seed, score in enumerate([10, 20, 30]):
        write_run([score], seed=seed, reference=[0, 50])
    for seed, status in enumerate(["failed", "stopped", "stopped"], 3):
        write_run([999], seed=seed, reference=[0, 50], status=status)
    (row,) = table("Returns")
    assert row["Seeds"] == "3 + 2 unfinished + 1 failed"
    assert (row["Last return"], row["Normalised"], row["Best"]) == ("20.0 ± 10.0", "40.0 ± 20.0", "20.0")
    assert row["IQM [95% interval]"] == "20.0 [-4.8, 44.8]"  # 20 ± 4.303 × 10 / √3


@pytest.mark.parametrize(("level", "expected"), [(5, "200 (3 of 3)"), (8, "300 (2 of 3)"), (9, "reached by 1 of 3")])
def test_reach_is_the_median_first_step_with_misses_counted_as_never(write_run, table, level, expected):
    for seed, returns in enumerate([[9, 0, 0], [0, 5, 8], [0, 0, 5]]):
        write_run(returns, seed=seed)
    assert table("Returns", reach=level)[0][f"Steps to {level}"] == expected


def test_runs_with_no_environment_show_their_held_out_errors(write_run, report, dataset):
    for seed, error in enumerate([0.1, 0.3]):
        holdout = {"td_error": None, "action_error": error}
        folder = write_run([], seed=seed, env=None, dataset=dataset(), holdout=holdout)
        (folder / "metrics.csv").write_text(f"step,holdout/action_error\n100,{error}\n")
    result = report()
    ((row,),) = [table.rows for table in result.tables]
    assert (row["TD error"], row["Action error"]) == ("n/a", "0.20 ± 0.14")
    assert [chart.metric for chart in result.charts] == ["holdout/action_error"]
    with pytest.raises(UserError, match="--reach needs returns"):
        report(reach=1)


def test_learning_from_scratch_is_compared_with_online_methods_that_use_data(write_run, table, dataset):
    write_run([1], algo="sac")
    write_run([2], algo="rlpd", dataset=dataset())
    write_run([3], algo="cql", dataset=dataset(), step_unit="updates")
    assert [(row["A"], row["B"], row[CHANCE]) for row in table(IMPROVEMENT)] == [("rlpd", "sac (no dataset)", "1.00")]


def test_a_success_rate_gets_a_column_and_a_chart(write_run, report, table):
    for seed, rate in enumerate([0.5, 1.0]):
        write_run(seed=seed, format_version=2, success_rate=rate, logged={"eval/success_rate": [rate]})
    write_run(algo="ppo")
    assert [row["Success rate"] for row in table("Returns")] == ["n/a", "0.75 ± 0.35"]
    assert [(chart.metric_name, len(chart.lines)) for chart in report().charts] == [("return", 2), ("success rate", 1)]


def test_seeds_that_a_callback_ended_count_with_their_own_steps(write_run, report, table):
    write_run([1, 2], format_version=2, ended_by="EarlyStopping", config={"steps": 300})
    write_run([1, 2, 4], seed=1, format_version=2, ended_by="EarlyStopping", config={"steps": 300})
    (row,) = table("Returns")
    assert (row["Environment steps"], row["Seeds"], row["Last return"]) == ("200–300", "2", "3.00 ± 1.41")
    result = report()
    assert result.summaries[0].ended_early == 1
    assert "EarlyStopping ended them" in result.notes[0]


def test_a_run_that_was_never_evaluated_has_no_return(write_run, report, dataset):
    write_run([], format_version=2, steps=500, config={"eval.episodes": 0})
    write_run([], algo="bc", dataset=dataset(), holdout={"action_error": 0.1}, step_unit="updates", reference=[0, 1])
    result = report(reach=0)
    returns, held_out = result.tables
    assert {(row["Last return"], row["Steps to 0"]) for row in returns.rows} == {("n/a", "n/a")}
    assert [row["Method"] for row in held_out.rows] == ["bc"]
    assert result.notes[0].startswith("No return")
    assert "report.html" in result.files([])


def test_the_last_value_of_a_metric_is_averaged_over_finished_seeds(write_run, table):
    for seed, (q, status) in enumerate([(1, "finished"), (3, "finished"), (99, "stopped")]):
        write_run([0, 0], seed=seed, status=status, logged={"critic/q": [50, q]})
    (row,) = table("Logged metrics", metrics=["critic/q"])
    assert (row["Seeds"], row["Last value"]) == ("2", "2.00 ± 1.41")


def test_one_name_joins_methods_that_were_tuned_for_each_task(write_run, table):
    for env in ("A-v0", "B-v0"):
        for tau in (1, 2):
            write_run([tau], env=env, reference=[0, 100], config={"algo.tau": tau if env == "A-v0" else tau + 2})
    (row,) = table("Across tasks", methods=[("sac algo.tau=1", "tuned"), ("sac algo.tau=4", "tuned")])
    assert (row["Method"], row["Mean [95% interval]"], row["Set per task"]) == ("tuned", "1.50", "algo.tau")


def test_a_large_search_is_compared_with_its_best_trial(write_run, report, table):
    for trial in range(12):
        write_run([trial], config={"algo.tau": trial})
    assert [row["A"] for row in table(IMPROVEMENT)] == ["sac algo.tau=11"] * 11
    assert [line.name for line in report().charts[0].lines] == [f"sac algo.tau={n}" for n in range(11, 1, -1)]
    assert report(methods=[("sac algo.tau=0", "worst")]).charts[0].lines[0].name == "worst"


def test_normalised_scores_are_averaged_across_a_benchmark(write_run, report, table, dataset):
    for env, top, scores in [
        ("Hopper-v5", 100, {"cql": 60, "bc": 20}),
        ("Ant-v5", 1000, {"cql": 400, "bc": 500}),
    ]:
        task = {"env": env, "dataset": dataset(f"d4rl/{env}-medium"), "reference": [0, top]}
        for algo, score in scores.items():
            for seed in (0, 1):
                write_run([score + (seed - 0.5) * top / 50], algo=algo, seed=seed, config={"steps": top}, **task)
    write_run([900], algo="iql", **task)
    assert [(row["Method"], row["Mean [95% interval]"], row["Set per task"]) for row in table("Across tasks")] == [
        ("bc", "35.0 [32.0, 38.0]", "steps"),  # ± 4.303 × √(1 + 1) / 2
        ("cql", "50.0 [47.0, 53.0]", "steps"),
    ]
    assert list(table(IMPROVEMENT)[-1].values()) == [
        "2 d4rl tasks, by environment steps",
        "cql",
        "bc",
        "0.50 [0.15, 0.85]",
    ]
    assert report().notes[0].endswith("so not averaged: iql.")


@pytest.mark.parametrize(
    ("mean", "sd", "expected"),
    [
        (-6.56, 2.1, "-6.56 ± 2.10"),
        (0, 0, "0.00 ± 0.00"),
        (-11.8, 1.35, "-11.8 ± 1.4"),
        (0.0123, 0.004, "0.012 ± 0.004"),
        (-1e-4, 0.5, "0.00 ± 0.50"),
        (3e12, 1.5e11, "3e+12 ± 1.5e+11"),
    ],
)
def test_a_mean_and_its_sd_end_at_the_same_decimal_place(mean, sd, expected):
    assert format_spread(mean, sd) == expected
