"""The audit as one HTML file with its plots inside."""

import base64
import io
import math
import warnings
from html import escape
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lightsac.datasets.audit.facts import episode_lengths, features, summary_rows
from lightsac.datasets.log import Log

_MOST_PLOTS = 48
_MOST_VALUES = 1_000_000
_STYLE = (
    "body{font:15px system-ui,sans-serif;max-width:62rem;margin:2rem auto;padding:0 1rem}"
    "td,th{text-align:left;padding:.15rem 1.2rem .15rem 0;vertical-align:top}img{max-width:100%}"
)


def as_page(log: Log, facts: dict[str, Any]) -> str:
    statistics = ("min", "max", "mean", "std")
    ranges = [(column["name"], *(f"{column[key]:.5g}" for key in statistics)) for column in facts["ranges"]]
    sections = {
        "Suspicious": _items(facts["warnings"]),
        "Notes": _items(facts["notes"]),
        "Read as": _table([(role, ", ".join(names)) for role, names in facts["columns"].items()]),
        "Episodes": _image(_episodes_figure(log), "Returns and lengths of the episodes"),
        "Values": _image(_values_figure(log), "A histogram of each column"),
        "Ranges": _table([("", *statistics), *ranges]),
    }
    body = "".join(f"<h2>{title}</h2>{content}\n" for title, content in sections.items() if content)
    return (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{escape(log.id)}</title>'
        f"<style>{_STYLE}</style>\n<h1>{escape(log.id)}</h1>{_table(summary_rows(facts))}\n{body}</html>\n"
    )


def _items(texts: list[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(text)}</li>" for text in texts) + "</ul>" if texts else ""


def _table(rows: list[Any]) -> str:
    lines = [
        f"<tr><th>{escape(label)}</th>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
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
    _histogram(of_returns, "return", returns)
    _histogram(of_lengths, "length", episode_lengths(log))
    return figure


def _values_figure(log: Log) -> Figure:
    columns = sorted(features(log), key=lambda feature: feature[0] == "observation")
    shown = columns[:_MOST_PLOTS]
    rows = math.ceil(len(shown) / 4)
    figure = Figure(figsize=(10, 0.3 + 1.8 * rows), layout="constrained")
    if len(shown) < len(columns):
        figure.suptitle(f"The first {len(shown)} of {len(columns):,} columns")
    for place, (_, name, values) in enumerate(shown, 1):
        _histogram(figure.add_subplot(rows, 4, place), name, values)
    return figure


def _histogram(axes: Any, name: str, values: np.ndarray) -> None:
    if values.size > _MOST_VALUES:
        values = values[np.random.default_rng(0).integers(len(values), size=1 + _MOST_VALUES // values[0].size)]
    values = values.astype(np.float64).ravel()
    margin = max(0.5, 1e-6 * abs(values[0])) if np.ptp(values) <= 1e-9 * abs(values[0]) else 0
    axes.stairs(*np.histogram(values, 40, (values.min() - margin, values.max() + margin)), fill=True)
    axes.set_title(name[:32], fontsize=10, parse_math=False)
    axes.tick_params(labelsize=8)
