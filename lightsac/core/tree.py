"""Nested mappings and tuples: observations, actions, their spaces, batches and configs. Anything else is a leaf."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from gymnasium import spaces

KeyPath = tuple[str | int, ...]


def leaves(tree: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Each with its path, in the tree's own order. None is no leaf."""
    if isinstance(tree, Mapping):
        for key, part in tree.items():
            yield from leaves(part, (*path, key))
    elif isinstance(tree, tuple | spaces.Tuple):
        for index, part in enumerate(tree):
            yield from leaves(part, (*path, index))
    elif tree is not None:
        yield path, tree


def map_leaves(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Applies `function` to each leaf, together with the matching parts of `others`. None stays None."""
    if tree is None:
        return None
    if isinstance(tree, dict):
        return {key: map_leaves(function, tree[key], *(other[key] for other in others)) for key in tree}
    if isinstance(tree, tuple):
        parts = [map_leaves(function, *matching) for matching in zip(tree, *others, strict=True)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)
    return function(tree, *others)


def from_leaves(
    pairs: Iterable[tuple[KeyPath, Any]], mapping: Callable[..., Any] = dict, sequence: Callable[..., Any] = tuple
) -> Any:
    """The reverse of `leaves`. For a space, give `spaces.Dict` and `spaces.Tuple`."""
    branches: dict[str | int, list[tuple[KeyPath, Any]]] = {}
    for path, leaf in pairs:
        if not path:
            return leaf
        branches.setdefault(path[0], []).append((path[1:], leaf))
    parts = {key: from_leaves(inner, mapping, sequence) for key, inner in branches.items()}
    return sequence(parts.values()) if isinstance(next(iter(parts)), int) else mapping(parts)


def space_of(pairs: Iterable[tuple[KeyPath, spaces.Space]]) -> spaces.Space:
    """With its keys in this order, which `spaces.Dict` would sort."""
    return from_leaves(pairs, lambda parts: spaces.Dict(list(parts.items())), spaces.Tuple)
