"""Arrays read from a file, given a space: the environment's, or one that they show."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lightsac.core.errors import UserError
from lightsac.datasets.readers.gather import Rows
from lightsac.datasets.readers.roles import FLAT, listed


def plain_space(parts: dict[str, np.ndarray]) -> Space:
    boxes: dict[str, Space] = {
        key: spaces.Box(0, 255, part.shape[1:], np.uint8)
        if part.dtype == np.uint8
        else spaces.Box(-np.inf, np.inf, part.shape[1:], np.float32)
        for key, part in parts.items()
    }
    return boxes[FLAT] if FLAT in boxes else spaces.Dict(boxes)


def fit(rows: Rows, role: str, space: Space) -> Any:
    """A role's arrays in the structure, shapes and types of `space`."""
    parts = rows.arrays[role]
    expected = set(space) if isinstance(space, spaces.Dict) else {FLAT}
    if set(parts) != expected:
        raise UserError(
            f"data.columns.{role} has the parts [{listed(list(parts))}], but the environment's {role} is {space}."
        )
    if isinstance(space, spaces.Dict):
        return {key: _fit_part(rows, role, key, part) for key, part in space.items()}
    return _fit_part(rows, role, FLAT, space)


def _fit_part(rows: Rows, role: str, key: str, space: Any) -> Any:
    values = rows.arrays[role][key]
    leaves = list(space) if isinstance(space, spaces.Tuple) else [space]
    if any(leaf.shape is None for leaf in leaves):
        raise UserError(f"A file cannot be read into the {role} space {space}. Use a Minari dataset.")
    widths = [int(np.prod(leaf.shape)) for leaf in leaves]
    # An image with its channels on another axis has the right size, and would be scrambled.
    if sum(widths) != values[0].size or (values.ndim > 2 and values.shape[1:] != space.shape):
        raise UserError(
            f"{rows.tables[0].path}: the {role} ({listed(rows.layout[role][key], 6)}) has shape "
            f"{values.shape[1:]}, but the environment's has shape {space.shape or (sum(widths),)}. "
            f"Check the environment and data.columns.{role}."
        )
    fitted, offset = [], 0
    for leaf, width in zip(leaves, widths, strict=True):
        part = values.reshape(len(values), -1)[:, offset : offset + width]
        if leaf.dtype.kind != "f" and part.dtype != leaf.dtype:
            low, high = _whole_range(leaf)
            if (bad := (part != np.round(part)) | (part < low) | (part > high)).any():
                row, column = divmod(int(bad.argmax()), width)
                problem = f"{part[row, column]:g} is not in the {role} space {leaf}"
                raise rows.error(row, role, problem, key, offset + column)
        dtype = np.float32 if leaf.dtype.kind == "f" else leaf.dtype
        fitted.append(np.ascontiguousarray(part, dtype).reshape(len(part), *leaf.shape))
        offset += width
    return tuple(fitted) if isinstance(space, spaces.Tuple) else fitted[0]


def _whole_range(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start.ravel(), (space.start + space.nvec - 1).ravel()
    return (0, 1) if isinstance(space, spaces.MultiBinary) else (space.low.ravel(), space.high.ravel())
