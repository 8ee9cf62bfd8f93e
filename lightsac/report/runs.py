"""Finding run folders and reading them."""

import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import yaml
from pydantic import BaseModel, ValidationError

from lightsac.core.errors import UserError

RETURN, TD_ERROR, ACTION_ERROR = "eval/return_mean", "holdout/td_error", "holdout/action_error"
CURVES = (RETURN, "eval/normalized_score", TD_ERROR, ACTION_ERROR)
FORMAT_VERSION = 1


class DatasetRecord(BaseModel):
    id: str
    source: str
    hash: str
    return_mean: float | None = None


class HoldoutErrors(BaseModel):
    td_error: float | None = None
    action_error: float | None = None


class RunResults(BaseModel):
    """The part of results.json that a report reads."""

    format_version: int
    status: Literal["finished", "stopped", "failed"]
    algo: str
    env: str | None
    dataset: DatasetRecord | None
    seed: int
    steps: int
    step_unit: str
    return_mean: float | None
    best_return_mean: float | None
    normalized_score: float | None
    reference: tuple[float, float] | None = None
    holdout: HoldoutErrors | None = None
    versions: dict[str, str | None] = {}


class LearningCurve(NamedTuple):
    steps: np.ndarray  # rising
    values: np.ndarray


@dataclass(frozen=True)
class LoggedRun:
    folder: Path
    config: dict[str, Any]
    results: RunResults
    curves: dict[str, LearningCurve]  # only the metrics that have values

    @property
    def finished(self) -> bool:
        return self.results.status == "finished"


class DamagedFile(Exception):
    """Says which of a run's files cannot be used, and why."""


def read_runs(roots: Sequence[Path], notes: list[str]) -> list[LoggedRun]:
    """Every readable run under `roots`, once each. Damaged ones are named in `notes`."""
    runs = []
    for folder in run_folders(roots, notes):
        try:
            results = read_results(folder / "results.json")
            curves = read_curves(folder / "metrics.csv", results.status == "finished")
            runs.append(LoggedRun(folder, read_config(folder / "config.yaml"), results, curves))
        except OSError as error:
            notes.append(f"Skipped the damaged run {folder}: {Path(error.filename).name}: {error.strerror}.")
        except DamagedFile as error:
            notes.append(f"Skipped the damaged run {folder}: {error}.")
    return runs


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


def read_results(path: Path) -> RunResults:
    try:
        results = RunResults.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        raise DamagedFile(": ".join([path.name, *map(str, first["loc"]), first["msg"]])) from error
    if results.format_version != FORMAT_VERSION:
        raise DamagedFile(
            f"{path.name} has format {results.format_version}, and this lightsac reads format "
            f"{FORMAT_VERSION}; upgrade lightsac"
        )
    scores = [results.return_mean, results.best_return_mean, results.normalized_score]
    scores += (results.holdout or HoldoutErrors()).model_dump().values()
    if results.status == "finished" and not all(score is None or np.isfinite(score) for score in scores):
        raise DamagedFile(f"{path.name} says finished, and holds a score that is not finite")
    return results


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (yaml.YAMLError, ValueError) as error:
        raise DamagedFile(f"{path.name} is not valid YAML") from error
    if not isinstance(config, dict):
        raise DamagedFile(f"{path.name} holds no settings")
    return config


def read_curves(path: Path, finished: bool) -> dict[str, LearningCurve]:
    content = path.read_bytes() if finished or path.exists() else b""
    if not finished:  # it may be writing a row now, or have failed before its first
        content = content[: content.rfind(b"\n") + 1]
        if not content:
            return {}
    names = ["step", *CURVES]
    options = pyarrow.csv.ConvertOptions(
        include_columns=names, include_missing_columns=True, column_types=dict.fromkeys(names, pa.float64())
    )
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(content), pyarrow.csv.ReadOptions(use_threads=False), convert_options=options
        )
    except pa.ArrowInvalid as error:
        raise DamagedFile(f"{path.name}: {str(error)[:100]}") from error
    steps = table["step"].to_numpy()
    if not np.isfinite(steps).all():
        raise DamagedFile(f"{path.name} has rows with no step")
    curves = {}
    for name in CURVES:
        values = table[name].to_numpy()
        latest_first = np.flatnonzero(np.isfinite(values))[::-1]
        rows = latest_first[np.unique(steps[latest_first], return_index=True)[1]]
        if len(rows):
            curves[name] = LearningCurve(steps[rows], values[rows])
    return curves
