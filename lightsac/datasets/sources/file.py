"""`data=file`: a user's own log, as a table or as named arrays."""

from pathlib import Path
from typing import Any

from gymnasium import Space

from lightsac.datasets.frames import resized_log
from lightsac.datasets.log import Log
from lightsac.datasets.readers.formats import open_path
from lightsac.datasets.readers.pipeline import LogReader
from lightsac.datasets.sources.lookup import load_log
from lightsac.settings.data import FileSettings, FilesSettings
from lightsac.settings.options import parse


def load(path: str | list[str], spaces: tuple[Space, Space] | None = None, **settings: Any) -> Log:
    """`FileSettings` has the settings. `spaces` are an environment's observation and action spaces."""
    if isinstance(path, list):
        checked = parse(FilesSettings, settings | {"path": path}, "data")
        return load_log(path, spaces, **{key: settings[key] for key in checked.changed() if key != "path"})
    return read(parse(FileSettings, settings | {"path": str(path)}, "data"), spaces)


load.Settings = FilesSettings  # type: ignore[attr-defined]


def read(settings: FileSettings, spaces: tuple[Space, Space] | None = None, only_looking: bool = False) -> Log:
    path = Path(settings.path).expanduser()
    name = path.resolve().name if path.is_dir() else path.name
    reader = LogReader(settings, spaces, only_looking)
    log = reader.read(lambda: open_path(settings), name, "file")
    log.full_sizes, log.value_names = reader.plan.cameras.full_sizes, reader.plan.source.value_names
    return resized_log(log, settings.frame_size)
