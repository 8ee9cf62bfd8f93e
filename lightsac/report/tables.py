"""The contents of each of the report's tables."""

import math
from collections.abc import Sequence

import numpy as np

from lightsac.report.comparisons import Benchmark, TaskComparison, pairs
from lightsac.report.group_summary import GroupSummary
from lightsac.report.groups import SeedGroup
from lightsac.report.hyperparameters import as_overrides, varying_keys
from lightsac.report.intervals import (
    ConfidenceInterval,
    interquartile_mean,
    mean_across_tasks,
    mean_and_sd,
    probability_of_improvement,
)
from lightsac.report.published import PublishedScore
from lightsac.report.report_table import ReportTable

NO_VALUE = "n/a"


def format_alike(values: Sequence[float], whole_from: float = math.inf) -> list[str]:
    """All to the same decimal place, which shows at least two digits of the largest."""
    largest = round(max(map(abs, values)), 12)
    if largest >= 1e9 or 0 < largest < 1e-5:
        return [f"{value:.3g}" for value in values]
    decimals = 0 if largest >= whole_from else 1 if largest >= 10 else max(2, 1 - math.floor(math.log10(largest or 1)))
    return [f"{round(value, decimals) + 0:.{decimals}f}" for value in values]


def format_spread(mean: float | None, sd: float | None = None, whole_from: float = math.inf) -> str:
    return NO_VALUE if mean is None else " ± ".join(format_alike([mean] if sd is None else [mean, sd], whole_from))


def format_rounded(mean: float | None, sd: float | None) -> str:
    """As papers print a score, with no decimals in a large one."""
    return format_spread(mean, sd, whole_from=200)


def format_interval(value: float | None, low: float | None, high: float | None) -> str:
    if value is None or low is None or high is None:
        return format_spread(value)
    return "{} [{}, {}]".format(*format_alike([value, low, high]))


def format_probability(interval: ConfidenceInterval) -> str:
    return ("{:.2f}" if interval.low is None else "{:.2f} [{:.2f}, {:.2f}]").format(*interval)


def identity_cells(row: GroupSummary, name_units: bool) -> dict[str, str]:
    unit = f" {row.step_unit.replace('environment', 'env')}" if name_units else ""
    steps = "–".join(f"{count:,}" for count in sorted({row.steps or 0, row.longest_steps or 0}))
    counts = [str(row.finished)]
    counts += [f"{n} {what}" for what, n in {"unfinished": row.unfinished, "failed": row.failed}.items() if n]
    return {
        "Task": row.task,
        "Method": row.method,
        "Steps" if name_units else row.step_unit.capitalize(): (NO_VALUE if row.steps is None else steps + unit),
        "Seeds": " + ".join(counts),
    }


def reach_cell(row: GroupSummary) -> str:
    if row.reached is None:
        return NO_VALUE
    seeds = f"{row.reached} of {row.finished}"
    return f"reached by {seeds}" if row.median_steps_to_reach is None else f"{row.median_steps_to_reach:,.0f} ({seeds})"


def returns_table(summaries: Sequence[GroupSummary], reach: float | None) -> ReportTable:
    shown = [row for row in summaries if row.env]
    name_units = len({row.step_unit for row in shown}) > 1
    any_normalised = any(row.normalized_mean is not None for row in shown)
    any_success = any(row.success_rate_mean is not None for row in shown)
    rows = [
        identity_cells(row, name_units)
        | {
            "Last return": format_spread(row.return_mean, row.return_sd),
            "IQM [95% interval]": format_interval(row.return_iqm, row.return_iqm_low, row.return_iqm_high),
            "Normalised": format_spread(row.normalized_mean, row.normalized_sd) if any_normalised else "",
            "Success rate": format_spread(row.success_rate_mean, row.success_rate_sd) if any_success else "",
            "Best": format_spread(row.best_return_mean),
            "Data's return": "" if row.data_return is None else format_spread(row.data_return),
        }
        | ({} if reach is None else {f"Steps to {reach:g}": reach_cell(row)})
        for row in shown
    ]
    caption = (
        "The last evaluation of the finished seeds: mean ± SD, and interquartile mean (IQM) with its t interval, "
        "which is too narrow where a few seeds each either solve the task or fail. "
        "Best averages each seed's best evaluation, which flatters."
    )
    return ReportTable("Returns", caption, rows)


def holdout_table(summaries: Sequence[GroupSummary]) -> ReportTable:
    shown = [row for row in summaries if not row.env or (row.return_mean is None and row.action_error_mean is not None)]
    rows = [
        identity_cells(row, name_units=len({row.step_unit for row in shown}) > 1)
        | {
            "TD error": format_spread(row.td_error_mean, row.td_error_sd),
            "Action error": format_spread(row.action_error_mean, row.action_error_sd),
        }
        for row in shown
    ]
    caption = (
        "Runs with no return: mean ± SD on held-out data. These show fit, and do not rank policies; "
        "lightsac select does."
    )
    return ReportTable("Held-out errors", caption, rows)


def metrics_table(groups: Sequence[SeedGroup], metrics: Sequence[str]) -> ReportTable:
    rows = [
        {
            "Task": group.task_name,
            "Method": group.label,
            "Metric": metric,
            "Seeds": str(len(values)),
            "Last value": format_spread(*mean_and_sd(values)),
        }
        for group in groups
        for metric in metrics
        if len(values := group.last_values(metric))
    ]
    return ReportTable("Logged metrics", "The last finite value that each finished seed logged: mean ± SD.", rows)


def published_table(scores: Sequence[PublishedScore]) -> ReportTable:
    rows = []
    for score in scores:
        mean, sd, ours = score.on_scale(score.reference)
        rows.append(
            {
                "Task": score.group.task_name,
                "Method": score.group.label,
                "Score": "normalised" if score.reference else "return",
                "These runs": format_rounded(*mean_and_sd(ours)),
                "Published": format_rounded(mean, sd),
                "At step": f"{score.steps:,}",
                "Source": score.publication.source,
                "Reproduction": score.reproduction,
            }
        )
    caption = (
        "Mean ± SD over seeds. A reproduction has the published settings, data and number of steps. "
        "Its simulator may still differ, and it need not reach the published score."
    )
    return ReportTable("Published scores", caption, rows, [score.footnotes() for score in scores])


def normalized_scores(groups: Sequence[SeedGroup]) -> list[np.ndarray]:
    return [group.scores("normalized_score") for group in groups]


def benchmark_table(benchmarks: Sequence[Benchmark]) -> ReportTable:
    rows = [
        {
            "Tasks": benchmark.title,
            "Method": label,
            "Runs": str(sum(map(len, normalized_scores(groups)))),
            "Mean [95% interval]": format_interval(*mean_across_tasks(normalized_scores(groups))),
            "IQM [95% interval]": format_interval(*interquartile_mean(normalized_scores(groups))),
            "Set per task": ", ".join(varying_keys([group.settings for group in groups])),
        }
        for benchmark in benchmarks
        for label, groups in benchmark.methods.items()
    ]
    caption = (
        "Normalised last scores. Every task weighs the same, and the intervals allow for other seeds, not other tasks."
    )
    return ReportTable("Across tasks", caption, rows)


def improvement_table(comparisons: Sequence[TaskComparison], benchmarks: Sequence[Benchmark]) -> ReportTable:
    fields = [(c.title, {name: [group.scores()] for name, group in c.groups.items()}) for c in comparisons]
    fields += [(s.title, {name: normalized_scores(groups) for name, groups in s.methods.items()}) for s in benchmarks]
    rows = []
    for title, by_method in fields:
        means = {name: np.mean([s.mean() for s in scores]) for name, scores in by_method.items() if len(scores[0])}
        for ours, theirs in pairs(sorted(means, key=lambda name: -means[name])):
            interval = probability_of_improvement(by_method[ours], by_method[theirs])
            rows.append(
                {"Task": title, "A": ours, "B": theirs, "P(A > B) [95% interval]": format_probability(interval)}
            )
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


def score_grid(groups: Sequence[SeedGroup], score: str, published: Sequence[PublishedScore]) -> list[list[str]]:
    """Tasks against methods, as papers show one score, turned whichever way is narrower."""
    cells = {
        (g.task_name, g.label): format_rounded(*mean_and_sd(g.scores(score))) for g in groups if len(g.scores(score))
    }
    in_order = sorted((g for g in groups if (g.task_name, g.label) in cells), key=lambda g: (g.place, g.label))
    beside: dict[str, dict[str, None]] = {group.label: {} for group in in_order}
    for found in published:
        group, name = found.group, f"{found.group.label} ({found.publication.source})"
        final = all(run.results.steps == found.steps for run in group.finished)
        if (
            final
            and found.reproduction == "yes"
            and (group.task_name, group.label) in cells
            and score != "success_rate"
        ):
            reference = group.task.reference if score == "normalized_score" else None
            cells[group.task_name, name] = format_rounded(*found.on_scale(reference)[:2])
            beside[group.label][name] = None
    tasks = list(dict.fromkeys(task for task, _ in cells))
    methods = [name for label, sources in beside.items() for name in (label, *sources)]
    grid = [["", *methods], *([task, *(cells.get((task, method), "–") for method in methods)] for task in tasks)]
    return min(grid, list(map(list, zip(*grid, strict=True))), key=grid_width)


def grid_width(grid: list[list[str]]) -> int:
    return sum(2 + max(map(len, column)) for column in zip(*grid, strict=True))
