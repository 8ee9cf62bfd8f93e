"""`data=file`: a user's own log, as a table or as named arrays."""

from pathlib import Path
from typing import Literal

from gymnasium import Space

from lightsac.core.errors import UserError
from lightsac.datasets.audit.flags import end_warnings
from lightsac.datasets.log import Log
from lightsac.datasets.readers.actions import ActionSettings, action_space, bounds_notes
from lightsac.datasets.readers.episodes import find_episodes
from lightsac.datasets.readers.formats import open_tables
from lightsac.datasets.readers.gather import gather
from lightsac.datasets.readers.roles import Columns, find_layout, listed, used_columns
from lightsac.datasets.readers.spaces import fit, plain_space

_SIDE_ARRAYS = ("infos/", "metadata/")  # D4RL's extras, which nobody expects to be used


def load(
    path: str,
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
) -> Log:
    """docs/data.md explains each setting. `spaces` are an environment's observation and action spaces."""
    for name, value in {"time_limit": time_limit, "header_line": header_line}.items():
        if value is not None and value < 1:
            raise UserError(f"data.{name}={value} must be 1 or more.")
    file = Path(path).expanduser()
    tables = open_tables(
        file, delimiter=_character(delimiter), decimal=decimal, header_line=header_line, encoding=encoding
    )
    names = list(tables[0].columns)
    names += dict.fromkeys(name for table in tables[1:] for name in table.columns if name not in names)
    layout = find_layout(names, columns or {}, spaces, str(file))
    rows = gather(tables, layout)
    used = used_columns(layout)
    if unused := [name for name in names if name not in used and not name.startswith(_SIDE_ARRAYS)]:
        rows.notes.append(f"Columns not used: {listed(unused, 12)}. data.columns assigns them.")
    ends = find_episodes(rows, time_limit, unflagged_ends)

    observations = spaces[0] if spaces else plain_space(rows.arrays["observation"])
    settings = ActionSettings(action_kind, action_low, action_high, rescale_actions)
    actions = action_space(rows, settings, spaces[1] if spaces else None)
    log = Log(
        id=file.resolve().name if file.is_dir() else file.name,
        source="file",
        observation_space=observations,
        action_space=actions,
        observation=fit(rows, "observation", observations),
        action=fit(rows, "action", actions),
        reward=rows.arrays["reward"][""],
        next_observation=fit(rows, "next_observation", observations),
        terminated=ends.terminated,
        last=ends.last,
        has_next=ends.has_next,
        columns={role: used_columns({role: parts}) for role, parts in layout.items()},
    )
    if not log.usable().any():
        raise UserError(
            f"{file}: every episode is a single row with no successor, so there is nothing to learn from. "
            "Check the episode column (data.columns.episode), or add next_obs columns."
        )
    log.notes = rows.notes + bounds_notes(log.action, actions) + end_warnings(log)
    return log


def _character(delimiter: str | None) -> str | None:
    names = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
    character = names.get(delimiter or "", delimiter)
    if character is not None and (len(character.encode()) != 1 or character in '"\r\n'):
        raise UserError(f"data.delimiter={delimiter!r} must be one character, or tab, comma, semicolon or space.")
    return character
