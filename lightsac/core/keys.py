"""Dotted keys, such as algo.lr, into a nested config."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

KeyPath = tuple[str, ...]  # for keys that may hold dots themselves, as a column's name does


def flatten(nested: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def is_under(key: str, parents: Iterable[str]) -> bool:
    return any(key == parent or key.startswith(f"{parent}.") for parent in parents)


def leaf_paths(nested: Mapping[str, Any], above: KeyPath = ()) -> Iterator[KeyPath]:
    for key, value in nested.items():
        if isinstance(value, Mapping):
            yield from leaf_paths(value, (*above, key))
        else:
            yield (*above, key)


def merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    found = dict(below)
    for key, value in above.items():
        both_nest = isinstance(value, Mapping) and isinstance(found.get(key), Mapping)
        found[key] = merged(found[key], value) if both_nest else value
    return found
