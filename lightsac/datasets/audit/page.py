"""The audit as one HTML file with its plots inside."""

import base64
import io
import math
import warnings
from html import escape
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lightsac.core.text import printable
from lightsac.datasets.audit.facts import episode_lengths, features, summary_rows
from lightsac.datasets.audit.plots import Signal, coverage_figure, histogram, signals_figure
from lightsac.datasets.audit.survey import Survey, live_values, survey_summary, survey_table
from lightsac.datasets.log import Log

_MOST_PLOTS = 48
_STYLE = (
    "body{font:15px system-ui,sans-serif;max-width:62rem;margin:2rem auto;padding:0 1rem}"
    "td,th{text-align:left;padding:.15rem 1.2rem .15rem 0;vertical-align:top}img{max-width:100%}"
)


def as_page(log: Log, facts: dict[str, Any]) -> str:
    statistics = ("min", "max", "mean", "std")
    ranges = [(column["name"], *(f"{column[key]:.5g}" for key in statistics)) for column in facts["ranges"]]
    signals: dict[str, list[Signal]] = {"action": [], "reward": [], "observation": []}
    categories = {entry["name"]: entry["categories"] for role in signals for entry in (log.names or {}).get(role, ())}
    for role, name, values in features(log):
        signals[role] += [Signal(name, values, categories.get(name))] * (values.ndim == 1)
    every = [signal for group in signals.values() for signal in group]
    sections = {
        "Suspicious": _items(facts["warnings"]),
        "Notes": _items(facts["notes"]),
        "Read as": _table([(role, ", ".join(names)) for role, names in facts["columns"].items()]),
        "Episodes": _image(_episodes_figure(log), "Returns and lengths of the episodes"),
        "Signals": _image(signals_figure(every, None, np.flatnonzero(log.last[:-1])), "Each column, row by row"),
        "Coverage of the actions": _coverage(signals["action"], signals["observation"]),
        "Values": _image(_values_figure(log), "A histogram of each column"),
        "Ranges": _table([("", *statistics), *ranges]),
    }
    return _page(log.id, summary_rows(facts), sections)


def survey_page(found: Survey, facts: dict[str, Any]) -> str:
    signals = {
        name: Signal(name, live_values(found, name), column.categories, found.frozen.get(name))
        for name, column in found.signals().items()
    }
    others = [signal for name, signal in signals.items() if name not in found.actions and name not in found.echoes]
    sections = {
        "Suspicious": _items(facts["warnings"]),
        "Notes": _items(facts["notes"]),
        "Columns": _table(survey_table(facts)),
        "Signals": "<p>Gaps are grey, and a frozen run is red. Sentinel values are left out.</p>"
        + _image(signals_figure([*signals.values()], found.times, found.gaps), "Each column over time")
        if signals
        else "",
        "Coverage of the actions": _coverage([signals[name] for name in found.actions if name in signals], others)
        or "<p>Name the actions with data.columns.action to see it.</p>",
    }
    return _page(found.id, survey_summary(facts), sections)


def _page(title: str, summary: list[tuple[str, str]], sections: dict[str, str]) -> str:
    body = "".join(f"<h2>{heading}</h2>{content}\n" for heading, content in sections.items() if content)
    return (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{_text(title)}</title>'
        f"<style>{_STYLE}</style>\n<h1>{_text(title)}</h1>{_table(summary)}\n{body}</html>\n"
    )


def _coverage(actions: list[Signal], observations: list[Signal]) -> str:
    explanation = (
        "<p>A policy can learn only about actions that were tried. White marks what never was. A thin band means "
        "that the logged controller always did the same in the same state, so the log cannot show a better way.</p>"
    )
    return explanation + _image(coverage_figure(actions, observations), "Actions by observations") if actions else ""


def _text(text: str) -> str:
    return escape(printable(text))


def _items(texts: list[str]) -> str:
    return "<ul>" + "".join(f"<li>{_text(text)}</li>" for text in texts) + "</ul>" if texts else ""


def _table(rows: list[Any]) -> str:
    lines = [
        f"<tr><th>{_text(label)}</th>{''.join(f'<td>{_text(cell)}</td>' for cell in cells)}</tr>"
        for label, *cells in rows
    ]
    return f"<table>{''.join(lines)}</table>" if lines else ""


def _image(figure: Figure, description: str) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the table of ranges has every name in full
        figure.savefig(buffer, format="png", dpi=100)
    png = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/png;base64,{png}">'


def _episodes_figure(log: Log) -> Figure:
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    in_order, of_returns, of_lengths = figure.subplots(1, 3)
    returns, terminated = log.returns(), log.terminated[log.last]
    for label, chosen in {"truncated": ~terminated, "terminated": terminated}.items():
        in_order.plot(np.flatnonzero(chosen), returns[chosen], ".", markersize=4, label=label)
    in_order.set(xlabel="episode", ylabel="return")
    in_order.legend()
    histogram(of_returns, "return", returns)
    histogram(of_lengths, "length", episode_lengths(log))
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
