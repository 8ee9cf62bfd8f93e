"""`data=file`: a user's own log, as a table or as named arrays."""

from pathlib import Path
from typing import Annotated, Any, Literal

from gymnasium import Space
from pydantic import BeforeValidator

from lightsac.core.errors import UserError
from lightsac.datasets.log import Log
from lightsac.datasets.readers.files import ONE_PATH, open_shards
from lightsac.datasets.readers.pipeline import LogReader
from lightsac.datasets.readers.roles import Columns
from lightsac.datasets.readers.settings import ReadingSettings
from lightsac.settings.data import ActionRate, Limits


def one_path(path: Any) -> Any:
    if isinstance(path, list | tuple):
        raise UserError(ONE_PATH)
    return path


def load(
    path: Annotated[str, BeforeValidator(one_path)],
    columns: Columns | None = None,
    action_kind: Literal["continuous", "discrete"] | None = None,
    action_low: float | list[float] | None = None,
    action_high: float | list[float] | None = None,
    rescale_actions: bool = False,
    time_limit: int | None = None,
    unflagged_ends: Literal["truncated", "terminated"] = "truncated",
    delimiter: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    header_line: int | None = None,
    encoding: str | None = None,
    spaces: tuple[Space, Space] | None = None,
    derive: dict[str, str | float] | None = None,
    missing: Literal["refuse", "previous", "cut"] = "refuse",
    max_gap: float | str | None = None,
    date_format: str | None = None,
    categories: dict[str, list[str]] | None = None,
    sheet: str | None = None,
    exogenous: list[str] | None = None,
    action_rate: ActionRate | None = None,
    limits: Limits | None = None,
) -> Log:
    """docs/data.md explains each setting. `spaces` are an environment's observation and action spaces."""
    settings = ReadingSettings(
        columns=columns,
        action_kind=action_kind,
        action_low=action_low,
        action_high=action_high,
        rescale_actions=rescale_actions,
        time_limit=time_limit,
        unflagged_ends=unflagged_ends,
        derive=derive,
        missing=missing,
        max_gap=max_gap,
        date_format=date_format,
        categories=categories,
        exogenous=exogenous,
        action_rate=action_rate,
        limits=limits,
    )
    file = Path(one_path(path)).expanduser()
    shards = open_shards(
        file, delimiter=delimiter, decimal=decimal, header_line=header_line, encoding=encoding, sheet=sheet
    )
    return LogReader(shards, str(file), settings, spaces).read(
        file.resolve().name if file.is_dir() else file.name, "file"
    )
