import shutil
import subprocess
from pathlib import Path

import pytest

from lightsac.__main__ import main
from lightsac.report.latex import MATH_SYMBOLS, as_latex_floats
from lightsac.report.report_table import ReportTable
from lightsac.report.tables import score_grid


def compile_article(body, packages="booktabs,graphicx"):
    """Returns the log."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    preamble = rf"\documentclass[twocolumn]{{article}}\usepackage{{{packages}}}"
    Path("paper.tex").write_text(rf"{preamble}\begin{{document}}Text. {body}\end{{document}}", "utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, stdin=subprocess.DEVNULL)
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log
    return log


def test_every_table_and_figure_fits_a_two_column_article(write_run):
    names = ["sac", f"[a_b] 5% & #1 ~^ \\x {{ <$> é {''.join(MATH_SYMBOLS)}"]
    for seed in range(3):
        for env in ("Hopper-v5", "Walker2d-v5"):
            for name in names:
                write_run([-seed, seed - 9], algo=name, env=env, seed=seed, reference=[0, 10])
    main(["report", "runs"])
    tables, figures = (sorted(Path("report/paper").glob(pattern)) for pattern in ("*.tex", "*.pdf"))
    assert (len(tables), len(figures)) == (6, 2)
    body = [rf"\begin{{table}}\centering\input{{{file}}}\end{{table}}" for file in tables]
    body += [rf"\begin{{figure}}\includegraphics[width=\columnwidth]{{{file}}}\end{{figure}}" for file in figures]
    assert "Overfull" not in compile_article("".join([*body, r"\input{report/report}"]))
    compile_article(r"\input{report/report}", packages="booktabs")


def test_a_long_table_goes_on_over_pages():
    rows = [{"Task": f"task {number // 4}", "Method": str(number)} for number in range(1000)]
    notes = [[f"A note on row {number}."] for number in range(1000)]
    text = as_latex_floats([ReportTable("Long", "", rows, notes)])
    assert text.count("A note on row") == 1000
    assert "too large" not in compile_article(text)


def test_the_grid_has_a_cell_for_each_task_and_method(write_run, report):
    for seed in (0, 1):
        write_run([3000 + 100 * seed], env="Ant-v5", seed=seed)
        write_run([-5 - seed], env="Reacher-v5", seed=seed)
    write_run([42], env="Ant-v5", algo="ppo")
    result = report(methods=[("sac", "SAC")], tasks=[("Reacher-v5", "Reacher")])
    assert score_grid(result.groups, "return_mean", []) == [
        ["", "SAC", "ppo"],
        ["Reacher", "-5.50 ± 0.71", "–"],
        ["Ant-v5", "3050 ± 71", "42.0"],
    ]
