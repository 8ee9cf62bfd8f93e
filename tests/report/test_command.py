import base64
import csv
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from lightsac.__main__ import main
from lightsac.report.text_output import escape_latex, escape_markdown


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
    assert "<td>-200.0 ± 141.4</td>" in page
    assert not re.search(r'<script|<link|href=|src="(?!data:)', page)
    assert "| -200.0 ± 141.4 |" in Path("report/report.md").read_text()
    assert r"& -200.0 $\pm$ 141.4 &" in Path("report/report.tex").read_text()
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


def test_the_same_runs_give_the_same_files(write_run, report):
    for seed in range(6):
        write_run([seed, seed**2], seed=seed)
    assert report().files() == report().files()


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
    [(["--out", "runs/000/config.yaml"], "another folder"), (["--reach", "nan"], "finite")],
)
def test_bad_options_are_refused(write_run, capsys, options, message):
    write_run()
    with pytest.raises(SystemExit, match="2"):
        main(["report", "runs", *options])
    assert message in capsys.readouterr().err


def test_a_report_needs_no_training_library(write_run):
    write_run()
    code = "import sys; from lightsac.__main__ import main; main(['report', 'runs']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"matplotlib", "torch", "lightning", "hydra", "omegaconf"} & set(loaded) == {"matplotlib"}
