import json
from pathlib import Path

import pytest

from lightsac.core.errors import UserError


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("results.json", None),
        ("results.json", b'{"format_version": 1, "sta'),
        ("results.json", b"[]"),
        ("results.json", {"return_mean": "high"}),
        ("results.json", {"return_mean": float("nan")}),
        ("results.json", {"format_version": 99}),
        ("results.json", {"format_version": 2, "success_rate": float("inf")}),
        ("config.yaml", None),
        ("config.yaml", b""),
        ("config.yaml", b"algo: [\xff"),
        ("metrics.csv", None),
        ("metrics.csv", b""),
        ("metrics.csv", b"step,eval/return_mean\n1,2\n3"),
        ("metrics.csv", b"step,eval/return_mean\n1,two\n"),
        ("metrics.csv", b"time,eval/return_mean\n1,2\n"),
    ],
)
def test_a_damaged_run_is_named_and_skipped(write_run, report, name, content):
    write_run([40])
    file = write_run([0], seed=1) / name
    if content is None:
        file.unlink()
    elif isinstance(content, dict):
        file.write_text(json.dumps(json.loads(file.read_text()) | content))
    else:
        file.write_bytes(content)
    result = report()
    assert [(row.finished, row.return_mean) for row in result.summaries] == [(1, 40)]
    (note,) = result.notes
    assert f"{file.parent}: {name}" in note


def test_a_run_in_progress_or_failed_at_once_is_not_damaged(write_run, report):
    with (write_run([7], status="stopped") / "metrics.csv").open("a") as file:
        file.write("200,")
    (write_run([], seed=1, status="failed") / "metrics.csv").unlink()
    Path("runs/checkpoints").mkdir()
    result = report()
    assert result.notes == []
    assert [run.curves.keys() for run in result.groups[0].runs] == [{"eval/return_mean"}, set()]


def test_a_step_logged_twice_keeps_its_later_value(write_run, report):
    (write_run() / "metrics.csv").write_text("step,eval/return_mean\n1,10\n2,20\n1,11\n")
    curve = report().groups[0].runs[0].curves["eval/return_mean"]
    assert (curve.steps.tolist(), curve.values.tolist()) == ([1, 2], [11, 20])


def test_a_users_column_of_text_does_not_damage_a_run(write_run, report):
    write_run(logged={"phase": ["warm, up"], "flag": [True]})
    write_run(seed=1, logged={"phase": [2]})
    assert report().notes == []
    result = report(metrics=["phase", "flag"])
    assert [result.groups[0].last_values(name).tolist() for name in ("phase", "flag")] == [[2], [1]]
    assert "Left out phase" in result.notes[0]


def test_a_file_saved_by_a_spreadsheet_reads_the_same(write_run, report):
    (write_run() / "metrics.csv").write_bytes(b'\xef\xbb\xbf"eval/return_mean","step"\r\n7,100\r\n')
    assert report().groups[0].last_values("eval/return_mean").tolist() == [7]


@pytest.mark.parametrize("separator", [";", "\t", ", "])
def test_another_separator_is_named_and_not_misread(write_run, report, separator):
    (write_run() / "metrics.csv").write_text("step,eval/return_mean\n100,7\n".replace(",", separator))
    with pytest.raises(UserError, match="must be like step,eval/return_mean"):
        report()


def test_what_a_run_says_about_its_score_becomes_a_note(write_run, report):
    write_run(normalized_score_note="the time limit differs")
    write_run(seed=1, normalized_score_note="the time limit differs")
    write_run(algo="ppo")
    write_run(env="Ant-v5", normalized_score_note="no reference returns")
    assert report().notes == [
        "No normalised score (sac on Hopper-v5): the time limit differs.",
    ]


def test_nothing_to_report_is_refused_with_the_cause(write_run, report):
    with pytest.raises(UserError, match="runs is not a folder"):
        report()
    (write_run() / "config.yaml").unlink()
    with pytest.raises(UserError, match=r"(?s)No readable run in runs.*config\.yaml"):
        report()
