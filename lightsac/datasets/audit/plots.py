"""Signals over time, and how well a log covers its actions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from lightsac.core.text import printable

_MOST_SIGNALS = 16
_MOST_ACTIONS = 6
_BINS = 900  # about one for each pixel
_CLOSE_UP = 300  # rows
_MOST_FITTED = 50_000


@dataclass
class Trace:
    name: str
    values: np.ndarray  # NaN where dead
    categories: list[str] | None = None
    marked: tuple[int, int] | None = None  # the first row and the length of a suspicious run


def signals_figure(signals: list[Trace], times: np.ndarray | None, breaks: np.ndarray) -> Figure:
    """The whole log beside its first rows. `breaks` are the rows that a gap follows."""
    shown, count = signals[:_MOST_SIGNALS], len(signals[0].values)
    in_order = times is not None and bool((np.diff(times) >= 0).all())
    x = times if times is not None and in_order else np.arange(count, dtype=np.float64)

    def axis(values: Any) -> Any:
        return (np.asarray(values) * 1e3).astype("datetime64[ms]") if in_order else values

    figure = Figure(figsize=(10, 0.7 + 1.15 * len(shown)), layout="constrained")
    grid = figure.subplots(len(shown), 2, sharex="col", squeeze=False, width_ratios=(2.2, 1))
    if len(shown) < len(signals):
        figure.suptitle(f"The first {len(shown)} of {len(signals):,} columns")
    # The range in each bin, so that a spike stays visible among a million rows.
    firsts = np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], _BINS, endpoint=False)))
    longest = breaks[np.argsort(x[breaks] - x[np.minimum(breaks + 1, count - 1)])[:100]] if in_order else ()
    for signal, (whole, close) in zip(shown, grid, strict=True):
        low, high = np.fmin.reduceat(signal.values, firsts), np.fmax.reduceat(signal.values, firsts)
        whole.vlines(axis(x[firsts]), low, high, linewidth=0.9)
        whole.plot(axis(x[firsts]), low, ".", axis(x[firsts]), high, ".", color="C0", markersize=1)
        for row in longest:
            whole.axvspan(*axis(x[row : row + 2]), color="0.82", linewidth=0.6)
        if signal.marked:
            whole.axvspan(*axis(x[[signal.marked[0], sum(signal.marked) - 1]]), color="C3", alpha=0.35)
        near, cuts = slice(_CLOSE_UP), breaks[breaks < min(_CLOSE_UP, count) - 1] + 1
        line = np.insert(signal.values[near].astype(np.float64), cuts, np.nan)
        close.plot(axis(np.insert(x[near], cuts, x[cuts])), line, linewidth=0.8, drawstyle="steps-post")
        _title(whole, signal.name)
        for axes in (whole, close):
            _label_categories(axes.yaxis, signal)
            axes.tick_params(labelsize=8)
    _title(grid[0, 1], f"the first {min(_CLOSE_UP, count)} rows")
    for axes in grid[-1]:
        if in_order:
            axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        else:
            axes.set_xlabel("row", fontsize=8)
    return figure


def coverage_figure(actions: list[Trace], observations: list[Trace]) -> Figure:
    """Each action alone, and against the three observations that it depends on most."""
    shown = actions[:_MOST_ACTIONS]
    count = len(shown[0].values)
    rows = np.unique(np.linspace(0, count - 1, min(_MOST_FITTED, 2_000_000 // (len(observations) or 1))).astype(int))
    numbers = [
        signal for signal in observations[:200] if not signal.categories and np.isfinite(signal.values[rows]).any()
    ]
    inputs = np.zeros((len(rows), len(numbers)))
    for place, signal in enumerate(numbers):
        inputs[:, place] = _standardised(signal.values[rows])
    figure = Figure(figsize=(10, 0.2 + 2.4 * len(shown)), layout="constrained")
    for action, (alone, *beside) in zip(shown, figure.subplots(len(shown), 4, squeeze=False), strict=True):
        values = action.values[rows].astype(np.float64)
        target = _standardised(values)
        left = target - inputs @ np.linalg.lstsq(inputs, target)[0]
        histogram(alone, action.name, values)
        _label_categories(alone.xaxis, action)
        if target.any():
            alone.set_xlabel(f"{left.std() / target.std():.0%} of its spread is left\nafter a linear fit", fontsize=8)
        for axes in beside[len(numbers) :]:
            axes.remove()
        for axes, place in zip(beside, np.argsort(-np.abs(inputs.T @ target)), strict=False):
            if not (both := np.isfinite(values) & np.isfinite(numbers[place].values[rows])).any():
                axes.remove()
                continue
            across = numbers[place].values[rows][both].astype(np.float64)
            axes.hist2d(
                across, values[both], (_edges(across), _edges(values[both])), cmin=1, norm="log", cmap="viridis"
            )
            _title(axes, f"by {numbers[place].name}")
            _label_categories(axes.yaxis, action)
            axes.tick_params(labelsize=8)
    return figure


def histogram(axes: Any, name: str, values: np.ndarray) -> None:
    if values.size > 20 * _MOST_FITTED:
        values = values[
            np.random.default_rng(0).integers(len(values), size=math.ceil(20 * _MOST_FITTED / values[0].size))
        ]
    values = values.astype(np.float64).ravel()
    if (values := values[np.isfinite(values)]).size:
        axes.stairs(*np.histogram(values, _edges(values)), fill=True)
    _title(axes, name)
    axes.tick_params(labelsize=8)


def _edges(values: np.ndarray) -> np.ndarray:
    low, high = values.min(), values.max()
    if high - low < 40 and abs(low) < 1e9 and (values == np.round(values)).all():
        return np.arange(low - 0.5, high + 1)
    margin = max(0.5, 1e-6 * abs(low)) if high - low <= 1e-9 * abs(low) else 0
    return np.linspace(low - margin, high + margin, 41)


def _standardised(values: np.ndarray) -> np.ndarray:
    live = values[np.isfinite(values)].astype(np.float64)
    return np.nan_to_num((values - live.mean()) / (live.std() or 1)) if live.size else np.zeros(len(values))


def _title(axes: Any, text: str) -> None:
    axes.set_title(printable(text)[:40], fontsize=9, loc="left", pad=3, parse_math=False)


def _label_categories(axis: Any, signal: Trace) -> None:
    if signal.categories and len(signal.categories) <= 6:
        axis.set_ticks(
            range(len(signal.categories)), [printable(text)[:10] for text in signal.categories], parse_math=False
        )
