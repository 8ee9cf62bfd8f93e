"""Finding run folders and reading them."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import yaml

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.messages import activity
from lightsac.core.migration import current_config, format_of_config
from lightsac.core.migration.reports import aids_in_the_score, without_idle_differences
from lightsac.core.results import HoldoutErrors, Results, read_results
from lightsac.core.text import printable
from lightsac.report.learning_curves import EVALUATION_METRICS, X_COLUMNS, LearningCurve

Folders = str | os.PathLike[str] | Iterable["Folders"]  # a `Run` is a path too
YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class LoggedRun:
    folder: Path
    config: dict[str, Any]  # in today's keys, with `code` for the hash of the user's own
    results: Results
    curves: dict[str, LearningCurve]  # the metrics that were asked for and have values
    columns: dict[str, bool]  # every metric in metrics.csv, and whether it was found to hold text

    @property
    def finished(self) -> bool:
        return self.results.status == "finished"

    @property
    def ended_early(self) -> bool:
        """A callback or a time limit finished it before its `steps`."""
        planned = self.config.get("steps")
        complete = isinstance(planned, int | float) and self.results.steps >= planned
        return self.finished and bool(self.results.ended_by) and not complete


class DamagedFile(UserError):
    """Says which of a run's files cannot be used, and why."""


def as_paths(folders: Folders) -> list[Path]:
    if isinstance(folders, str | os.PathLike):
        return [Path(folders).expanduser()]
    if not isinstance(folders, Iterable):
        raise UserError(f"{folders!r} is not a run or a folder. Give runs, or folders that hold runs.")
    return [path for folder in folders for path in as_paths(folder)]


def read_runs(roots: Sequence[Path], metrics: Sequence[str] | None, notes: list[str]) -> list[LoggedRun]:
    """Every readable run under `roots`, once each. Damaged ones are named in `notes`.

    Each has the curves of its evaluations and of `metrics`; with None, of everything that it logged.
    """
    if not roots:
        raise UserError("Give at least one run, or a folder that holds runs.")
    runs = []
    with activity("Reading the runs") as work:
        folders = list(run_folders(roots, notes))
        for index, folder in enumerate(folders):
            work.done = index / len(folders)
            try:
                runs.append(read_run(folder, metrics))
            except OSError as error:
                notes.append(f"Skipped the damaged run {folder}: {Path(error.filename).name}: {error.strerror}.")
            except UserError as error:
                notes.append(f"Skipped the damaged run {folder}: {error}.")
    if not runs:
        problem = f"No readable run in {', '.join(map(str, roots))}. A run is a folder with a results.json."
        raise UserError("\n".join(map(printable, [problem, *notes])))
    if text := sorted({name for run in runs for name, holds_text in run.columns.items() if holds_text}):
        notes.append(f"Left out {', '.join(text)} of the runs whose metrics.csv has text there, and not numbers.")
    return runs


def require_logged(runs: Sequence[LoggedRun], metrics: Sequence[str]) -> None:
    for metric in metrics:
        if not any(metric in run.curves for run in runs):
            others = sorted({name for run in runs for name in run.columns} - {metric})
            problem = f"No run has numbers for {metric} in its metrics.csv.{did_you_mean(metric, others)}"
            raise UserError(printable(f"{problem} The other columns are: {', '.join(others) or 'none'}."))


def run_folders(roots: Sequence[Path], notes: list[str]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        notes.append(f"Skipped the folder {error.filename}: {error.strerror}.")

    seen = set()
    for root in roots:
        if not root.is_dir():
            raise UserError(f"{root} is not a folder. Give run folders, or folders that hold runs.")
        for folder, children, files in os.walk(root, onerror=unreadable, followlinks=True):
            children.sort()
            if (real := os.path.realpath(folder)) in seen:
                children.clear()
            elif "results.json" in files or {"config.yaml", "metrics.csv"} <= set(files):
                yield Path(folder)
            seen.add(real)


def read_run(folder: Path, metrics: Sequence[str] | None) -> LoggedRun:
    results = read_results(folder / "results.json")
    scores = [results.return_mean, results.best_return_mean, results.normalized_score, results.success_rate]
    scores += (results.holdout or HoldoutErrors()).model_dump().values()
    if results.status == "finished" and not all(score is None or np.isfinite(score) for score in scores):
        raise DamagedFile("results.json says finished, and holds a score that is not finite")
    curves, columns = read_curves(folder / "metrics.csv", results.status == "finished", metrics)
    config = read_config(folder / "config.yaml", results.format_version)
    if results.code and results.code.hash:
        config["code"] = results.code.hash[:8]
    return LoggedRun(folder, config, results, curves, columns)


def read_config(path: Path, version: int) -> dict[str, Any]:
    try:
        config = yaml.load(path.read_bytes(), YAML_LOADER)
    except (yaml.YAMLError, ValueError) as error:
        raise DamagedFile(f"{path.name} is not valid YAML") from error
    if not isinstance(config, dict):
        raise DamagedFile(f"{path.name} holds no settings")
    if aids := aids_in_the_score(config, version):
        config["scored_after"] = aids
    try:
        return without_idle_differences(current_config(config, format_of_config(config, [version])))
    except (KeyError, TypeError, AttributeError):  # another library's, which may hold any keys
        return config


def read_curves(
    path: Path, finished: bool, metrics: Sequence[str] | None
) -> tuple[dict[str, LearningCurve], dict[str, bool]]:
    content = path.read_bytes() if finished or path.exists() else b""
    if not finished:  # it may be writing a row now, or have failed before its first
        content = content[: content.rfind(b"\n") + 1]
        if not content:
            return {}, {}
    numbers = dict.fromkeys(["step", *EVALUATION_METRICS, *X_COLUMNS.values()], pa.float64())
    try:
        header = next(csv.reader(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace", newline="")), [])
        if "step" not in header or any(name.strip() in EVALUATION_METRICS for name in set(header) - set(numbers)):
            raise DamagedFile(f"{path.name}: the first line must be like step,eval/return_mean, with no spaces")
        columns = {name: False for name in header if name != "step"}
        wanted = [name for name in columns if metrics is None or name in metrics or name in EVALUATION_METRICS]
        options = pyarrow.csv.ConvertOptions(
            include_columns=["step", *wanted], include_missing_columns=True, column_types=numbers
        )
        table = pyarrow.csv.read_csv(
            io.BytesIO(content), pyarrow.csv.ReadOptions(use_threads=False), convert_options=options
        )
    except (pa.ArrowInvalid, csv.Error) as error:
        raise DamagedFile(f"{path.name}: {str(error)[:100]}") from error
    steps = table["step"].to_numpy()
    if not np.isfinite(steps).all():
        raise DamagedFile(f"{path.name} has rows with no step")
    curves = {}
    for name in wanted:
        if table[name].type not in (pa.float64(), pa.int64(), pa.bool_(), pa.null()):
            columns[name] = True
        elif len((curve := LearningCurve.from_rows(steps, table[name].to_numpy().astype(float))).steps):
            curves[name] = curve
    return curves, columns
