"""The review's plots. What was done is grey, what the policy or a model gives is blue, and unsupported rows are red."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from lightsac.core.text import printable
from lightsac.policy.names import Signal, signals
from lightsac.review.modelled import Modelled
from lightsac.review.rows import Rows, action_values, reading_values
from lightsac.review.shadow import Shadow

LOGGED, OURS, UNSUPPORTED, LIMIT = "0.45", "#0b62c4", "#f4b6b0", "#b3261e"
MOST_ACTIONS, MOST_READINGS = 6, 8
ROW = "row of the later log"


def shadow_figure(rows: Rows, shadow: Shadow, near: slice) -> Figure:
    """The whole log, beside its rows `near`."""
    done, asked = action_values(rows.spec, rows.steps.action.numpy()), action_values(rows.spec, shadow.actions)
    shown = [*list(done)[:MOST_ACTIONS], *signals(rows.spec, "observation")[:MOST_READINGS]]
    figure, grid = _grid(len(shown), 2)
    for signal, pair in zip(shown, grid, strict=True):
        for axes, part in zip(pair, (slice(None), near), strict=True):
            x, starts = rows.number[part], rows.age[part] == 0
            logged = done[signal] if signal in done else reading_values(signal, rows.vectors)
            _line(axes, x, logged[part], LOGGED, starts)
            if signal in asked:
                _line(axes, x, asked[signal][part], OURS, starts)
            _shade(axes, x, ~shadow.supported[part])
            _describe(axes, signal, rows)
    for axes in grid[-1]:
        axes.set_xlabel(ROW)
    _legend(figure, "logged", "the policy would have asked for", [Patch(color=UNSUPPORTED, label="unsupported")])
    return figure


def in_charge_figure(rows: Rows, near: slice, moved: list[Signal], readings: np.ndarray, actions: np.ndarray) -> Figure:
    done, taken = action_values(rows.spec, rows.steps.action.numpy()), action_values(rows.spec, actions)
    panels = [(x, rows.vectors[:, x.column], readings[..., x.column]) for x in moved[:MOST_READINGS]]
    panels += [(x, done[x], taken[x]) for x in list(done)[:MOST_ACTIONS]]
    figure, grid = _grid(len(panels), 1, height=1.8)
    for (signal, logged, members), (axes,) in zip(panels, grid, strict=True):
        axes.plot(rows.number[near], logged[near], color=LOGGED, linewidth=0.9)
        _band(axes, rows.number[near], members)
        _describe(axes, signal, rows)
    grid[-1, 0].set_xlabel(ROW)
    _legend(figure, "logged", "with the policy in charge, in the models")
    return figure


def forecast_figure(rows: Rows, near: slice, modelled: Modelled) -> Figure:
    moved = modelled.moved[:MOST_READINGS]
    starts = np.arange(near.start, max(near.stop - modelled.horizon, near.start + 1), modelled.horizon)
    forecasts = np.concatenate([rows.vectors[starts][None], modelled.forecasts(starts)])
    x = rows.number[starts] + np.arange(len(forecasts))[:, None]
    figure, grid = _grid(len(moved), 1, height=1.8)
    for signal, (axes,) in zip(moved, grid, strict=True):
        axes.plot(rows.number[near], rows.vectors[near, signal.column], color=LOGGED, linewidth=0.9)
        axes.plot(x, forecasts[..., signal.column], color=OURS, linewidth=1.2, marker="o", markevery=[0], markersize=3)
        _describe(axes, signal, rows)
    grid[-1, 0].set_xlabel(ROW)
    _legend(figure, "logged", f"forecast over {modelled.horizon} steps, from each dot")
    return figure


def response_figure(modelled: Modelled) -> Figure:
    moved, actions = modelled.moved[:MOST_READINGS], signals(modelled.spec, "action")[:MOST_ACTIONS]
    figure, grid = _grid(len(moved), len(actions), height=2.0)
    for index, (action, column) in enumerate(zip(actions, grid.T, strict=True)):
        size, change = modelled.step_response(index)
        change = np.concatenate([np.zeros_like(change[:1]), change])
        for signal, axes in zip(moved, column, strict=True):
            axes.axhline(0, color=LOGGED, linewidth=0.6)
            _band(axes, np.arange(len(change)), change[..., signal.column])
            _title(axes, f"{signal.name}\nafter {action.name} rises by {size:g}")
        column[-1].set_xlabel("steps")
    return figure


def _grid(rows: int, columns: int, height: float = 1.3) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(10, 0.8 + height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, sharex="col", squeeze=False)


def _line(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, starts: np.ndarray) -> None:
    """It is broken where the log is."""
    cuts = np.flatnonzero(starts)
    x, y = np.insert(x, cuts, x[cuts]), np.insert(y.astype(float), cuts, np.nan)
    marker = "." if starts.mean() > 0.3 else None  # a stretch of one row draws no line
    axes.plot(x, y, color=colour, linewidth=0.8, drawstyle="steps-post", marker=marker, markersize=2)


def _band(axes: Axes, x: np.ndarray, members: np.ndarray) -> None:
    axes.fill_between(x, members.min(1), members.max(1), color=OURS, alpha=0.25, linewidth=0)
    axes.plot(x, members.mean(1), color=OURS, linewidth=1.2)


def _shade(axes: Axes, x: np.ndarray, flags: np.ndarray) -> None:
    """Each run has an edge, so that a single row shows among thousands."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    spans = [(x[first], x[end - 1] + 1 - x[first]) for first, end in edges]
    axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), color=UNSUPPORTED, linewidth=0.8, zorder=0)


def _describe(axes: Axes, signal: Signal, rows: Rows) -> None:
    _title(axes, signal.name)
    if 0 < len(signal.categories) <= 8:
        axes.set_yticks(range(len(signal.categories)), [printable(text)[:16] for text in signal.categories])
    limits = (rows.spec.names or {}).get("limits") or {}
    for limit in limits.get(signal.name, ()):
        if limit is not None:
            axes.axhline(limit, color=LIMIT, linestyle="--", linewidth=0.9)


def _title(axes: Axes, text: str) -> None:
    axes.set_title("\n".join(printable(line)[:70] for line in text.split("\n")[:2]), loc="left", fontsize=9)


def _legend(figure: Figure, logged: str, ours: str, others: Sequence[Patch] = ()) -> None:
    lines = [Line2D([], [], color=LOGGED, label=logged), Line2D([], [], color=OURS, label=ours)]
    figure.legend(handles=[*lines, *others], loc="outside upper left", ncols=3, frameon=False)
