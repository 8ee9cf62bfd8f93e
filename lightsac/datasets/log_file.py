"""A `Log` in one .npz file. Arrays that lie in files of the cache stay there, and are only named."""

import json
import os
from dataclasses import fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from lightsac.core import tree
from lightsac.core.file_array import FileArray
from lightsac.core.lazy import LazyArray
from lightsac.core.paths import atomic_write
from lightsac.datasets.log import Log

DAMAGE = (OSError, ValueError, KeyError, EOFError, BadZipFile)
_SPACES = ("observation_space", "action_space")
_NESTED = ("observation", "action", "next_observation")


def arrays_of(log: Log) -> dict[tree.KeyPath, Any]:
    values = {field.name: getattr(log, field.name) for field in fields(log)}
    return dict(tree.leaves({name: x for name, x in values.items() if name in _NESTED or isinstance(x, np.ndarray)}))


def files_of(log: Log) -> list[FileArray]:
    parts = [part for array in arrays_of(log).values() if isinstance(array, LazyArray) for part in array.parts]
    return [part for part in parts if isinstance(part, FileArray)]


def write(log: Log, path: Path) -> None:
    from minari.serialization import serialize_space

    stored: dict[str, Any] = {}
    names: dict[int, str] = {}

    def described(array: Any) -> Any:
        if isinstance(array, LazyArray):
            index = None if array.index is None else described(array.index)
            return {"parts": list(map(described, array.parts)), "index": index}
        if isinstance(array, FileArray):
            file = array.path.name if array.path.parent == path.parent else os.fspath(array.path)
            return {"file": file, "shape": array.shape, "dtype": array.dtype.str}
        name = names.setdefault(id(array), str(len(names)))  # observations and their successors share frames
        values = np.asarray(array)
        stored[name] = values.astype(str) if values.dtype == object else values
        return name

    arrays = arrays_of(log)
    written_apart = {*_SPACES, *(place[0] for place in arrays)}
    about = {field.name: getattr(log, field.name) for field in fields(log) if field.name not in written_apart}
    for name in _SPACES:
        about[name] = [(place, serialize_space(space)) for place, space in tree.leaves(getattr(log, name))]
    about["full_sizes"] = list(log.full_sizes.items())
    about["arrays"] = [(place, described(array)) for place, array in arrays.items()]
    with atomic_write(path) as file:
        np.savez(file, about=json.dumps(about).encode(), **stored)


def read(path: Path) -> Log:
    """Raises one of `DAMAGE` unless it is whole."""
    from minari.serialization import deserialize_space

    with np.load(path, allow_pickle=False) as file:
        stored = dict(file)
    about = json.loads(stored["about"].item())

    def array(description: Any) -> Any:
        if isinstance(description, str):
            return stored[description]
        if "parts" in description:
            return LazyArray(list(map(array, description["parts"])), stored.get(description["index"]))
        part = FileArray(path.parent / description["file"], tuple(description["shape"]), np.dtype(description["dtype"]))
        if part.path.stat().st_size != len(part) * part.row_bytes:
            raise EOFError(part.path)
        return part

    arrays = tree.from_leaves((tuple(place), array(description)) for place, description in about.pop("arrays"))
    for name in _SPACES:
        leaves = [(tuple(place), deserialize_space(text)) for place, text in about[name]]
        about[name] = tree.space_of(leaves)
    about["reference"] = about["reference"] and tuple(about["reference"])
    about["full_sizes"] = {tuple(place): tuple(size) for place, size in about["full_sizes"]}
    return Log(**about, **arrays)
