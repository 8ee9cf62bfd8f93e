import base64
import csv
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from lightsac.__main__ import main
from lightsac.report.latex import escape_latex
from lightsac.report.text_output import escape_markdown


def rows(name):
    with Path("report", name).open(newline="") as file:
        return list(csv.DictReader(file))


def chart_texts():
    (svg,) = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', Path("report/report.html").read_text())
    return list(ElementTree.fromstring(base64.b64decode(svg)).itertext())


def test_every_output_holds_the_same_figures(write_run, capsys):
    write_run([-900, -100])
    write_run([-800, -300], seed=1)
    write_run([-700], algo="ppo", status="stopped")
    main(["report", "runs", "--reach", "-200"])
    assert "-200.0 ± 141.4" in capsys.readouterr().out
    page = Path("report/report.html").read_text()
    assert ">-200.0 ± 141.4</td>" in page
    assert not re.search(r'<script|<link|href="(?!#)|src="(?!data:)', page)
    assert "| -200.0 ± 141.4 |" in Path("report/report.md").read_text()
    assert r"& $-$200.0 $\pm$ 141.4 &" in Path("report/report.tex").read_text()
    assert [(row["method"], row["return_mean"], row["reached"]) for row in rows("report.csv")] == [
        ("ppo", "", ""),
        ("sac", "-200", "1"),
    ]
    assert [list(row.values())[1:] for row in rows("curves.csv")[:3]] == [
        ["ppo", "0", "stopped", "100", "-700"],
        ["sac", "0", "finished", "100", "-900"],
        ["sac", "0", "finished", "200", "-100"],
    ]
    assert {"sac", "ppo (not finished)", "environment steps"} <= set(chart_texts())
    assert Path("report/curves.png").read_bytes().startswith(b"\x89PNG")


def test_the_same_runs_give_the_same_files(write_run, files):
    for seed in range(6):
        write_run([seed, seed**2], seed=seed)
    assert files() == files()


def test_runs_without_any_evaluation_still_give_a_report(write_run):
    write_run([], status="failed")
    main(["report", "runs"])
    assert [(row["finished"], row["failed"]) for row in rows("report.csv")] == [("0", "1")]


def test_names_stay_text(write_run, capsys):
    name = "=<b>a|b</b> $\\bad{$ 100%\n\x1b"
    write_run(algo=name)
    main(["report", "runs"])
    spelled = r"=<b>a|b</b> $\bad{$ 100%\n\x1b"
    assert spelled in capsys.readouterr().out
    assert spelled in chart_texts()
    assert rows("report.csv")[0]["method"] == rows("curves.csv")[0]["method"] == f"'{spelled}"
    assert "<b>" not in Path("report/report.html").read_text()
    assert r"=\<b\>a\|b\</b\> \$\\bad{\$ 100%" in Path("report/report.md").read_text()
    assert r"\$\textbackslash{}bad\{\$ 100\%" in Path("report/report.tex").read_text()


def test_markup_characters_are_escaped_where_they_would_act():
    assert escape_markdown("td3_bc [64,64] _a_ *b* [c](d)") == r"td3_bc [64,64] \_a\_ \*b\* [c\](d)"
    assert escape_latex("[a_b] & #1 ~^ --x") == r"{[}a\_b{]} \& \#1 \textasciitilde{}\textasciicircum{} -{}-x"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "runs/000/config.yaml"], "another folder"),
        (["--reach", "nan"], "finite"),
        (["--width", "nan"], "from 2 to 12"),
        (["--width", "240"], "inches"),
        (["--metric", "loss/critc"], "Did you mean loss/critic?"),
        (["--x", "seconds"], "No run has numbers for speed/seconds"),
        (["--method", "SAC", "ours"], "There are: 'ppo'; 'sac'"),
        (["--method", "sac", " "], "empty name"),
        (["--method", "sac", "a", "--method", "sac", "b"], "twice"),
        (["--method", "sac", "ppo"], "two methods on Hopper-v5"),
        (["--task", "Hopper-v4", "Hopper"], "Did you mean Hopper-v5?"),
        (["--task", "Hopper-v5", "Pendulum-v1"], "two tasks"),
    ],
)
def test_bad_options_are_refused(write_run, capsys, options, message):
    write_run()
    write_run(algo="ppo")
    write_run(env="Pendulum-v1")
    with pytest.raises(SystemExit, match="2"):
        main(["report", "runs", *options])
    assert message in capsys.readouterr().err
    assert not Path("report").exists()


def test_the_released_columns_keep_their_places(write_run):
    write_run()
    main(["report", "runs", "--metric", "loss/critic"])
    released = """task method env dataset dataset_hash data_return steps step_unit finished unfinished failed
        return_mean return_sd return_iqm return_iqm_low return_iqm_high best_return_mean normalized_mean
        normalized_sd td_error_mean td_error_sd action_error_mean action_error_sd reached median_steps_to_reach"""
    assert list(rows("report.csv")[0])[:25] == released.split()
    assert list(rows("curves.csv")[0])[:6] == ["task", "method", "seed", "status", "step", "eval/return_mean"]


def test_any_metric_against_the_clock(write_run):
    for seed, (seconds, q) in enumerate([([600, 1200], [1, 2]), ([1000, 2000], [3, 6])]):
        write_run([0, 0], seed=seed, logged={"speed/seconds": seconds, "my q": q})
    main(["report", "runs", "--metric", "my q", "--x", "seconds"])
    assert {"my q", "wall-clock time (minutes)"} <= set(chart_texts())
    assert Path("report/paper/hopper-v5-my-q-by-seconds.pdf").exists()
    assert rows("report.csv")[0]["my q:mean"] == "4"
    assert [(row["my q"], row["speed/seconds"]) for row in rows("curves.csv")[2:]] == [("3", "1000"), ("6", "2000")]


def test_an_axis_takes_the_chosen_name(write_run, capsys):
    write_run([0, 0], logged={"critic/q": [1, 2]})
    main(["report", "runs", "--metric", "critic/q", "--axis", "critic/q", "Mean Q"])
    assert "Mean Q" in chart_texts() and Path("report/paper/hopper-v5-mean-q.pdf").exists()
    with pytest.raises(SystemExit):
        main(["report", "runs", "--axis", "critic/q", "Mean Q"])
    assert "--axis: nothing has the label 'critic/q'. There are: 'return'." in capsys.readouterr().err


def test_the_manuals_smallest_run_folder_is_enough():
    page = (Path(__file__).parents[2] / "docs/reports.md").read_text("utf-8")
    Path("theirs").mkdir()
    for name, text in re.findall(r"`([\w.]+)`[^`]*:\n\n```\w+\n(.*?)```", page.partition("## Other lib")[2], re.S):
        Path("theirs", name).write_text(text)
    main(["report", "theirs"])
    assert [(row["method"], row["eval/return_mean"]) for row in rows("curves.csv")] == [
        ("td3", "-640"),
        ("td3", "-155"),
    ]


def test_chosen_names_and_order_hold_in_every_output(write_run):
    for score, algo in enumerate(["sac", "bc", "cql", "iql"]):
        write_run([score], algo=algo)
    main(["report", "runs", "--method", "sac", "Ours", "--method", "cql", "CQL", "--task", "Hopper-v5", "Hop"])
    order = ["Ours", "CQL", "bc", "iql"]
    for name in ("report.csv", "curves.csv"):
        assert [(row["task"], row["method"]) for row in rows(name)] == [("Hop", method) for method in order]
    for name in ("report.md", "report.html", "report.tex", "paper/grid-return.tex"):
        assert re.findall(r"\b(?:Ours|CQL|bc|iql)\b", Path("report", name).read_text())[:4] == order
    assert [text for text in chart_texts() if text in order] == ["Ours", "CQL", "iql", "bc"]


def test_a_report_needs_no_training_library(write_run):
    write_run()
    code = "import sys; from lightsac.__main__ import main; main(['report', 'runs']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"matplotlib", "torch", "lightning", "hydra", "omegaconf"} & set(loaded) == {"matplotlib"}
