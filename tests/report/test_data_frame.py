import re
from pathlib import Path

import pytest

import lightsac

ROOT = Path(__file__).parents[2]


def test_a_row_for_each_logged_value(write_run):
    write_run([10, 20], logged={"updates": [0, 80], "speed/seconds": [1.5, 3], "mine": [7, ""]})
    frame = lightsac.load_runs("runs")
    assert " ".join(frame) == "run task method algo env dataset seed status step_unit step updates seconds metric value"
    assert frame.groupby("metric", observed=True).size().to_dict() == {
        "eval/return_mean": 2,
        "loss/critic": 2,
        "mine": 1,
    }
    returns = frame[frame.metric == "eval/return_mean"]
    assert returns[["method", "seed", "step", "updates", "seconds", "value"]].values.tolist() == [
        ["sac", 0, 100, 0, 1.5, 10],
        ["sac", 0, 200, 80, 3, 20],
    ]


def test_settings_that_differ_are_columns(write_run):
    write_run([1], config={"algo.lr": 1e-3, "algo.flag": True})
    write_run([2], config={"algo.lr": 3e-4, "algo.flag": False, "net.hidden": [8]})
    write_run([3], seed=1, config={"algo.lr": 3e-4, "net.hidden": [8]})
    frame = lightsac.load_runs(Path("runs"), metrics="eval/return_mean").sort_values("value")
    assert frame.filter(like="config.").to_dict("list") == {
        "config.algo.flag": [True, False, False],
        "config.algo.lr": [1e-3, 3e-4, 3e-4],
        "config.net.hidden": ["[64,64]", "[8]", "[8]"],
    }


def test_an_older_run_has_the_default_of_a_setting_that_it_lacks(write_run):
    write_run([1], config={"algo.normalize_observations": True})
    write_run([2], config={"algo.normalize_observations": True, "algo.observation_clip": 10.0})
    frame = lightsac.load_runs("runs", metrics="eval/return_mean").sort_values("value")
    assert frame["config.algo.observation_clip"].tolist() == [5, 10]


def test_the_released_runs_load():
    frame = lightsac.load_runs(ROOT / "tests/stored/release-1", ROOT / "tests/stored/format-1")
    last = frame[frame.run.str.endswith("offline") & (frame.step == 46)].set_index("metric").value
    assert (frame.run.nunique(), last["eval/return_mean"], last["critic/q"]) == (7, -1449.651, 0.2698913)


def test_a_damaged_run_is_named_and_an_empty_one_has_no_rows(write_run, capsys):
    write_run([], status="failed")
    (write_run(seed=1) / "config.yaml").unlink()
    frame = lightsac.load_runs("runs")
    assert frame.empty and "value" in frame
    assert "Skipped the damaged run runs/001" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("folders", "metrics", "message"),
    [([], None, "at least one run"), ([["runs", 7]], None, "7 is not a run"), (["runs"], ["loss"], "loss/critic")],
)
def test_mistakes_are_refused(write_run, folders, metrics, message):
    write_run()
    with pytest.raises(lightsac.UserError, match=message):
        lightsac.load_runs(*folders, metrics=metrics)


def test_the_manuals_example(write_run, capsys):
    write_run([1, 10])
    write_run([1, 30], seed=1)
    page = (ROOT / "docs/reports.md").read_text("utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)))
    assert "20.0" in capsys.readouterr().out
