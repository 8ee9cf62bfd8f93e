"""From what a user types to the source that reads it."""

import inspect
import re
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, get_type_hints

import yaml
from gymnasium import Space
from pydantic import create_model

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.paths import CONF, config_options
from lightsac.datasets.log import Log
from lightsac.datasets.readers.minari_metadata import data_folder
from lightsac.settings.data import ReadingSettings
from lightsac.settings.options import Options, parse


def load_log(data: Any, spaces: tuple[Space, Space] | None = None, **settings: Any) -> Log:
    """Load a file or folder, a short name such as hopper-medium, a Minari id, a mapping of arrays or a data frame.

    `settings` are those under `data` in training. `spaces` goes to the sources that can use it.
    """
    if not isinstance(data, str | PathLike):
        return from_memory(data, spaces, **settings)
    source, fixed = find_source(str(data))
    load = import_module(f"lightsac.datasets.sources.{source}").load
    if source == "file":
        return load(**fixed, spaces=spaces, **settings)
    types, parameters = get_type_hints(load), inspect.signature(load).parameters
    fields: Any = {key: (types[key], one.default) for key, one in parameters.items() if key not in (*fixed, "spaces")}
    if idle := [key for key in settings if key not in fields]:
        raise UserError(
            f"data.{idle[0]} is not a setting of {source} data. Its settings are: {', '.join(fields) or 'none'}."
        )
    checked = parse(create_model("Arguments", __base__=Options, **fields), settings, "data")
    if "spaces" in parameters:
        return load(**fixed, **dict(checked), spaces=spaces)
    return load(**fixed, **dict(checked))


def from_memory(data: Any, spaces: tuple[Space, Space] | None = None, **settings: Any) -> Log:
    """A mapping of arrays, lists or tensors, or a pandas, Polars or Arrow table, read as a file would be."""
    from lightsac.datasets.readers.formats import open_memory
    from lightsac.datasets.readers.pipeline import LogReader
    from lightsac.tables.in_memory import NAME

    checked = parse(ReadingSettings, settings, "data")
    return LogReader(checked, spaces).read(lambda: open_memory(data, checked), NAME, "memory")


def find_source(text: str) -> tuple[str, dict[str, str]]:
    path = Path(text).expanduser()
    if text and path.exists():
        return ("minari", {"id": text}) if data_folder(path) else ("file", {"path": text})
    names = [name for name in config_options()["data"] if name not in ("file", "minari")]
    if text in names:
        config = yaml.safe_load((CONF / "data" / f"{text}.yaml").read_text())
        return config.pop("_target_").split(".")[-2], config
    if text.startswith("d4rl/") and text.count("/") == 1:
        return "d4rl", {"name": text.removeprefix("d4rl/")}
    if path.suffix or text.startswith(("/", ".", "~")):
        return "file", {"path": text}
    if re.search(r"-v\d+$", text):
        return "minari", {"id": text}
    raise UserError(
        f"{text!r} is not a file, a folder, a Minari id (such as mujoco/hopper/medium-v0) or a dataset's "
        f"short name.{did_you_mean(text, names)}"
    )
