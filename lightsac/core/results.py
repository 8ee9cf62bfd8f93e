"""results.json: the one schema that a run writes and everything else reads."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from lightsac.core.errors import UserError
from lightsac.core.migration import FORMAT_VERSION, current_results
from lightsac.core.paths import atomic_write


class DamagedResults(UserError):
    pass


class DatasetRecord(BaseModel):
    id: str
    source: str
    hash: str
    return_mean: float | None = None
    unmet_requirements: list[str] = []


class HoldoutErrors(BaseModel):
    td_error: float | None = None
    action_error: float | None = None


class CodeRecord(BaseModel):
    """The user's own code that a run was trained with."""

    commit: str | None = None
    hash: str | None = None  # of all that it has been trained with, or None if that was only installed code
    modules: dict[str, str] = {}  # each one's hash, when the run last trained


class Results(BaseModel):
    format_version: int = FORMAT_VERSION  # as it was written
    status: Literal["finished", "stopped", "failed"]
    algo: str
    env: str | None
    dataset: DatasetRecord | None
    seed: int
    steps: int
    updates: int | None = None
    step_unit: str
    return_mean: float | None
    return_std: float | None = None
    best_return_mean: float | None
    normalized_score: float | None
    normalized_score_note: str | None = None
    success_rate: float | None = None
    reference: tuple[float, float] | None = None
    holdout: HoldoutErrors | None = None
    error: str | None = None
    ended_by: str | None = None
    saved_step: int = 0
    action_repeat: int | None = None
    wandb_id: str | None = None
    code: CodeRecord | None = None  # None: it was not recorded
    versions: dict[str, str | None] = {}

    def write(self, path: Path) -> None:
        with atomic_write(path) as file:
            file.write(self.model_dump_json(indent=2).encode())


def read_results(path: Path) -> Results:
    try:
        stored = json.loads(path.read_bytes())
    except ValueError as error:
        raise DamagedResults(f"{path.name} is not valid JSON") from error
    if not isinstance(stored, dict) or not isinstance(stored.get("format_version"), int):
        raise DamagedResults(f"{path.name} has no format_version")
    if stored["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{path.name} has format {stored['format_version']}, and this lightsac reads up to format "
            f"{FORMAT_VERSION}; upgrade lightsac"
        )
    try:
        return Results.model_validate(current_results(stored))
    except ValidationError as error:
        first = error.errors()[0]
        raise DamagedResults(": ".join([path.name, *map(str, first["loc"]), first["msg"]])) from error
