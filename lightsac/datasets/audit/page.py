"""The audit as one HTML file with its plots inside."""

import base64
import io
import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import Environment
from matplotlib.figure import Figure

from lightsac.core.text import printable
from lightsac.datasets.audit.facts import features, range_rows, role_rows, summary_rows
from lightsac.datasets.audit.plots import Trace, coverage_figure, histogram, signals_figure
from lightsac.datasets.audit.signals import excerpt
from lightsac.datasets.audit.survey import Survey, live_values, survey_summary, survey_table
from lightsac.datasets.log import Log

_MOST_PLOTS = 48
_PAGE = """\
<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{{ title }}</title>
<style>
body{font:15px system-ui,sans-serif;max-width:62rem;margin:2rem auto;padding:0 1rem}
td,th{text-align:left;padding:.15rem 1.2rem .15rem 0;vertical-align:top}img{max-width:100%}
</style>
<h1>{{ title }}</h1>
{% for section in sections if section.text or section.points or section.rows or section.figure %}
{% if section.heading %}<h2>{{ section.heading }}</h2>{% endif %}
{% if section.text %}<p>{{ section.text }}</p>{% endif %}
{% if section.points %}<ul>{% for point in section.points %}<li>{{ point }}</li>{% endfor %}</ul>{% endif %}
{% if section.rows %}<table>
{% for row in section.rows %}<tr><th>{{ row[0] }}</th>{% for cell in row[1:] %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table>{% endif %}
{% if section.figure %}
<img alt="{{ section.heading }}" src="data:image/png;base64,{{ png(section.figure) }}">
{% endif %}
{% endfor %}
</html>
"""


@dataclass
class Section:
    heading: str
    text: str = ""
    points: list[str] | None = None
    rows: list[Any] | None = None
    figure: Figure | None = None


def as_page(log: Log, facts: dict[str, Any]) -> str:
    traces: dict[str, list[Trace]] = {"action": [], "reward": [], "observation": []}
    entries = [*log.names["observation"], *log.names["action"]] if log.names else []
    categories = {entry["name"]: entry["categories"] for entry in entries}
    shown = excerpt(log)
    extent = f"The signals, coverage and values are of the first {len(shown):,} rows." if len(shown) < len(log) else ""
    for role, name, values in features(shown):
        if values.ndim == 1:
            traces[role].append(Trace(name, values, categories.get(name)))
    every = [trace for group in traces.values() for trace in group]
    sections = [
        Section("Roles", rows=role_rows(facts)),
        Section("Episodes", figure=_episodes_figure(log)),
        Section("Signals", extent, figure=signals_figure(every, None, np.flatnonzero(shown.last[:-1]))),
        _coverage(traces["action"], traces["observation"]),
        Section("Values", figure=_values_figure(shown)),
        Section("Ranges", rows=range_rows(facts["ranges"])),
    ]
    return _page(facts, summary_rows(facts), sections)


def survey_page(found: Survey, facts: dict[str, Any]) -> str:
    traces = {
        name: Trace(name, live_values(found, name), column.categories, found.frozen.get(name))
        for name, column in found.signals().items()
    }
    sections = [Section("Columns", rows=survey_table(facts))]
    if traces:
        key = "Gaps are grey, and a frozen run is red. Sentinel values are left out."
        sections.append(Section("Signals", key, figure=signals_figure([*traces.values()], found.times, found.gaps)))
    others = [trace for name, trace in traces.items() if name not in found.actions and name not in found.echoes]
    sections.append(_coverage([traces[name] for name in found.actions if name in traces], others))
    return _page(facts, survey_summary(facts), sections)


def _page(facts: dict[str, Any], summary: list[tuple[str, str]], sections: list[Section]) -> str:
    first = [Section("", rows=summary), Section("Suspicious", points=facts["warnings"])]
    first.append(Section("Notes", points=facts["notes"]))
    template = Environment(autoescape=True, trim_blocks=True, finalize=printable).from_string(_PAGE)
    return template.render(title=facts["id"], sections=first + sections, png=_png)


def _coverage(actions: list[Trace], observations: list[Trace]) -> Section:
    heading = "Coverage of the actions"
    if not actions:
        return Section(heading, "Name the actions with data.columns.action to see it.")
    explanation = (
        "A policy can learn only about actions that were tried. White marks what never was. A thin band means "
        "that the logged controller always did the same in the same state, so the log cannot show a better way."
    )
    return Section(heading, explanation, figure=coverage_figure(actions, observations))


def _png(figure: Figure) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the table of ranges has every name in full
        figure.savefig(buffer, format="png", dpi=100)
    return base64.b64encode(buffer.getvalue()).decode()


def _episodes_figure(log: Log) -> Figure:
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    in_order, of_returns, of_lengths = figure.subplots(1, 3)
    returns, terminated = log.returns(), log.terminated[log.last]
    for label, chosen in {"truncated": ~terminated, "terminated": terminated}.items():
        in_order.plot(np.flatnonzero(chosen), returns[chosen], ".", markersize=4, label=label)
    in_order.set(xlabel="episode", ylabel="return")
    in_order.legend()
    histogram(of_returns, "return", returns)
    histogram(of_lengths, "length", log.episode_lengths())
    return figure


def _values_figure(log: Log) -> Figure:
    columns = sorted(features(log), key=lambda feature: feature[0] == "observation")
    shown = columns[:_MOST_PLOTS]
    rows = math.ceil(len(shown) / 4)
    figure = Figure(figsize=(10, 0.3 + 1.8 * rows), layout="constrained")
    if len(shown) < len(columns):
        figure.suptitle(f"The first {len(shown)} of {len(columns):,} columns")
    for place, (_, name, values) in enumerate(shown, 1):
        histogram(figure.add_subplot(rows, 4, place), name, values)
    return figure
