"""Which charts a report draws, and the lines in each."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lightsac.report.comparisons import TaskComparison
from lightsac.report.groups import SeedGroup
from lightsac.report.learning_curves import (
    ACTION_ERROR,
    EVALUATION_METRICS,
    NORMALIZED_SCORE,
    RETURN,
    SUCCESS_RATE,
    TD_ERROR,
    X_COLUMNS,
    mean_curve,
)
from lightsac.report.published import PublishedScore
from lightsac.report.text_output import first_few

METRIC_NAMES = {
    RETURN: "return",
    NORMALIZED_SCORE: "normalised score",
    SUCCESS_RATE: "success rate",
    TD_ERROR: "held-out TD error",
    ACTION_ERROR: "held-out action error",
}
MOST_CHARTS, MOST_LINES = 24, 10  # ten lines can be told apart


class ChartLine(NamedTuple):
    name: str
    finished: bool
    x: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    published: list[tuple[str, int, float, float | None]]  # source, step, mean and SD of what it reproduces


class Chart(NamedTuple):
    title: str
    metric: str
    x: str  # "steps", or one of X_COLUMNS
    step_unit: str
    data_return: float | None
    lines: list[ChartLine]
    chosen_name: str | None = None  # for the metric

    @property
    def metric_name(self) -> str:
        return self.chosen_name or METRIC_NAMES.get(self.metric, self.metric)


def plan_charts(
    comparisons: Sequence[TaskComparison],
    metrics: Sequence[str],
    x: str,
    published: Sequence[PublishedScore],
    notes: list[str],
) -> list[Chart]:
    planned = []
    without_x: dict[str, None] = {}
    for comparison in comparisons:
        for metric in metrics or usual_metrics(comparison):
            logged = {name: group for name, group in comparison.groups.items() if has_curves(group, metric)}
            drawn = {name: group for name, group in logged.items() if has_curves(group, metric, x)}
            without_x |= {f"{name} on {comparison.title}": None for name in logged if name not in drawn}
            if drawn:
                planned.append((comparison, metric, drawn))
    if without_x:
        notes.append(f"Not drawn, since metrics.csv has no {X_COLUMNS[x]}: {first_few(list(without_x))}.")
    if len(planned) > MOST_CHARTS:
        notes.append(f"The first {MOST_CHARTS} of {len(planned)} charts are drawn. curves.csv holds every curve.")
    charts = []
    for comparison, metric, drawn in planned[:MOST_CHARTS]:
        if len(drawn) > MOST_LINES:
            notes.append(
                f"The chart of {metric} on {comparison.title} shows {MOST_LINES} of {len(drawn)} methods: "
                "those that --method names, then the best."
            )
        lines = [chart_line(name, drawn[name], metric, x, published) for name in list(drawn)[:MOST_LINES]]
        main = comparison.main_group
        data_return = main.data_return if metric == RETURN else None
        charts.append(Chart(comparison.title, metric, x, main.step_unit, data_return, lines))
    return charts


def usual_metrics(comparison: TaskComparison) -> tuple[str, str]:
    evaluated = any(has_curves(group, RETURN) for group in comparison.groups.values())
    return (RETURN, SUCCESS_RATE) if evaluated else (TD_ERROR, ACTION_ERROR)


def columns_needed(metric: str, x: str) -> set[str]:
    return {metric, X_COLUMNS.get(x, metric)}


def has_curves(group: SeedGroup, metric: str, x: str = "steps") -> bool:
    return any(columns_needed(metric, x) <= run.curves.keys() for run in group.runs)


def chart_line(name: str, group: SeedGroup, metric: str, x: str, published: Sequence[PublishedScore]) -> ChartLine:
    usable = [run for run in group.runs if columns_needed(metric, x) <= run.curves.keys()]
    runs = [run for run in usable if run.finished] or usable
    x_curves = [run.curves[X_COLUMNS[x]] for run in runs if x in X_COLUMNS]
    points = [
        (score.publication.source, score.steps, *score.on_scale(None if metric == RETURN else group.task.reference)[:2])
        for score in published
        if score.group is group and score.reproduction == "yes"
        if x == "steps" and metric in (RETURN, NORMALIZED_SCORE)
    ]
    return ChartLine(name, runs[0].finished, *mean_curve([run.curves[metric] for run in runs], x_curves), points)


def curve_rows(groups: Sequence[SeedGroup], metrics: Sequence[str], x: str) -> Iterator[Sequence[Any]]:
    """curves.csv: every seed's values at each step that has one."""
    runs = [(group, run) for group in groups for run in group.runs]
    names = [name for name in dict.fromkeys([*EVALUATION_METRICS, *metrics]) if any(name in r.curves for _, r in runs)]
    x_column = [X_COLUMNS[x]] if x in X_COLUMNS and X_COLUMNS[x] not in names else []
    yield ["task", "method", "seed", "status", "step", *names, *x_column]
    for group, run in runs:
        curves = [run.curves.get(name) for name in names]
        steps = np.unique(np.concatenate([[], *(curve.steps for curve in curves if curve)]))
        columns = [np.where(np.isin(steps, c.steps), c.at(steps), np.nan) if c else steps * np.nan for c in curves]
        columns += [run.curves[name].at(steps) if name in run.curves else steps * np.nan for name in x_column]
        for step, *values in np.column_stack([steps, *columns]).tolist():
            short = [float(f"{value:.6g}") if value == value else None for value in values]
            yield [group.task_name, group.label, run.results.seed, run.results.status, int(step), *short]
