"""Charts as figures for a paper's column: PDF, SVG and pixels from one drawing."""

import io
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import EngFormatter, MaxNLocator
from PIL import Image

from lightsac.core.messages import activity
from lightsac.core.text import printable
from lightsac.report.charts import MOST_LINES, Chart, ChartLine
from lightsac.report.learning_curves import SUCCESS_RATE

FONT, POINTS, DPI = "DejaVu Sans", 8, 200
LEGEND_KEY, Y_AXIS = 36, 44  # points that they take beside a text
STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3, the default
    "svg.fonttype": "none",
    "svg.hashsalt": "lightsac",  # the same runs give the same bytes
    "font.size": POINTS,
    "font.sans-serif": [FONT, "Arial", "sans-serif"],  # for an SVG's viewer, which may lack the first
    "axes.titlesize": POINTS,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.markeredgewidth": 0.8,
}
# No two share a marker, and neighbours differ in dashes too, so lines can be told apart without colour.
# The first seven colours are Okabe and Ito's, for colour-blind readers.
LINE_STYLES: list[dict[str, Any]] = [
    {"color": colour, "marker": marker, "markersize": size, "linestyle": dashes}
    for colour, marker, size, dashes in zip(
        ["#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#808080", "#999933"],
        "os^DvPX*<>",
        [5.5, 5, 6.5, 4.8, 6.5, 7, 7, 9, 6.5, 6.5],
        ["-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.5, 1)), (0, (8, 2))] * 2,
        strict=True,
    )
]
HOLLOW: dict[str, Any] = {"linestyle": "", "markerfacecolor": "none", "markersize": 7, "zorder": 3}
BREAKS = (r"(?<= )", r"(?<=[=,/])|(?<=\.)(?!\d)", r"(?<=[_-])(?!\d)", "")  # where a line may end, the best first
MOST_TEXT_LINES = 6
TIME_UNITS = {"hours": 3600, "minutes": 60, "seconds": 1}


class RenderedChart(NamedTuple):
    chart: Chart
    pdf: bytes
    svg: bytes
    image: Image.Image


def missing_glyphs(charts: Sequence[Chart]) -> str:
    known = font_manager.get_font(font_manager.findfont(FONT)).get_charmap()
    texts = [text for chart in charts for text in (chart.title, chart.metric_name, *(x.name for x in chart.lines))]
    return "".join(sorted({character for character in printable("".join(texts)) if ord(character) not in known}))


def render_charts(charts: Sequence[Chart], width: float) -> list[RenderedChart]:
    """A method keeps its line style from chart to chart, while there are enough styles."""
    everywhere = list(dict.fromkeys(line.name for chart in charts for line in chart.lines))
    rendered = []
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings(), activity("Drawing") as work:
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the report has a note on them
        for chart in charts:
            names = everywhere if len(everywhere) <= MOST_LINES else [line.name for line in chart.lines]
            figure = draw_chart(chart, dict(zip(names, LINE_STYLES, strict=False)), width)
            canvas = FigureCanvasAgg(figure)
            canvas.draw()
            image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
            figure.set_layout_engine(None)  # laying it out costs as much as drawing it
            pdf, svg = io.BytesIO(), io.BytesIO()
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
            figure.savefig(svg, format="svg", metadata={"Date": None})
            rendered.append(RenderedChart(chart, pdf.getvalue(), svg.getvalue(), image))
            work.done = len(rendered) / len(charts)
    return rendered


def draw_chart(chart: Chart, styles: dict[str, dict[str, Any]], width: float) -> Figure:
    figure = Figure(dpi=DPI, layout="constrained")
    axes = figure.add_subplot()
    x_name, divisor = x_axis(chart)
    legend = [
        draw_line(axes, line._replace(x=line.x / divisor), styles[line.name], index / len(chart.lines))
        for index, line in enumerate(chart.lines)
    ]
    if sources := dict.fromkeys(source for line in chart.lines for source, *_ in line.published):
        legend.append((Line2D([], [], color="0.4", marker="o", **HOLLOW), f"hollow: published by {', '.join(sources)}"))
    if chart.data_return is not None:
        level = axes.axhline(chart.data_return, color="0.4", linestyle=":", linewidth=0.8)
        legend.append((level, "the data's mean return"))
    if chart.metric == SUCCESS_RATE:
        axes.set_ylim(-0.03, 1.03)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=chart.x != "seconds"))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if chart.x != "seconds":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(color="0.9", linewidth=0.5)

    room, plot_height = 72 * width - 8, min(0.62 * width, 2.8)
    title = wrapped(chart.title, room - Y_AXIS)
    axes.set(title=title, xlabel=wrapped(x_name, room - Y_AXIS), ylabel=wrapped(chart.metric_name, 60 * plot_height))
    labels = [wrapped(label, room - LEGEND_KEY) for _, label in legend]
    columns = max(1, min(len(labels), int(room // (max(map(text_width, labels)) + LEGEND_KEY))))
    keys = [key for key, _ in legend]
    spacing = {"handlelength": 2.8, "handletextpad": 0.5, "columnspacing": 1, "labelspacing": 0.3, "borderpad": 0}
    figure.legend(keys, labels, loc="outside lower center", ncols=columns, frameon=False, **spacing)
    text_lines = math.ceil(len(labels) / columns) + sum(text.count("\n") for text in [title, *labels])
    figure.set_size_inches(width, plot_height + 0.2 + 0.16 * text_lines)
    return figure


def draw_line(axes: Axes, line: ChartLine, style: dict[str, Any], stagger: float) -> tuple[Line2D, str]:
    """Returns its entry for the legend."""
    gap = math.ceil(len(line.x) / 6)
    marks: dict[str, Any] = {"markevery": (int(stagger * gap), gap), "markeredgecolor": "white", "markeredgewidth": 0.5}
    (key,) = axes.plot(line.x, line.mean, linewidth=1.2 if len(line.x) <= 100 else 0.8, **style | marks)
    if len(line.x) == 1:
        axes.vlines(line.x, line.mean - line.sd, line.mean + line.sd, color=style["color"], alpha=0.3, linewidth=3)
    else:
        axes.fill_between(line.x, line.mean - line.sd, line.mean + line.sd, color=style["color"], alpha=0.15, lw=0)
    for _, step, mean, sd in line.published:
        axes.errorbar(step, mean, sd, elinewidth=0.6, capsize=2, **style | HOLLOW)
    return key, line.name if line.finished else f"{line.name} (not finished)"


def x_axis(chart: Chart) -> tuple[str, int]:
    """Its name, and what to divide its values by."""
    if chart.x != "seconds":
        return chart.step_unit if chart.x == "steps" else chart.x, 1
    longest = max(line.x[-1] for line in chart.lines)
    unit = next((unit for unit, seconds in TIME_UNITS.items() if longest >= 3 * seconds), "seconds")
    return f"wall-clock time ({unit})", TIME_UNITS[unit]


def text_width(text: str) -> float:
    font = font_manager.FontProperties(family=[FONT], size=POINTS)
    return max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n"))


def wrapped(text: str, room: float) -> str:
    """In a few lines, none wider than `room` points."""
    lines = [""]
    for piece in pieces_within(printable(text), room, BREAKS):
        if text_width((lines[-1] + piece).rstrip()) <= room:
            lines[-1] += piece
        elif len(lines) < MOST_TEXT_LINES:
            lines.append(piece)
        else:
            lines[-1] = lines[-1].rstrip()[:-3] + "…"
            break
    return "\n".join(line.rstrip() for line in lines)


def pieces_within(text: str, room: float, breaks: Sequence[str]) -> Iterator[str]:
    """Split no finer than it takes for each to fit, so that a word breaks only if it is wider than a line."""
    if not breaks or text_width(text.rstrip()) <= room:
        yield text
        return
    for piece in filter(None, re.split(breaks[0], text)):
        yield from pieces_within(piece, room, breaks[1:])


def as_png_grid(images: Sequence[Image.Image]) -> bytes:
    if not images:
        figure, file = Figure((3, 0.5)), io.BytesIO()
        figure.text(0.5, 0.5, "No run has an evaluation yet.", ha="center", va="center")
        figure.savefig(file, format="png")
        return file.getvalue()
    columns, width = min(3, math.ceil(math.sqrt(len(images)))), images[0].width
    heights = [
        max(image.height for image in images[first : first + columns]) for first in range(0, len(images), columns)
    ]
    grid, file = Image.new("RGB", (columns * width, sum(heights)), "white"), io.BytesIO()
    for index, image in enumerate(images):
        grid.paste(image, (index % columns * width, sum(heights[: index // columns])))
    grid.save(file, "png")
    return file.getvalue()
