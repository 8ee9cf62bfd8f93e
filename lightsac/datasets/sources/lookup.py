"""From what a user types to the source that reads it."""

import inspect
import re
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, get_type_hints

import yaml
from gymnasium import Space
from pydantic import create_model

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.paths import CONF, config_options
from lightsac.datasets.frames import resized_log, with_cameras
from lightsac.datasets.joining import joined
from lightsac.datasets.log import Log
from lightsac.datasets.parts import part_of
from lightsac.datasets.readers.minari_metadata import data_folder
from lightsac.settings.data import CameraSettings, PartSettings, ReadingSettings
from lightsac.settings.options import Options, parse


def load_log(data: Any, spaces: tuple[Space, Space] | None = None, **settings: Any) -> Log:
    """Load a file or folder, a short name such as hopper-medium, a Minari id, a mapping of arrays, a data frame, a
    `MinariDataset`, a `Log`, or a list of these.

    `settings` are those under `data` in training. `spaces` goes to the sources that can use it.
    """
    part = parse(PartSettings, _among(settings, PartSettings.model_fields), "data")
    reading = {key: value for key, value in settings.items() if key not in PartSettings.model_fields}
    return part_of(_several(data if isinstance(data, list | tuple) else [data], spaces, reading), part)


def from_source(load: Callable[..., Log], arguments: dict[str, Any]) -> Log:
    """Calls a source. What it does not take itself, of the keys that serve every log, is applied to its log."""
    own = load.Settings.model_fields if hasattr(load, "Settings") else inspect.signature(load).parameters
    later = {key: value for key, value in arguments.items() if key not in own}
    frames, part = (_among(later, kind.model_fields) for kind in (CameraSettings, PartSettings))
    log = load(**{key: value for key, value in arguments.items() if key not in frames | part})
    cameras = parse(CameraSettings, frames, "data")
    log = resized_log(with_cameras(log, cameras.cameras), cameras.frame_size)
    return part_of(log, parse(PartSettings, part, "data"))


def from_memory(data: Any, spaces: tuple[Space, Space] | None = None, **settings: Any) -> Log:
    """A mapping of arrays, lists or tensors, or a pandas, Polars or Arrow table, read as a file would be."""
    from lightsac.datasets.readers.formats import open_memory
    from lightsac.datasets.readers.pipeline import LogReader
    from lightsac.tables.in_memory import NAME

    checked = parse(ReadingSettings, settings, "data")
    log = LogReader(checked, spaces).read(lambda: open_memory(data, checked), NAME, "memory")
    return resized_log(log, checked.frame_size)


def is_table(data: Any) -> bool:
    """Its columns' roles and its spaces are for the user to say."""
    if isinstance(data, str | PathLike):
        return find_source(str(data))[0] == "file"
    return not isinstance(data, Log) and not _is_minari_dataset(data)


def _several(items: Sequence[Any], spaces: tuple[Space, Space] | None, settings: dict[str, Any]) -> Log:
    """Tables are read last, so that the spaces of a log that has its own serve for them too."""
    from lightsac.datasets.sources import file

    if not items:
        raise UserError("The list of logs is empty. Name at least one.")
    tables = [place for place, item in enumerate(items) if is_table(item)]
    shared = _among(settings, CameraSettings.model_fields) if tables else settings
    logs = {place: _complete(item, spaces, shared) for place, item in enumerate(items) if place not in tables}
    known = spaces or next(((log.observation_space, log.action_space) for log in logs.values()), None)
    for place in tables:
        item = items[place]
        logs[place] = (file.load if isinstance(item, str | PathLike) else from_memory)(item, known, **settings)
    return joined([logs[place] for place in range(len(items))], task_is_named=spaces is not None)


def _complete(data: Any, spaces: tuple[Space, Space] | None, settings: dict[str, Any]) -> Log:
    """Of data that has its own spaces and episodes."""
    frames = _among(settings, CameraSettings.model_fields)
    rest = {key: value for key, value in settings.items() if key not in frames}
    if not isinstance(data, str | PathLike):
        if rest:
            raise UserError(f"data.{min(rest)} says how to read data, and a Log is already read. Leave it out.")
        return from_source(lambda: data if isinstance(data, Log) else _minari_episodes(data, spaces), frames)
    source, fixed = find_source(str(data))
    load = import_module(f"lightsac.datasets.sources.{source}").load
    types, parameters = get_type_hints(load), inspect.signature(load).parameters
    fields: Any = {key: (types[key], one.default) for key, one in parameters.items() if key not in (*fixed, "spaces")}
    if idle := [key for key in rest if key not in fields]:
        known = [*fields, *PartSettings.model_fields, *CameraSettings.model_fields]
        raise UserError(f"data.{idle[0]} is not a setting of {source} data. Its settings are: {', '.join(known)}.")
    checked = dict(parse(create_model("Arguments", __base__=Options, **fields), rest, "data"))
    return from_source(load, fixed | checked | frames | _among({"spaces": spaces}, parameters))


def _is_minari_dataset(data: Any) -> bool:
    return "minari" in sys.modules and isinstance(data, sys.modules["minari"].MinariDataset)


def _minari_episodes(dataset: Any, spaces: tuple[Space, Space] | None) -> Log:
    """Those that a filter or a split has left."""
    from lightsac.datasets.readers.minari import read_minari

    episodes, stored = [int(index) for index in dataset.episode_indices], dataset.storage.total_episodes
    if not episodes:
        raise UserError(f"No episode of {dataset.id} is left. Loosen the filter.")
    if episodes == list(range(stored)):
        return read_minari(Path(dataset.storage.data_path), dataset.id, spaces)
    log = read_minari(Path(dataset.storage.data_path), dataset.id, spaces, episodes)
    return replace(log, id=f"{dataset.id} ({len(episodes):,} of {stored:,} episodes)")


def _among(settings: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key in keys}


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
