"""Learning curves: each seed's points as rows, and each group's mean and band as a chart."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from lightsac.report.comparisons import TaskComparison
from lightsac.report.groups import SeedGroup
from lightsac.report.intervals import mean_curve
from lightsac.report.runs import ACTION_ERROR, CURVES, RETURN, TD_ERROR
from lightsac.report.text_output import printable

AXIS_NAMES = {RETURN: "return", TD_ERROR: "held-out TD error", ACTION_ERROR: "held-out action error"}
MOST_CHARTS, MOST_LINES = 24, 10  # ten colours can be told apart
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "lightsac",  # the same runs give the same bytes
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}


class Chart(NamedTuple):
    comparison: TaskComparison
    metric: str
    groups: dict[str, SeedGroup]


def curve_rows(groups: Sequence[SeedGroup]) -> Iterator[list[Any]]:
    metrics = [name for name in CURVES if any(name in run.curves for group in groups for run in group.runs)]
    yield ["task", "method", "seed", "status", "step", *metrics]
    for group in groups:
        for run in group.runs:
            points = {name: dict(zip(*curve, strict=True)) for name, curve in run.curves.items()}
            for step in sorted(set().union(*points.values())):
                values = [points.get(name, {}).get(step) for name in metrics]
                short = [None if value is None else float(f"{value:.6g}") for value in values]
                yield [group.task_name, group.label, run.results.seed, run.results.status, int(step), *short]


def plan_charts(comparisons: Sequence[TaskComparison], notes: list[str]) -> list[Chart]:
    charts = []
    for comparison in comparisons:
        for metric in [RETURN] if comparison.main_group.task.env else [TD_ERROR, ACTION_ERROR]:
            drawn = [(name, g) for name, g in comparison.groups.items() if any(metric in r.curves for r in g.runs)]
            if len(drawn) > MOST_LINES:
                notes.append(f"The chart of {comparison.title} shows the best {MOST_LINES} of {len(drawn)} methods.")
            if drawn:
                charts.append(Chart(comparison, metric, dict(drawn[:MOST_LINES])))
    if len(charts) > MOST_CHARTS:
        notes.append(f"The first {MOST_CHARTS} of {len(charts)} charts are drawn. curves.csv holds every curve.")
    return charts[:MOST_CHARTS]


def colours(charts: Sequence[Chart]) -> list[dict[str, str]]:
    """A method keeps its colour from chart to chart, while there are enough colours."""
    everywhere = sorted({name for chart in charts for name in chart.groups})
    orders = [everywhere if len(everywhere) <= MOST_LINES else list(chart.groups) for chart in charts]
    return [{name: f"C{index}" for index, name in enumerate(order)} for order in orders]


def wrapped(text: str) -> str:
    return textwrap.fill(printable(text), 64, max_lines=2, placeholder=" …")


def draw(axes: Axes, chart: Chart, colour: dict[str, str]) -> None:
    for name, group in chart.groups.items():
        finished = [run.curves[chart.metric] for run in group.finished if chart.metric in run.curves]
        curves = finished or [run.curves[chart.metric] for run in group.runs if chart.metric in run.curves]
        steps, mean, sd = mean_curve(curves)
        label = wrapped(name) + ("" if finished else " (not finished)")
        line = ("-" if finished else "--") + ("o" if len(steps) == 1 else "")
        axes.plot(steps, mean, line, color=colour[name], label=label)
        axes.fill_between(steps, mean - sd, mean + sd, color=colour[name], alpha=0.18, linewidth=0)
    main_group = chart.comparison.main_group
    if chart.metric == RETURN and main_group.data_return is not None:
        axes.axhline(main_group.data_return, color="0.35", linestyle=":", label="the data's mean return")
    axes.set(
        title=wrapped(chart.comparison.title), xlabel=wrapped(main_group.step_unit), ylabel=AXIS_NAMES[chart.metric]
    )
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.25)
    labels = [str(line.get_label()) for line in axes.lines]
    columns = max(1, min(4, 64 // (max(map(len, labels)) + 6)))
    axes.legend(axes.lines, labels, loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=columns, frameon=False)


def picture(charts: Sequence[Chart], palettes: Sequence[dict[str, str]], kind: str) -> bytes:
    """The charts in a grid, as PNG or SVG."""
    columns = min(3, math.ceil(math.sqrt(len(charts)))) or 1
    rows = math.ceil(len(charts) / columns) or 1
    legend_height = 0.2 * max((sum(1 + len(name) // 64 for name in c.groups) for c in charts), default=0)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure((5.6 * columns, (3.6 + legend_height) * rows), layout="constrained")
        for index, (chart, palette) in enumerate(zip(charts, palettes, strict=True)):
            draw(figure.add_subplot(rows, columns, index + 1), chart, palette)
        if not charts:
            figure.text(0.5, 0.5, "No run has an evaluation yet.", ha="center")
        file = io.BytesIO()
        figure.savefig(file, format=kind, dpi=120, metadata={"Date": None} if kind == "svg" else None)
    return file.getvalue()
