"""The tables of a log, and what their format says about them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lightsac.tables.table import Table


@dataclass
class Source:
    tables: list[Table]
    where: str = ""  # how messages name the data
    roles: dict[str, Any] = field(default_factory=dict)  # the format's own defaults for data.columns
    action_kind: str | None = None
    period: float | None = None
    whole_episodes: bool = False  # episodes are stored one by one, so a flag before the end ends nothing
    done_at_limits: bool = False  # its writer sets `done` at a time limit too
    cameras: list[str] = field(default_factory=list)  # the columns of pictures that are observed by default
    videos_of: Callable[[str], list[Path]] = lambda camera: []  # checks them too
    value_names: dict[str, list[str]] = field(default_factory=dict)  # of a vector column's entries
    other_files: list[Path] = field(default_factory=list)  # that are read beside the tables
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for table in self.tables for name in table.names))

    @property
    def path(self) -> Path:
        return self.tables[0].path if len(self.tables) == 1 else Path(self.where)

    def unit(self, name: str) -> str | None:
        """From a row of units."""
        return next((table.units[name] for table in self.tables if name in table.units), None)
