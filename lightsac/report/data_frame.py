"""Run folders as one tidy pandas DataFrame."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml

from lightsac.core.errors import notice
from lightsac.core.keys import flatten
from lightsac.core.migration.reports import BEFORE_THE_SETTING_EXISTED
from lightsac.core.text import printable
from lightsac.report.groups import SeedGroup, group_runs
from lightsac.report.hyperparameters import OFF, varying_keys
from lightsac.report.learning_curves import X_COLUMNS
from lightsac.report.run_notes import notes_on_runs
from lightsac.report.runs import Folders, LoggedRun, as_paths, read_runs, require_logged

if TYPE_CHECKING:
    import pandas


def load_runs(*folders: Folders, metrics: str | Sequence[str] | None = None) -> "pandas.DataFrame":
    """A row for each value that the runs in `folders` logged, or for those of `metrics` alone.

    The columns are run, task, method, algo, env, dataset, seed, status, step_unit, step, updates, seconds, metric and
    value, and then config.KEY for each setting that differs between the methods.
    """
    import pandas as pd  # slow to import

    chosen = None if metrics is None else [metrics] if isinstance(metrics, str) else list(metrics)
    notes: list[str] = []
    columns = None if chosen is None else [*chosen, *X_COLUMNS.values()]
    found = read_runs(as_paths(folders), columns, notes)
    require_logged(found, chosen or ())
    groups = group_runs(found, (), notes)
    for note in notes + notes_on_runs(groups):
        notice(printable(note))

    runs = [(group, run) for group in groups for run in group.runs]
    curves = [
        (index, run, name)
        for index, (_, run) in enumerate(runs)
        for name in run.curves
        if (name not in X_COLUMNS.values() if chosen is None else name in chosen)
    ]
    lengths = np.array([len(run.curves[name].steps) for _, run, name in curves], int)
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    for _, run, name in curves:
        steps, values = run.curves[name]
        parts["step"].append(steps)
        parts["value"].append(values)
        for x, column in X_COLUMNS.items():
            parts[x].append(run.curves[column].at(steps) if column in run.curves else steps * np.nan)

    def joined(name: str) -> np.ndarray:
        return np.concatenate([[], *parts.pop(name, [])])

    def for_each_run(rows: list[dict[str, Any]]) -> dict[str, Any]:
        """Categories take a byte or two for each row, of which a large sweep has millions."""
        return {name: pd.Categorical([row[name] for row in rows])[run_of_row] for name in rows[0]}

    run_of_row = np.array([index for index, _, _ in curves], np.int32).repeat(lengths)
    keys = varying_keys([group.settings for group in groups])
    frame = for_each_run([identity_columns(group, run) for group, run in runs])
    frame["seed"] = np.array([run.results.seed for _, run in runs])[run_of_row]
    frame |= {"step": joined("step").astype(np.int64)} | {x: joined(x) for x in X_COLUMNS}
    frame |= {"metric": pd.Categorical([name for _, _, name in curves]).repeat(lengths), "value": joined("value")}
    frame |= for_each_run([setting_columns(group, run, keys) for group, run in runs])
    return pd.DataFrame(frame, copy=False)


def identity_columns(group: SeedGroup, run: LoggedRun) -> dict[str, Any]:
    return {
        "run": str(run.folder),
        "task": group.task_name,
        "method": group.label,
        "algo": group.algo,
        "env": group.task.env,
        "dataset": group.task.dataset,
        "seed": run.results.seed,
        "status": run.results.status,
        "step_unit": group.step_unit,
    }


def setting_columns(group: SeedGroup, run: LoggedRun, keys: Sequence[str]) -> dict[str, Any]:
    """Numbers and flags as they are, and anything else as the text in a label."""
    values, columns = flatten(run.config), {}
    for key in keys:
        text = group.settings.get(key)
        if text and key not in values and text in (*OFF, BEFORE_THE_SETTING_EXISTED.get(key)):
            values[key] = yaml.safe_load(text)  # the run is older than the setting
        columns[f"config.{key}"] = values[key] if isinstance(values.get(key), int | float) else text
    return columns
