"""`Log.names`: what a deployed policy needs to take observations, and to give actions, by name."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lightsac.core.spec import MASK_KEY, KeyPath, Part
from lightsac.datasets.readers.roles import FLAT, columns_of
from lightsac.datasets.readers.rows import Rows
from lightsac.tables.column import Column
from lightsac.tables.column_names import split_unit
from lightsac.tables.derive import DerivedColumn


def signal_names(
    rows: Rows, derived: dict[str, DerivedColumn], logged: dict[str, dict | None], observations: Space, actions: Space
) -> dict[str, Any] | None:
    """`logged` has each of the log's columns, and `kind_of` it if it was read."""
    observed = columns_of(rows.layout, "observation")
    if any(rows.described[name].values.ndim > 1 for name in observed):
        return None
    parts = {role: dict(rows.layout[role]) for role in ("observation", "action")}
    prefix: KeyPath = ()
    if MASK_KEY in rows.layout:
        assert isinstance(observations, spaces.Dict)
        prefix = ("observation",) if set(observations) == {"observation", MASK_KEY} else ()
        parts["observation"] = {(*prefix, *key): names for key, names in parts["observation"].items()}
        parts["observation"][(MASK_KEY,)] = rows.layout[MASK_KEY][FLAT]
    explained = [*observed, *columns_of(rows.layout, "reward")]
    needed = {inner for name in explained if name in derived for inner in (*derived[name].builds_on, name)}
    entries = {
        role: list(_entries(rows, derived, parts[role], space, FLAT))
        for role, space in {"observation": observations, "action": actions}.items()
    }
    for role, skipped in {"observation": len(prefix), "action": 0}.items():
        for entry in entries[role]:  # the array's name in a spec, which sets the mask apart
            part = Part(tuple(entry["path"][skipped:]), "box", ())
            entry["tensor"] = MASK_KEY if entry["path"] == [MASK_KEY] else part.name(role)
    read = [need for name in observed for need in (derived[name].needs if name in derived else [name])]
    return entries | {
        "columns": {name: logged[name] for name in read},
        "derive": {
            name: {"expression": column.expression, "reads": column.resolved, "replaces": name in logged}
            | {"uses_lag": bool(column.formula.shifts()), **kind_of(rows.described[name])}
            for name, column in derived.items()
            if name in needed
        },
        "period": rows.period if rows.has_times else None,
    }


def kind_of(column: Column) -> dict[str, Any]:
    """How to read one more value of it."""
    time = {"zoned": column.zoned, "date_format": column.date_format} if column.is_time else None
    return {"categories": column.categories, "time": time}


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
            "unit": unit or rows.source.unit(name),
            "path": list(path),
            "index": index,
            "categories": rows.described[name].categories,
            "expression": derived[name].expression if name in derived else None,
        }
