"""What a log's signals show: frozen sensors, echoes of the action, and a limit on an action's rate."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from lightsac.core.lazy import LazyArray
from lightsac.core.tree import leaves, map_leaves
from lightsac.datasets.log import Log
from lightsac.tables.column_names import plain
from lightsac.tables.sentinels import sentinels

_SET_POINT = re.compile(r"(^|_)(sp|spt|stpt|set_?point|soll\w*|target|ref|reference|consigne)(_?\d+)?(_|$)")
_SHORTEST_FROZEN = 10
_MOST_COMPARED = 20_000  # rows, spread over the log
_MOST_WARNINGS = 12
_EXCERPT_BYTES = 1 << 27


def excerpt(log: Log) -> Log:
    """With observations in memory, to look at column by column: of a large log, only its first rows."""
    size = sum(array.nbytes for _, array in leaves(log.observation) if isinstance(array, LazyArray))
    if not size:
        return log
    rows = slice(max(len(log) * _EXCERPT_BYTES // size, 1))
    arrays = {name: getattr(log, name) for name in ("observation", "action", "reward", "last")}
    return replace(log, **map_leaves(lambda array: array[rows], arrays))


def named_signals(log: Log, role: str) -> Iterator[tuple[dict, np.ndarray]]:
    """Each entry of `log.names` with its values."""
    for entry in (log.names or {}).get(role, ()):
        values = getattr(log, role)
        for key in entry["path"]:
            values = values[key]
        yield entry, values.reshape(len(values), -1)[:, entry["index"]]


def signal_warnings(log: Log, moment: Callable[[int], str], held: list[str], lagged: list[str]) -> list[str]:
    """`moment` says when a step was. `held` columns stand still by design, and `lagged` ones cannot leak."""
    if not log.names:
        return []
    log = excerpt(log)
    observations, actions = (
        {entry["name"]: values for entry, values in named_signals(log, role) if not entry["categories"]}
        for role in ("observation", "action")
    )
    warnings = []
    for name, values in observations.items():
        if name not in held and (run := frozen_run(name, np.ascontiguousarray(values))):
            warnings.append(frozen_warning(name, values[run[0]], run[1], moment(run[0])))
    others = {name: values for name, values in observations.items() if name not in actions and name not in lagged}
    warnings += [echo_warning(name, action) for name, action in echoes(others, actions).items()]
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"{len(warnings) - _MOST_WARNINGS:,} more columns look suspicious in these ways."]
    return warnings


def rate_limit(values: np.ndarray, breaks: np.ndarray) -> float | None:
    """The largest move of an action, if it is made far more often than chance would. `breaks` are rows before gaps."""
    moves = np.delete(np.diff(values), breaks[breaks < len(values) - 1])
    moves = moves[np.isfinite(moves) & (moves != 0)]
    if len(moves) < 100:
        return None
    sizes = np.unique(np.abs(moves).round(9))
    top, tick = sizes[-1], np.diff(sizes).min(initial=sizes[-1])
    if len(sizes) < 8 or top > (np.nanmax(values) - np.nanmin(values)) / 2:
        return None  # it has a few positions, or jumps between its bounds
    width = max(0.01 * top, 1.5 * tick)  # rounding makes a move of one size look like two
    near = np.abs(moves) > top - width
    just_below = np.count_nonzero(~near & (np.abs(moves) > top - 2.3 * width))
    if near.sum() < 10 + 1.5 * just_below or len(set(np.sign(moves[near]))) < 2:
        return None
    return float(f"{np.median(np.abs(moves[near])):.4g}")


def frozen_run(name: str, values: np.ndarray) -> tuple[int, int] | None:
    """The first row and the length of the longest standstill, in a signal that otherwise keeps moving."""
    live = np.flatnonzero(np.isfinite(values))  # an empty cell does not end a standstill
    if _SET_POINT.search(plain(name)) or not len(live):
        return None
    values = values[live] if len(live) < len(values) else values
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    lengths = np.diff(starts, append=len(values))
    if lengths.max() < _SHORTEST_FROZEN or len(starts) < 2 * _SHORTEST_FROZEN:
        return None
    long = np.flatnonzero(lengths >= max(_SHORTEST_FROZEN, 5 * np.quantile(lengths, 0.95, method="lower")))
    levels, counts = np.unique(values[starts[long]], return_counts=True)
    # Zero, and a level that it comes back to, are where a signal rests: sunlight at night, or a limit.
    unusual = long[np.isin(values[starts[long]], levels[(counts < 3) & (levels != 0)])]
    unusual = unusual[~np.isin(values[starts[unusual]], np.array(list(sentinels(values)), values.dtype))]
    if not len(unusual):
        return None
    longest = unusual[lengths[unusual].argmax()]
    return int(live[starts[longest]]), int(lengths[longest])


def echoes(signals: dict[str, np.ndarray], actions: dict[str, np.ndarray]) -> dict[str, str]:
    """The signals that change with an action in the same row, and that action."""
    if not signals or not actions or (count := len(next(iter(actions.values())))) < 20:
        return {}
    rows = np.unique(np.linspace(1, count - 1, min(_MOST_COMPARED, 4_000_000 // len(signals))).astype(int))

    def changes(columns: dict[str, np.ndarray]) -> np.ndarray:
        steps = np.column_stack([values[rows].astype(np.float64) - values[rows - 1] for values in columns.values()])
        steps = np.nan_to_num(steps, posinf=0, neginf=0)
        limit = np.quantile(np.abs(steps), 0.98, axis=0)  # so that a few sentinels do not hide it
        steps = np.clip(steps, -limit, limit)
        return steps / (np.linalg.norm(steps, axis=0) + 1e-30)

    likeness = np.abs(changes(signals).T @ changes(actions))
    names = list(actions)
    return {name: names[row.argmax()] for name, row in zip(signals, likeness, strict=True) if row.max() > 0.95}


def sentinel_warning(name: str, code: float, count: int) -> str:
    return (
        f"{name} holds {code:g} in {count:,} rows, far from its other values, as loggers do for no reading. "
        "These count as dead cells, so set data.missing. If it is a real value, set data.rules_off=[sentinels]."
    )


def error_word_warning(name: str, words: list[str]) -> str:
    return (
        f"{name} has {', '.join(map(repr, words))} among its categories, as loggers write for no reading. These count "
        "as dead cells, so set data.missing. If they are states of the plant, list all categories in data.categories."
    )


def frozen_warning(name: str, value: float, length: int, start: str) -> str:
    return f"{name} froze at {value:g} for {length:,} rows from {start}, though it moves elsewhere. Check the sensor."


def echo_warning(name: str, action: str) -> str:
    return (
        f"{name} moves with the action {action} in the same row. If it is measured after the action, it leaks the "
        "action into the observation: leave it out, or use its lag. If the controller acts on it alone, keep it."
    )
