"""Arrays read from a file, given a space: the environment's, or one that they show."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lightsac.core import lazy
from lightsac.core.errors import UserError
from lightsac.core.lazy import Array
from lightsac.core.spec import MASK_KEY, KeyPath, Spec
from lightsac.core.text import listed
from lightsac.core.tree import from_leaves
from lightsac.datasets.readers.roles import FLAT, MASKS, VECTORS, columns_of
from lightsac.datasets.readers.rows import Rows
from lightsac.tables.column import category_key


def share_categories(rows: Rows) -> None:
    """A successor's codes must be its observation's, though either column may lack a category."""
    names = [columns_of(rows.layout, role) for role in ("observation", "next_observation")]
    for pair in zip(*names, strict=True) if len(names[0]) == len(names[1]) else ():
        current, following = (rows.columns.get(name) for name in pair)
        if current is None or following is None or current.categories == following.categories:
            continue
        if current.categories is None or following.categories is None:
            raise UserError(f"Only one of {pair[0]} and {pair[1]} holds categories. Check data.columns.")
        texts = {category_key(text): text for text in following.categories + current.categories}
        for column in (current, following):
            column.recode([texts[key] for key in sorted(texts)])


def set_categories_apart(rows: Rows) -> None:
    """Where numbers and categories share a part of the layout, each gets a part of its own."""
    for role in (role for role in VECTORS if role in rows.layout):
        parts: dict[KeyPath, list[str]] = {}
        for key, names in rows.layout[role].items():
            categories = [name for name in names if rows.columns[name].categories]
            numbers = [name for name in names if not rows.columns[name].categories]
            mixed = categories and numbers
            parts |= {(*key, "categories"): categories, (*key, "numbers"): numbers} if mixed else {key: names}
        rows.layout[role] = parts


def category_space(rows: Rows, role: str, key: KeyPath) -> Space | None:
    sizes = [len(rows.described[name].categories or ()) for name in rows.layout[role][key]]
    if not all(sizes):
        return None
    return spaces.Discrete(sizes[0]) if len(sizes) == 1 else spaces.MultiDiscrete(sizes)


def observation_space(rows: Rows) -> Space:
    def part_space(key: KeyPath, part: np.ndarray) -> Space:
        if (space := category_space(rows, "observation", key)) is not None:
            return space
        if lazy.are_pictures(part):
            return spaces.Box(0, np.iinfo(part.dtype).max, part.shape[1:], part.dtype.type)
        return spaces.Box(-np.inf, np.inf, part.shape[1:], np.float32)

    return nested_space({key: part_space(key, part) for key, part in rows.arrays["observation"].items()})


def nested_space(parts: dict[KeyPath, Space]) -> Space:
    return from_leaves(parts.items(), spaces.Dict, spaces.Tuple)


def fit(rows: Rows, role: str, space: Space, key: KeyPath = FLAT) -> Any:
    """A role's arrays in the structure, shapes and types of `space`."""
    parts = rows.arrays[role]
    if key in parts and not isinstance(space, spaces.Dict):
        return _fit_part(rows, role, key, space)
    found = {path[len(key)] for path in parts if path[: len(key)] == key and path != key}
    if isinstance(space, spaces.Dict) and found == set(space):
        return {name: fit(rows, role, part, (*key, name)) for name, part in space.items()}
    if isinstance(space, spaces.Tuple) and found == set(range(len(space))):
        return tuple(fit(rows, role, part, (*key, place)) for place, part in enumerate(space))
    shown = listed([".".join(map(str, path)) for path in parts])
    raise UserError(f"data.columns.{role} has the parts [{shown}], but the environment's {role} is {space}.")


def masked_actions(rows: Rows, actions: Space, from_the_data: bool) -> Space | None:
    """The action space that the mask's columns fit, if they do. A log need not hold the last action."""
    width = rows.arrays[MASK_KEY][FLAT][0].size
    if from_the_data and isinstance(actions, spaces.Discrete) and 0 <= actions.start <= width - actions.n:
        return actions if actions.n == width else spaces.Discrete(width)
    return actions if width == sum(Spec.from_spaces(spaces.Discrete(1), actions).branches) else None


def with_mask(rows: Rows, observations: list[Any], space: Space, whole: Space | None) -> tuple[list[Any], Space]:
    """An observation and its successor with their masks, as for a Minari dataset with masks in its infos."""
    flags = spaces.MultiBinary(rows.arrays[MASK_KEY][FLAT][0].size)
    rows.layout.setdefault("next_action_mask", rows.layout[MASK_KEY])
    rows.arrays["next_action_mask"][FLAT] = np.nan_to_num(rows.arrays["next_action_mask"][FLAT], nan=1)
    masks = [fit(rows, role, flags) for role in MASKS]
    beside = isinstance(whole, spaces.Dict) and isinstance(space, spaces.Dict) and set(space) < set(whole)
    unmasked: list[Any] = [*observations, space]
    *joined, parts = [
        {**(value if beside else {"observation": value}), MASK_KEY: mask}
        for value, mask in zip(unmasked, [*masks, flags], strict=True)
    ]
    return joined, spaces.Dict(parts)


def _fit_part(rows: Rows, role: str, key: KeyPath, space: Any) -> Any:
    values = rows.arrays[role][key]
    names = rows.layout.get(role, rows.layout["observation"])[key]
    leaves = list(space) if isinstance(space, spaces.Tuple) else [space]
    if any(leaf.shape is None for leaf in leaves):
        raise UserError(f"A file cannot be read into the {role} space {space}. Use a Minari dataset.")
    widths = [int(np.prod(leaf.shape)) for leaf in leaves]
    # An image with its channels on another axis has the right size, and would be scrambled.
    if sum(widths) != values[0].size or (values.ndim > 2 and values.shape[1:] != space.shape):
        raise UserError(
            f"{rows.path}: the {role} ({listed(names, 6)}) has shape "
            f"{values.shape[1:]}, but the environment's has shape {space.shape or (sum(widths),)}. "
            f"Check the environment and data.columns.{role}."
        )
    offsets = np.cumsum([0, *widths[:-1]]).tolist()
    fitted = [_fit_leaf(rows, role, key, leaf, offset) for leaf, offset in zip(leaves, offsets, strict=True)]
    return tuple(fitted) if isinstance(space, spaces.Tuple) else fitted[0]


def _fit_leaf(rows: Rows, role: str, key: KeyPath, leaf: Any, offset: int) -> Array:
    values, width = rows.arrays[role][key], int(np.prod(leaf.shape))
    dtype = np.float32 if leaf.dtype.kind == "f" else leaf.dtype
    if (values.shape[1:], values.dtype) == (leaf.shape, dtype):
        return values

    def entries(block: np.ndarray) -> np.ndarray:
        return block.reshape(len(block), -1)[:, offset : offset + width]

    if leaf.dtype.kind != "f" and values.dtype != leaf.dtype:
        low, high = _whole_range(leaf)
        for block in lazy.block_slices(values):
            part = entries(values[block])
            if (bad := (part != np.round(part)) | (part < low) | (part > high)).any():
                row, column = divmod(int(bad.argmax()), width)
                problem = f"{part[row, column]:g} is not in the {role} space {leaf}"
                named = role if role in rows.layout else "observation"
                raise rows.error(block.start + row, named, problem, key, offset + column)
    return lazy.converted(lambda block: np.ascontiguousarray(entries(block), dtype).reshape(-1, *leaf.shape), values)


def _whole_range(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start.ravel(), (space.start + space.nvec - 1).ravel()
    return (0, 1) if isinstance(space, spaces.MultiBinary) else (space.low.ravel(), space.high.ravel())
