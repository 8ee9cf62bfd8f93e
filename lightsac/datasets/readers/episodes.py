"""Where episodes end, how they end, and what follows each row."""

from dataclasses import dataclass

import numpy as np

from lightsac.datasets.readers.cells import BLANK
from lightsac.datasets.readers.gather import Rows
from lightsac.datasets.readers.nested import first_non_finite
from lightsac.datasets.readers.order import sort_rows, step_breaks
from lightsac.datasets.readers.roles import FLAGS, FLAT

_BLOCK_VALUES = 1 << 20  # comparisons go block by block, so that their masks stay small


@dataclass
class Ends:
    terminated: np.ndarray
    last: np.ndarray
    has_next: np.ndarray


def find_episodes(rows: Rows, time_limit: int | None, unflagged_ends: str) -> Ends:
    """Leave in `rows` only ordered, finite steps with their successors, and say how episodes end."""
    id_ends = sort_rows(rows, _final_rows(rows))
    final = _final_rows(rows)
    terminated, flagged, starts = _read_flags(rows, final)
    boundary = np.append(starts[1:], id_ends is not None)
    if id_ends is not None:
        boundary |= id_ends
    restarts, gaps = step_breaks(rows, flagged | boundary, final)
    boundary |= restarts
    _require_finite(rows, final, flagged, boundary)

    # A final row belongs to the step before it, and so do its flags.
    closed = np.append(final[1:], False)
    terminated[closed] |= terminated[final]
    flagged[closed] |= flagged[final]
    boundary |= closed
    last = flagged | boundary | final
    has_next = np.ones(len(rows), bool)
    if "next_observation" in rows.arrays:
        has_next = _stored_successors(rows, last)
        breaks = _breaks(rows) & ~last & ~gaps
        _count(rows, breaks, "episodes end with no flag, where next_observation is not the following row's")
        boundary |= breaks
        last |= breaks
    elif id_ends is None and "step" not in rows.arrays:
        file_ends = np.zeros_like(last)
        file_ends[[start - 1 for start in rows.shard_starts if 0 < start < len(rows)]] = True
        _count(rows, file_ends & ~last, "episodes end with no flag, at the end of their file")
        boundary |= file_ends
        last |= file_ends
    _count(rows, gaps, "episodes are cut where steps are missing")
    last |= gaps
    tail_is_open = not last[-1]
    last[-1] = True

    unflagged = boundary & ~flagged & ~final
    if unflagged_ends == "terminated":
        terminated |= unflagged
    if time_limit:
        _apply_time_limit(rows, time_limit, last, terminated, final)
    if tail_is_open:
        _note_tail(rows, last, time_limit)
    if unflagged_ends == "truncated" and not {"terminated", "truncated", "done"} & set(rows.layout):
        _count(
            rows,
            unflagged,
            "episode ends count as time limits, since no column says how they end. If they are true "
            "endings, set data.unflagged_ends=terminated",
        )
    if "next_observation" not in rows.arrays:
        has_next = ~last | closed
        rows.arrays["next_observation"] = {
            key: _following(part, has_next) for key, part in rows.arrays["observation"].items()
        }
    if final.any():
        _count(rows, final, "rows hold only an episode's final observation, and are not steps")
        rows.move(np.flatnonzero(~final))
    return Ends(terminated[~final], last[~final], has_next[~final])


def _count(rows: Rows, mask: np.ndarray, what: str) -> None:
    if count := np.count_nonzero(mask):
        rows.notes.append(f"{count:,} {what}.")


def _all_missing(parts: dict[str, np.ndarray], candidates: np.ndarray) -> np.ndarray:
    missing = candidates.copy()
    for part in parts.values():
        missing[candidates] &= np.isnan(part[candidates]).all(axis=tuple(range(1, part.ndim)))
    return missing


def _final_rows(rows: Rows) -> np.ndarray:
    return _all_missing(rows.arrays["action"], np.isnan(rows.arrays["reward"][FLAT]))


def _read_flags(rows: Rows, final: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """True endings, ends of any kind, and starts."""
    flag = {role: np.zeros(len(rows), bool) for role in FLAGS}
    for role in FLAGS:
        if (values := rows.get(role)) is None:
            continue
        # A column with nothing but ticks and blanks is clear. A blank among written zeros is a lost value.
        if (blank := (values == BLANK) & ~final).any() and (values == 0).any():
            raise rows.error(int(blank.argmax()), role, "the flag is missing. Write true or false, or 1 or 0")
        flag[role] = values == 1
    terminated = flag["terminated"] if "terminated" in rows.layout else flag["done"] & ~flag["truncated"]
    if "last" in rows.layout:
        early = terminated & ~flag["last"] & np.append(terminated[1:], False)
        name = rows.layout["last"][FLAT][0]
        _count(rows, early, f"terminal flags come before the end that {name} marks, and are ignored")
        terminated &= ~early
        flag["done"] &= ~early
    return terminated, terminated | flag["truncated"] | flag["done"] | flag["last"], flag["first"]


def _require_finite(rows: Rows, final: np.ndarray, flagged: np.ndarray, boundary: np.ndarray) -> None:
    """Only a row that closes an episode may lack its action and reward."""
    follows_step = np.append(False, ~(final | boundary)[:-1])
    closes = flagged | boundary | np.append(False, flagged[:-1])
    closes[-1] = True
    excused = final & follows_step & closes
    for role in ("observation", "action", "reward"):
        for key, part in rows.arrays[role].items():
            if role != "observation":
                part[excused] = 0
            _refuse_non_finite(rows, role, key)


def _refuse_non_finite(rows: Rows, role: str, key: str) -> None:
    if bad := first_non_finite(rows.arrays[role][key]):
        row, offset = bad
        value = np.ravel(rows.arrays[role][key][row])[offset]
        problem = "missing or NaN" if np.isnan(value) else "infinite, or too large for 32 bits"
        raise rows.error(row, role, f"the value is {problem}. Mend it, or remove its episode", key, offset)


def _stored_successors(rows: Rows, last: np.ndarray) -> np.ndarray:
    """Which rows have one. A last row may lack it."""
    current, following = rows.arrays["observation"], rows.arrays["next_observation"]
    shapes = [{key: part.shape[1:] for key, part in parts.items()} for parts in (current, following)]
    if shapes[0] != shapes[1]:
        shown = [shape.get(FLAT, shape) for shape in shapes]
        problem = f"successors have shape {shown[1]} and observations {shown[0]}. Check data.columns"
        raise rows.error(0, "next_observation", problem, next(iter(following)))
    missing = _all_missing(following, np.append(last[:-1], True))
    for key, part in following.items():
        part[missing] = current[key][missing]
        _refuse_non_finite(rows, "next_observation", key)
    return ~missing


def _breaks(rows: Rows) -> np.ndarray:
    breaks = np.zeros(len(rows), bool)
    for key, part in rows.arrays["observation"].items():
        following, stored = part[1:], rows.arrays["next_observation"][key][:-1]
        size = 1 + _BLOCK_VALUES // part[0].size
        for block in (slice(start, start + size) for start in range(0, len(following), size)):
            same = np.isclose(stored[block], following[block], rtol=1e-6, atol=1e-6)
            breaks[:-1][block] |= ~same.reshape(len(same), -1).all(axis=1)
    return breaks


def _following(observation: np.ndarray, has_next: np.ndarray) -> np.ndarray:
    following = np.roll(observation, -1, axis=0)
    following[~has_next] = observation[~has_next]  # never the next episode's first
    return following


def _apply_time_limit(rows: Rows, limit: int, last: np.ndarray, terminated: np.ndarray, final: np.ndarray) -> None:
    stops = np.flatnonzero(last) + 1
    starts = np.append(0, stops[:-1])
    at_limit = np.zeros_like(last)
    long = stops - starts >= limit
    for start, stop in zip(starts[long], stops[long], strict=True):
        at_limit[start + limit - 1 : stop : limit] = True
    at_limit &= ~final
    _count(rows, at_limit & ~last, f"episodes are cut at data.time_limit={limit}")
    _count(rows, at_limit & terminated, f"terminal flags fall on step {limit:,}, and count as time limits")
    last |= at_limit
    terminated &= ~at_limit


def _note_tail(rows: Rows, last: np.ndarray, time_limit: int | None) -> None:
    ends = np.flatnonzero(last)
    if len(ends) == 1:
        rows.notes.append(
            f"Nothing marks where episodes end, so all {len(rows):,} rows are one truncated episode. "
            "Otherwise set data.columns.done, data.columns.episode or data.time_limit."
        )
    elif (tail := ends[-1] - ends[-2]) != time_limit and "first" not in rows.layout:
        rows.notes.append(f"The last {tail:,} rows have no end flag, and are kept as a truncated episode.")
