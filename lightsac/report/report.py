"""From run folders to the report's tables and files."""

from collections.abc import Sequence
from dataclasses import astuple, fields
from pathlib import Path

from lightsac.core.errors import UserError
from lightsac.core.paths import atomic_write
from lightsac.report import tables
from lightsac.report.charts import colours, curve_rows, picture, plan_charts
from lightsac.report.comparisons import benchmarks, comparisons
from lightsac.report.group_summary import GroupSummary, summarize
from lightsac.report.groups import group_runs
from lightsac.report.page import as_page
from lightsac.report.runs import read_runs
from lightsac.report.text_output import as_csv, as_latex, as_markdown, printable


class Report:
    def __init__(self, roots: Sequence[Path], reach: float | None = None, ignore: Sequence[str] = ()) -> None:
        self.notes: list[str] = []
        runs = read_runs(roots, self.notes)
        if not runs:
            problem = f"No readable run in {', '.join(map(str, roots))}. A run is a folder with a results.json."
            raise UserError("\n".join(map(printable, [problem, *self.notes])))
        if reach is not None and not any(run.results.env for run in runs):
            raise UserError("--reach needs returns, and none of these runs has an environment. Leave it out.")
        self.groups = group_runs(runs, ignore, self.notes)
        self.summaries = [summarize(group, reach) for group in self.groups]
        within_tasks, across_tasks = comparisons(self.groups), benchmarks(self.groups, self.notes)
        self.charts = plan_charts(within_tasks, self.notes)
        candidates = [
            tables.returns_table(self.summaries, reach),
            tables.holdout_table(self.summaries),
            tables.benchmark_table(across_tasks),
            tables.improvement_table(within_tasks, across_tasks),
        ]
        self.tables = [table for table in candidates if table.rows]

    def files(self) -> dict[str, bytes]:
        texts = {
            "report.md": as_markdown(self.tables, self.notes),
            "report.tex": as_latex(self.tables),
            "report.csv": as_csv([[field.name for field in fields(GroupSummary)], *map(astuple, self.summaries)]),
            "report.html": as_page(self.tables, self.charts, tables.settings_table(self.groups), self.notes),
            "curves.csv": as_csv(curve_rows(self.groups)),
        }
        grid = picture(self.charts, colours(self.charts), "png")
        return {name: text.encode() for name, text in texts.items()} | {"curves.png": grid}

    def write(self, folder: Path) -> None:
        files = self.files()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                with atomic_write(folder / name) as file:
                    file.write(content)
        except OSError as error:
            raise UserError(
                f"Cannot write the report to {folder}: {error.strerror}. Give another folder with --out."
            ) from error
