"""From run folders to the report's tables and files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import astuple, fields
from itertools import count
from pathlib import Path
from typing import Any

from lightsac.core.errors import UserError
from lightsac.report import tables
from lightsac.report.charts import curve_rows, plan_charts
from lightsac.report.comparisons import benchmarks, task_comparisons
from lightsac.report.figures import RenderedChart, as_png_grid, missing_glyphs
from lightsac.report.group_summary import GroupSummary, summarize
from lightsac.report.groups import group_runs
from lightsac.report.intervals import mean_and_sd
from lightsac.report.latex import as_latex_floats, as_latex_grid, as_latex_table
from lightsac.report.learning_curves import X_COLUMNS
from lightsac.report.naming import Renames, renamed, with_named_axes
from lightsac.report.page import as_html
from lightsac.report.published import published_scores
from lightsac.report.run_notes import notes_on_runs
from lightsac.report.runs import read_runs, require_logged
from lightsac.report.text_output import as_csv, as_markdown

GRID_FILES = {"return_mean": "grid-return", "normalized_score": "grid-normalised", "success_rate": "grid-success-rate"}


class ReportContents:
    def __init__(
        self,
        roots: Sequence[Path],
        reach: float | None = None,
        ignore: Sequence[str] = (),
        metrics: Sequence[str] = (),
        x: str = "steps",
        methods: Renames = (),
        tasks: Renames = (),
        axes: Renames = (),
    ) -> None:
        self.notes: list[str] = []
        self.metrics, self.x = list(dict.fromkeys(metrics)), x
        columns = [*metrics, X_COLUMNS[x]] if x in X_COLUMNS else metrics
        runs = read_runs(roots, columns, self.notes)
        require_logged(runs, columns)
        if reach is not None and not any(run.results.env for run in runs):
            raise UserError("--reach needs returns, and none of these runs has an environment. Leave it out.")
        self.groups = renamed(group_runs(runs, ignore, self.notes), methods, tasks)
        self.notes += notes_on_runs(self.groups)
        self.summaries = [summarize(group, reach) for group in self.groups]
        self.published = published_scores(self.groups)
        within_tasks, across_tasks = task_comparisons(self.groups), benchmarks(self.groups, self.notes)
        self.charts = with_named_axes(plan_charts(within_tasks, self.metrics, x, self.published, self.notes), axes)
        if missing := missing_glyphs(self.charts):
            self.notes.append(f"The font of the PDF and PNG figures lacks {missing}. The SVG figures show them.")
        candidates = [
            tables.returns_table(self.summaries, reach),
            tables.holdout_table(self.summaries),
            tables.metrics_table(self.groups, self.metrics),
            tables.published_table(self.published),
            tables.benchmark_table(across_tasks),
            tables.improvement_table(within_tasks, across_tasks),
        ]
        self.tables = [table for table in candidates if table.rows]

    def summary_rows(self) -> Iterator[list[Any]]:
        added = [f"{metric}:{statistic}" for metric in self.metrics for statistic in ("mean", "sd")]
        yield [*(field.name for field in fields(GroupSummary)), *added]
        for group, summary in zip(self.groups, self.summaries, strict=True):
            yield [*astuple(summary), *(x for metric in self.metrics for x in mean_and_sd(group.last_values(metric)))]

    def html(self, charts: Sequence[RenderedChart], is_whole: bool) -> str:
        return as_html(self.tables, charts, tables.settings_table(self.groups), self.notes, is_whole)

    def files(self, charts: Sequence[RenderedChart]) -> dict[str, bytes]:
        """By path within the report's folder."""
        texts = {
            "report.md": as_markdown(self.tables, self.notes),
            "report.tex": as_latex_floats(self.tables),
            "report.csv": as_csv(self.summary_rows()),
            "report.html": self.html(charts, is_whole=True),
            "curves.csv": as_csv(curve_rows(self.groups, self.metrics, self.x)),
        }
        texts |= {f"paper/{slug(table.title)}.tex": as_latex_table(table) for table in self.tables}
        for score, name in GRID_FILES.items():
            if len(grid := tables.score_grid(self.groups, score, self.published)) > 1:
                texts[f"paper/{name}.tex"] = as_latex_grid(grid)
        pictures = {"curves.png": as_png_grid([chart.image for chart in charts])} | figure_files(charts)
        return {name: text.encode(errors="backslashreplace") for name, text in texts.items()} | pictures


def slug(text: str) -> str:
    """A name that any file system and \\includegraphics take."""
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:80].rstrip("-")


def figure_files(charts: Sequence[RenderedChart]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for chart, pdf, svg, _ in charts:
        parts = [slug(chart.title), slug(chart.metric_name), "" if chart.x == "steps" else f"by-{chart.x}"]
        stem = "paper/" + ("-".join(filter(None, parts)) or "chart")
        stems = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        free = next(name for name in stems if f"{name}.pdf" not in files)
        files |= {f"{free}.pdf": pdf, f"{free}.svg": svg}
    return files
