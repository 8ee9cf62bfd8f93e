"""Data that a run was given in Python, as it was read. The run keeps it, so that commands can take the run later."""

import json
import zipfile
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from lightsac.core import tree
from lightsac.core.errors import UserError
from lightsac.core.paths import atomic_write
from lightsac.datasets.log import Log
from lightsac.datasets.sources import file as files

ARRAYS = ("observation", "action", "reward", "next_observation", "terminated", "last", "has_next")
SPACES = ("observation_space", "action_space")


def write(log: Log, path: Path) -> None:
    from minari.serialization import serialize_space

    about = {x.name: getattr(log, x.name) for x in fields(log) if x.name not in (*ARRAYS, *SPACES)}
    for name in SPACES:
        about[name] = [(place, serialize_space(space)) for place, space in tree.leaves(getattr(log, name))]
    arrays: dict[str, Any] = {}
    about["arrays"] = []
    for place, leaf in tree.leaves({name: getattr(log, name) for name in ARRAYS}):
        array = np.asarray(leaf)
        arrays[str(len(arrays))] = array.astype(str) if array.dtype == object else array
        about["arrays"].append(place)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        np.savez(file, about=json.dumps(about), **arrays)


@wraps(files.load, assigned=("__annotations__",))  # it takes the same keys
def load(path: str, **how_it_was_read: Any) -> Log:
    from minari.serialization import deserialize_space

    try:
        with np.load(Path(path).expanduser(), allow_pickle=False) as stored:
            about = json.loads(str(stored["about"]))
            places = about.pop("arrays")
            arrays = tree.from_leaves((tuple(place), stored[str(index)]) for index, place in enumerate(places))
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise UserError(f"The run's copy of its data, {path}, is gone or damaged. Restore it.") from error
    for name in SPACES:
        leaves = [(tuple(place), deserialize_space(text)) for place, text in about[name]]
        about[name] = tree.from_leaves(leaves, lambda parts: spaces.Dict(list(parts.items())), spaces.Tuple)
    about["reference"] = about["reference"] and tuple(about["reference"])
    return Log(**about, **arrays)
