"""`data=file`: a user's own log, as a table or as named arrays."""

from pathlib import Path
from typing import Any

from gymnasium import Space

from lightsac.datasets.log import Log
from lightsac.datasets.readers.formats import open_path
from lightsac.datasets.readers.pipeline import LogReader
from lightsac.settings.data import FileSettings
from lightsac.settings.options import parse


def load(path: str, spaces: tuple[Space, Space] | None = None, **settings: Any) -> Log:
    """`FileSettings` has the settings. `spaces` are an environment's observation and action spaces."""
    return read(parse(FileSettings, settings | {"path": str(path)}, "data"), spaces)


load.Settings = FileSettings  # type: ignore[attr-defined]


def read(settings: FileSettings, spaces: tuple[Space, Space] | None = None, only_looking: bool = False) -> Log:
    path = Path(settings.path).expanduser()
    name = path.resolve().name if path.is_dir() else path.name
    return LogReader(settings, spaces, only_looking).read(lambda: open_path(settings), name, "file")
