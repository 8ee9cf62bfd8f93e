"""Arrays nested in dicts and tuples, as Dict and Tuple spaces hold them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lightsac.core.spec import Part
from lightsac.core.tree import leaves, map_leaves


def named_arrays(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each array with a name such as `observation.goal`."""
    return ((Part(path, "box", ()).name(name), array) for path, array in leaves(value))


def take_rows(value: Any, rows: Any) -> Any:
    return map_leaves(lambda array: array[rows], value)


def first_non_finite(array: np.ndarray) -> tuple[int, int] | None:
    """The row and the flat column of the first NaN or infinity."""
    # The extremes show either without a mask as large as the data.
    if array.dtype.kind != "f" or not array.size or np.isfinite([array.min(), array.max()]).all():
        return None
    row, column = divmod(int(np.isfinite(array).argmin()), array.size // len(array))
    return row, column
