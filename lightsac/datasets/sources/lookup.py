"""From what a user types to the source that reads it."""

import inspect
import re
from dataclasses import fields
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, get_type_hints

import yaml
from pydantic import TypeAdapter, ValidationError

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.paths import CONF, config_options
from lightsac.datasets.log import Log
from lightsac.datasets.readers.minari_metadata import data_folder


def resolve(data: Any, **settings: Any) -> Log:
    """Load a file or folder, a short name such as hopper-medium, a Minari id, a mapping of arrays or a data frame.

    `settings` are those under `data` in training. `spaces` goes to the sources that can use it.
    """
    if not isinstance(data, str | PathLike):
        return from_memory(data, **settings)
    source, fixed = find_source(str(data))
    load = import_module(f"lightsac.datasets.sources.{source}").load
    parameters = inspect.signature(load).parameters
    spaces = settings.pop("spaces", None)
    settings = checked(settings, load, [name for name in parameters if name not in (*fixed, "spaces")], source)
    return load(**fixed, **settings, **({"spaces": spaces} if "spaces" in parameters else {}))


def from_memory(data: Any, **settings: Any) -> Log:
    """A mapping of arrays, lists or tensors, or a pandas, Polars or Arrow table, read as a file would be."""
    from lightsac.datasets.readers.memory import NAME, MemoryShard
    from lightsac.datasets.readers.pipeline import LogReader
    from lightsac.datasets.readers.settings import ReadingSettings
    from lightsac.datasets.sources.file import load

    spaces = settings.pop("spaces", None)
    settings = checked(settings, load, [*(field.name for field in fields(ReadingSettings)), "decimal"], "in-memory")
    shard = MemoryShard(data)
    shard.decimal = settings.pop("decimal", None)
    return LogReader([shard], f"The {NAME}", ReadingSettings(**settings), spaces).read(NAME, "memory")


def checked(settings: dict[str, Any], load: Any, allowed: list[str], source: str) -> dict[str, Any]:
    """`settings`, held to the types in the signature of `load`."""
    types, valid = get_type_hints(load, include_extras=True), {}
    for key, value in settings.items():
        if key not in allowed:
            raise UserError(
                f"data.{key} is not a setting of {source} data.{did_you_mean(key, allowed)} "
                f"Its settings are: {', '.join(allowed) or 'none'}."
            )
        try:
            valid[key] = TypeAdapter(types[key]).validate_python(value)
        except ValidationError as error:
            raise UserError(f"data.{key}={value!r} is not valid: {error.errors()[0]['msg']}.") from error
    return valid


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
