"""Rows put in order by episode id and step, and the boundaries that these show."""

import numpy as np

from lightsac.datasets.readers.cells import BLANK
from lightsac.datasets.readers.gather import Rows


def sort_rows(rows: Rows, final: np.ndarray) -> np.ndarray | None:
    """Make each id's rows adjacent and ordered. Returns where the id changes after a row, given ids."""
    ids, steps = _ids(rows), rows.get("step")
    if steps is not None and (bad := ~np.isfinite(steps) & ~final).any():
        raise rows.error(int(bad.argmax()), "step", "the step is missing. Set data.columns.step=null")
    if ids is None and steps is None:
        return None
    groups = np.zeros(len(rows), np.int8) if ids is None else ids
    order = np.argsort(groups, kind="stable") if (groups[1:] < groups[:-1]).any() else None
    if steps is not None and (order is not None or _steps_fall(groups, steps)):
        by_step = np.lexsort((steps, groups))  # a final row without a step goes last
        same_group = np.diff(groups[by_step]) == 0
        # Repeated steps mean that the count restarts, and then only the file's order tells episodes apart.
        if not (same_group & (np.diff(steps[by_step]) == 0)).any():
            order = by_step
    if order is not None:
        by = " and ".join(role for role in ("episode", "step") if role in rows.layout)
        rows.notes.append(f"Rows are interleaved or out of order, and are sorted by {by}.")
        rows.move(order)
        groups = groups[order]
    return None if ids is None else np.append(groups[1:] != groups[:-1], True)


def step_breaks(rows: Rows, ends: np.ndarray, final: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Beside the known `ends`: the rows after which the step count restarts, and after which it jumps."""
    steps = rows.get("step")
    if steps is None:
        return np.zeros_like(ends), np.zeros_like(ends)
    closed = np.append(final[1:], False)
    steps[1:][final[1:]] = steps[closed] + 1e-3  # a final row's own step is often missing
    change = np.append(np.diff(steps), np.nan)
    change[ends | closed] = np.nan
    restarts, strides = change < 0, change[change > 0]
    if (repeats := change == 0).any():
        raise rows.error(
            int(repeats.argmax()) + 1,
            "step",
            "the step repeats within an episode. Remove the repeated row; if several sources share the file, "
            "set data.columns.episode=[SOURCE,EPISODE]; or set data.columns.step=null",
        )
    stride = np.quantile(strides, 0.5, method="lower") if len(strides) else np.inf
    # A new episode starts near the smallest step. Rows that fall back elsewhere are out of order.
    stray = restarts & (np.roll(steps, -1) > np.nanmin(steps) + min(stride, 1))
    if 2 * stray.sum() > restarts.sum() or restarts.sum() > len(strides):
        raise rows.error(
            int((stray if stray.any() else restarts).argmax()) + 1,
            "step",
            "the step goes back without starting an episode, and steps repeat, so rows cannot be sorted. "
            "Sort them oldest first, or set data.columns.episode to the columns that tell episodes apart",
        )
    # Under irregular sampling a long interval is no sign of a lost row.
    regular = 2 * np.count_nonzero(np.abs(strides - stride) <= 0.1 * stride) >= len(strides)
    return restarts, (change > 1.5 * stride) & regular & ~final


def _steps_fall(groups: np.ndarray, steps: np.ndarray) -> bool:
    return bool(((steps[1:] < steps[:-1]) & (groups[1:] == groups[:-1])).any())


def _ids(rows: Rows) -> np.ndarray | None:
    codes = rows.get("episode")
    if codes is None:
        return None
    if (blank := codes == BLANK).any():
        row, offset = divmod(int(blank.argmax()), codes.shape[1])
        raise rows.error(row, "episode", "the episode id is missing. Give every row its id", offset=offset)
    del rows.arrays["episode"]
    ids = codes[:, 0]
    for more in codes.T[1:]:
        ids = np.unique(ids.astype(np.int64) << 32 | more, return_inverse=True)[1]
    return ids
