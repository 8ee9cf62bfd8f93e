"""The report's tables, as plain text cells that each format escapes in its own way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from lightsac.report.comparisons import Benchmark, TaskComparison, pairs
from lightsac.report.group_summary import GroupSummary
from lightsac.report.groups import SeedGroup
from lightsac.report.hyperparameters import as_overrides, varying_keys
from lightsac.report.intervals import ConfidenceInterval, iqm, probability_of_improvement

NO_VALUE = "n/a"
TEXT_COLUMNS = {"Task", "Tasks", "Method", "A", "B", "Set per task", "Settings"}


@dataclass
class ReportTable:
    title: str
    caption: str
    rows: list[dict[str, str]]  # an empty cell has nothing to say, and a column of them is left out

    def columns(self) -> list[str]:
        return [name for name in self.rows[0] if any(row[name] for row in self.rows)]

    def cells(self) -> list[list[str]]:
        """The heading, then the rows."""
        columns = self.columns()
        return [columns, *([row[name] for name in columns] for row in self.rows)]

    def is_text(self) -> list[bool]:
        return [name in TEXT_COLUMNS for name in self.columns()]


def by_task(rows: Sequence[list[str]]) -> Iterator[tuple[str, list[list[str]]]]:
    """The rows under their first cell. A screen is too narrow to repeat it in each."""
    for task, members in groupby(rows, key=lambda row: row[0]):
        yield task, [row[1:] for row in members]


def number(value: float | None) -> str:
    if value is None:
        return NO_VALUE
    return f"{value:.1f}" if 10 <= abs(value) < 1e9 else f"{round(value, 12) + 0:.3g}"


def spread(mean: float | None, sd: float | None) -> str:
    return number(mean) if sd is None else f"{number(mean)} ± {number(sd)}"


def interval(value: float | None, low: float | None, high: float | None) -> str:
    return number(value) if low is None else f"{number(value)} [{number(low)}, {number(high)}]"


def chance(estimate: ConfidenceInterval) -> str:
    return ("{:.2f}" if estimate.low is None else "{:.2f} [{:.2f}, {:.2f}]").format(*estimate)


def identity_cells(row: GroupSummary, name_units: bool) -> dict[str, str]:
    unit = f" {row.step_unit}" if name_units else ""
    counts = [str(row.finished)]
    counts += [f"{n} {what}" for what, n in {"unfinished": row.unfinished, "failed": row.failed}.items() if n]
    return {
        "Task": row.task,
        "Method": row.method,
        "Steps" if name_units else row.step_unit.capitalize(): (
            NO_VALUE if row.steps is None else f"{row.steps:,}{unit}"
        ),
        "Seeds": " + ".join(counts),
    }


def reach_cell(row: GroupSummary) -> str:
    if row.reached is None:
        return NO_VALUE
    median = "not reached" if row.median_steps_to_reach is None else f"{row.median_steps_to_reach:,.0f}"
    return f"{median} ({row.reached} of {row.finished})"


def returns_table(summaries: Sequence[GroupSummary], reach: float | None) -> ReportTable:
    shown = [row for row in summaries if row.env]
    name_units = len({row.step_unit for row in shown}) > 1
    rows = [
        identity_cells(row, name_units)
        | {
            "Last return": spread(row.return_mean, row.return_sd),
            "IQM [95% interval]": interval(row.return_iqm, row.return_iqm_low, row.return_iqm_high),
            "Normalised": spread(row.normalized_mean, row.normalized_sd),
            "Best": number(row.best_return_mean),
            "Data's return": "" if row.data_return is None else number(row.data_return),
        }
        | ({} if reach is None else {f"Steps to {reach:g}": reach_cell(row)})
        for row in shown
    ]
    caption = (
        "The last evaluation of the finished seeds: mean ± SD, and interquartile mean with its bootstrap "
        "interval. Best averages each seed's best evaluation, which flatters. "
        "Normalised needs reference scores."
    )
    return ReportTable("Returns", caption, rows)


def holdout_table(summaries: Sequence[GroupSummary]) -> ReportTable:
    rows = [
        identity_cells(row, name_units=False)
        | {
            "TD error": spread(row.td_error_mean, row.td_error_sd),
            "Action error": spread(row.action_error_mean, row.action_error_sd),
        }
        for row in summaries
        if not row.env
    ]
    caption = (
        "Runs with no environment: mean ± SD on held-out data. These show fit, and do not rank policies; "
        "lightsac select does."
    )
    return ReportTable("Held-out errors", caption, rows)


def normalized(groups: Sequence[SeedGroup]) -> list[np.ndarray]:
    return [group.scores("normalized_score") for group in groups]


def benchmark_table(benchmarks: Sequence[Benchmark]) -> ReportTable:
    rows = [
        {
            "Tasks": benchmark.title,
            "Method": label,
            "Runs": str(sum(map(len, normalized(groups)))),
            "Mean": number(float(np.mean([scores.mean() for scores in normalized(groups)]))),
            "IQM [95% interval]": interval(*iqm(normalized(groups))),
            "Set per task": ", ".join(varying_keys([group.settings for group in groups])),
        }
        for benchmark in benchmarks
        for label, groups in benchmark.methods.items()
    ]
    caption = "Normalised last scores. Every task weighs the same, and the bootstrap redraws seeds within each."
    return ReportTable("Across tasks", caption, rows)


def improvement_table(comparisons: Sequence[TaskComparison], benchmarks: Sequence[Benchmark]) -> ReportTable:
    fields = [(c.title, {name: [group.scores()] for name, group in c.groups.items()}) for c in comparisons]
    fields += [(s.title, {name: normalized(groups) for name, groups in s.methods.items()}) for s in benchmarks]
    rows = []
    for title, strata in fields:
        means = {name: np.mean([s.mean() for s in scores]) for name, scores in strata.items() if len(scores[0])}
        for ours, theirs in pairs(sorted(means, key=lambda name: -means[name])):
            estimate = probability_of_improvement(strata[ours], strata[theirs])
            rows.append({"Task": title, "A": ours, "B": theirs, "P(A > B) [95% interval]": chance(estimate)})
    caption = "How often a seed of A ends above a seed of B. An interval that holds 0.5 leaves the order open."
    return ReportTable("Probability of improvement", caption, rows)


def settings_table(groups: Sequence[SeedGroup]) -> ReportTable:
    keys = varying_keys([group.settings for group in groups])
    rows = [
        {
            "Task": group.task_name,
            "Method": group.label,
            "Settings": as_overrides(group.settings, (key for key in keys if key in group.settings)),
        }
        for group in groups
        if keys
    ]
    return ReportTable("Settings that differ", "Every difference, also those that follow from the algorithm.", rows)
