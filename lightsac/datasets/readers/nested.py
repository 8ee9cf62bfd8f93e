"""Arrays nested in dicts and tuples, as Dict and Tuple spaces hold them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


def map_arrays(function: Callable[..., Any], value: Any, *others: Any) -> Any:
    """Apply `function` to each array of `value`, together with the matching parts of `others`."""
    if isinstance(value, dict):
        return {key: map_arrays(function, value[key], *(other[key] for other in others)) for key in value}
    if isinstance(value, tuple):
        return tuple(map_arrays(function, *parts) for parts in zip(value, *others, strict=True))
    return function(value, *others)


def named_arrays(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each array with a name such as `observation.goal`."""
    if isinstance(value, dict | tuple):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from named_arrays(part, f"{name}.{key}")
    else:
        yield name, value


def take_rows(value: Any, rows: Any) -> Any:
    return map_arrays(lambda array: array[rows], value)


def first_non_finite(array: np.ndarray) -> tuple[int, int] | None:
    """The row and the flat column of the first NaN or infinity."""
    # The extremes show either without a mask as large as the data.
    if array.dtype.kind != "f" or not array.size or np.isfinite([array.min(), array.max()]).all():
        return None
    row, column = divmod(int(np.isfinite(array).argmin()), array.size // len(array))
    return row, column
