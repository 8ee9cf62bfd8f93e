"""`Log.names`: what a deployed policy needs to take observations, and to give actions, by name."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lightsac.core.spec import MASK_KEY, KeyPath
from lightsac.datasets.readers.column_names import split_unit
from lightsac.datasets.readers.derive import DerivedColumn
from lightsac.datasets.readers.roles import FLAT, columns_of
from lightsac.datasets.readers.rows import Rows


def signal_names(
    rows: Rows, derived: dict[str, DerivedColumn], observations: Space, actions: Space, date_format: str | None
) -> dict[str, Any] | None:
    observed = columns_of(rows.layout, "observation")
    if any(rows.described[name].values.ndim > 1 for name in observed):
        return None
    parts = {role: dict(rows.layout[role]) for role in ("observation", "action")}
    if MASK_KEY in rows.layout:
        assert isinstance(observations, spaces.Dict)
        prefix = ("observation",) if set(observations) == {"observation", MASK_KEY} else ()
        parts["observation"] = {(*prefix, *key): names for key, names in parts["observation"].items()}
        parts["observation"][(MASK_KEY,)] = rows.layout[MASK_KEY][FLAT]
    needed = {inner for name in observed if name in derived for inner in (*derived[name].builds_on, name)}
    return {
        "observation": list(_entries(rows, derived, parts["observation"], observations, FLAT)),
        "action": list(_entries(rows, derived, parts["action"], actions, FLAT)),
        "derive": {name: column.expression for name, column in derived.items() if name in needed},
        "date_format": date_format,
    }


def _entries(
    rows: Rows, derived: dict[str, DerivedColumn], parts: dict[KeyPath, list[str]], space: Any, key: KeyPath
) -> Iterator[dict[str, Any]]:
    if key not in parts:
        for inner in space if isinstance(space, spaces.Dict) else range(len(space)):
            yield from _entries(rows, derived, parts, space[inner], (*key, inner))
        return
    leaves = [((*key, i), part) for i, part in enumerate(space)] if isinstance(space, spaces.Tuple) else [(key, space)]
    places = [(path, index) for path, leaf in leaves for index in range(int(np.prod(leaf.shape)))]
    labels = [(name, label) for name in parts[key] for label in rows.labels(name)]
    for (name, label), (path, index) in zip(labels, places, strict=True):
        short, unit = split_unit(label)
        yield {
            "name": label,
            "short": short,
            "unit": unit or rows.shards[0].units.get(name),
            "path": list(path),
            "index": index,
            "categories": rows.described[name].categories,
            "expression": derived[name].expression if name in derived else None,
            "needs": derived[name].needs if name in derived else [],
        }
