"""A run's learning curve: curve.png, and the figure behind `Run.plot`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.paths import atomic_write
from lightsac.run.metrics_file import MetricsFile, columns_of, series

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RETURN = "eval/return_mean"
CANDIDATES = {RETURN: "return", "holdout/action_error": "held-out action error", "policy/loss": "policy loss"}


def figure(
    files: Mapping[str, Path], title: str, unit: str, data_return: float | None, metric: str | None = None
) -> "Figure":
    """A line for each metrics.csv in `files`, under its label. Without `metric`, the first candidate that is logged."""
    from matplotlib.figure import Figure  # slow to import, and needed only at the end

    logged = sorted({name for path in files.values() for name in columns_of(path)})
    if metric is None:
        metric = next((name for name in CANDIDATES if name in logged), RETURN)
    elif metric not in logged:
        raise UserError(f"The run has not logged {metric}.{did_you_mean(metric, logged)} It has: {', '.join(logged)}.")
    drawing = Figure(figsize=(6.4, 4), layout="constrained")
    axes = drawing.subplots()
    for label, path in files.items():
        steps, values = series(path, metric)
        axes.plot(steps, values, marker="o", markersize=3, label=label)
        if metric == RETURN and len(files) == 1:
            sd_at = dict(zip(*series(path, "eval/return_std"), strict=True))
            sd = np.array([sd_at.get(step, 0.0) for step in steps])
            axes.fill_between(steps, values - sd, values + sd, alpha=0.2, label="± SD over episodes")
    if metric == RETURN and data_return is not None:
        axes.axhline(data_return, color="grey", linestyle="--", label="the data's mean")
    if metric == RETURN or len(files) > 1:
        axes.legend()
    axes.set_xlabel(unit)
    axes.set_ylabel(CANDIDATES.get(metric, metric), parse_math=False)
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    return drawing


def draw(metrics: MetricsFile, path: Path, title: str, unit: str, data_return: float | None) -> None:
    with atomic_write(path) as file:
        figure({"greedy policy": metrics.path}, title, unit, data_return).savefig(file, format="png", dpi=110)
