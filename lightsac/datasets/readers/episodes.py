"""Where episodes end, how they end, and what follows each row."""

from dataclasses import dataclass

import numpy as np

from lightsac.core import lazy
from lightsac.core.errors import UserError
from lightsac.datasets.readers.dead_cells import dead_counts
from lightsac.datasets.readers.order import is_clock, step_breaks
from lightsac.datasets.readers.roles import FLAGS, FLAT, columns_of
from lightsac.datasets.readers.rows import Rows
from lightsac.settings.data import ReadingSettings
from lightsac.tables.column import dead_rows, empty_rows


@dataclass
class Ends:
    """A flag for each row."""

    terminated: np.ndarray
    last: np.ndarray
    final: np.ndarray  # no step, but the successor of the step before it
    dropped: np.ndarray  # neither a step nor a successor
    runs_on: np.ndarray  # an episode's last step, which the next row follows all the same
    tail_is_open: bool = False


def final_rows(rows: Rows, settings: ReadingSettings) -> np.ndarray:
    """Those that hold neither an action nor a reward. In a plant's record, that is a dead cell like any other."""
    names = columns_of(rows.layout, "action", "reward")
    final = np.full(len(rows), columns_of(rows.layout, "action")[0] in rows.columns)
    final &= settings.missing == "refuse" or not is_clock(rows)
    for values in (rows.columns[name].values for name in names if name in rows.columns):
        final[final] = empty_rows(values[final])
    return final


def find_stretches(rows: Rows, settings: ReadingSettings) -> Ends:
    """The runs of sorted rows in which each follows from the one before."""
    final, ids = final_rows(rows, settings), rows.marks.get("episode")
    id_ends = np.zeros_like(final) if ids is None else np.append(ids[1:] != ids[:-1], True)
    terminated, flagged, starts, unknown = _read_flags(rows, final, id_ends, settings.missing)
    boundary = np.append(starts[1:], False) | id_ends
    restarts, gaps = step_breaks(rows, flagged | boundary, final, settings)
    boundary |= restarts
    # Only a row that closes an episode may lack its action and reward.
    closes = flagged | boundary | np.append(False, flagged[:-1])
    closes[-1] = True
    final &= np.append(False, ~(final | boundary)[:-1]) & closes
    rows.note_count(final, "rows hold only an episode's final observation, and are not steps")

    # A final row belongs to the step before it, and so do its flags.
    closed = np.append(final[1:], False)
    terminated[closed] |= terminated[final]
    flagged[closed] |= flagged[final]
    boundary |= closed
    last = flagged | boundary | final
    if "next_observation" in rows.layout:
        breaks = successor_breaks(rows) & ~last & ~gaps
        rows.note_count(breaks, "episodes end with no flag, where next_observation is not the following row's")
    elif ids is None and "step" not in rows.marks:
        breaks = np.append(rows.table_ends()[:-1], False)
        rows.note_count(breaks & ~last, "episodes end with no flag, at the end of their file")
    else:
        breaks = np.zeros_like(last)
    boundary |= breaks
    last |= breaks | gaps | unknown
    ends = Ends(terminated, last, final, np.zeros_like(last), np.zeros_like(last), tail_is_open=not last[-1])
    last[-1] = True

    unflagged = boundary & ~flagged & ~final
    if settings.unflagged_ends == "terminated":
        terminated |= unflagged
    elif not {"terminated", "truncated", "done"} & set(rows.layout):
        rows.note_count(
            unflagged,
            "episode ends count as time limits, since no column says how they end. If they are true "
            "endings, set data.unflagged_ends=terminated",
        )
    return ends


def successor_breaks(rows: Rows) -> np.ndarray:
    """Where the stored successor is not the following row's observation."""
    breaks, current, stored = np.zeros(len(rows), bool), rows.layout["observation"], rows.layout["next_observation"]
    if not all(name in rows.columns for name in columns_of(rows.layout, "observation", "next_observation")):
        return breaks  # some are yet to be derived
    shapes = [
        {key: rows.stacked(role, names, slice(1)).shape[1:] for key, names in rows.layout[role].items()}
        for role in ("observation", "next_observation")
    ]
    if shapes[0] != shapes[1]:
        shown = [shape.get(FLAT, shape) for shape in shapes]
        problem = f"successors have shape {shown[1]} and observations {shown[0]}. Check data.columns"
        raise rows.error(0, "next_observation", problem, next(iter(stored)))
    for key, shape in shapes[0].items():
        for block in lazy.row_slices(len(rows) - 1, 16 * int(np.prod(shape))):  # with what comparing them takes
            following = rows.stacked("observation", current[key], slice(block.start + 1, block.stop + 1))
            successor = rows.stacked("next_observation", stored[key], block)
            same = successor == following
            if not (same.all() or lazy.are_pictures(successor)):
                same = np.isclose(successor, following, rtol=1e-6, atol=1e-6)
                same |= np.isnan(successor) | np.isnan(following)
            breaks[block] |= ~same.all(axis=tuple(range(1, same.ndim)))
    return breaks


def add_late_flags(ends: Ends, flags: dict[str, np.ndarray]) -> None:
    """Those that were derived with `lead` or `lag`. They need the stretches, so they cannot shape them."""
    for role, values in flags.items():
        set_here = (values == 1) & ~ends.final
        set_here = np.append(set_here[1:], False) if role == "first" else set_here
        ends.runs_on |= set_here & ~ends.last
        ends.last |= set_here
        ends.terminated |= set_here & (role in ("terminated", "done"))


def cut_at_dead_rows(rows: Rows, ends: Ends) -> None:
    """A row without its observation is dropped. One without its action or reward is only a successor."""
    blind = rows.dead("observation", "action_mask")
    no_step = blind | ends.final | rows.dead("action", "reward")
    if "next_observation" in rows.layout:
        ends.last |= rows.dead("next_observation")
    if not (lost := no_step & (~ends.final | blind)).any():
        return
    names, by_shift = columns_of(rows.layout, "observation", "action", "reward", "action_mask"), np.zeros_like(lost)
    for name in names:
        by_shift |= lost & (False if rows.columns[name].undefined is None else rows.columns[name].undefined)
    rows.note_count(by_shift, "rows at the edge of a stretch have no value for lead or lag, and are not steps")
    rows.note_count(
        lost & ~by_shift, f"rows with dead cells are not steps, and end their episodes ({dead_counts(rows, names)})"
    )
    if no_step.all():
        raise UserError(f"{rows.path}: no row is whole. {' '.join(rows.notes[-2:])} Use other columns.")
    follows_a_step = np.append(False, (~no_step & (~ends.last | ends.runs_on))[:-1])
    ends.final = ~blind & (ends.final | (lost & follows_a_step)) & np.append(False, ~no_step[:-1])
    # A true ending stays one when `lead` takes its last step away.
    ends.terminated[:-1] |= (ends.terminated & ends.final & by_shift)[1:]
    ends.dropped = no_step & ~ends.final
    ends.runs_on &= np.append(~blind[1:], False)
    ends.last |= no_step | np.append(no_step[1:], False)


def apply_time_limit(rows: Rows, ends: Ends, limit: int, runs_on: bool) -> None:
    stops = np.flatnonzero(ends.last) + 1
    starts = np.append(0, stops[:-1])
    at_limit = np.zeros_like(ends.last)
    long = stops - starts >= limit
    for start, stop in zip(starts[long], stops[long], strict=True):
        at_limit[start + limit - 1 : stop : limit] = True
    at_limit &= ~ends.final & ~ends.dropped
    rows.note_count(at_limit & ~ends.last, f"episodes are cut at data.time_limit={limit}")
    rows.note_count(at_limit & ends.terminated, f"terminal flags fall on step {limit:,}, and count as time limits")
    ends.runs_on |= at_limit & ~ends.last & runs_on
    ends.last |= at_limit
    ends.terminated &= ~at_limit


def keep_steps(rows: Rows, ends: Ends, time_limit: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Leave only steps in `rows.arrays`, with their successors. Returns terminated, last and has_next."""
    has_next = ~ends.last | ends.runs_on | np.append(ends.final[1:], False)
    steps = np.flatnonzero(~ends.final & ~ends.dropped)
    successors = steps + has_next[steps]  # never the next episode's first
    following = {
        f"next_{role}": {key: lazy.take(part, successors) for key, part in rows.arrays[role].items()}
        for role in ("observation", "action_mask")
        if role in rows.arrays and f"next_{role}" not in rows.arrays
    }
    if "next_observation" in rows.arrays:
        if "next_action_mask" in following:  # the last successor's mask was not logged
            following["next_action_mask"][FLAT][~has_next[steps]] = 1
        has_next = _stored_successors(rows)
    if len(steps) < len(rows):
        rows.move(steps)
    rows.arrays |= following
    if ends.tail_is_open:
        _note_tail(rows, ends.last[steps], time_limit)
    return ends.terminated[steps], ends.last[steps], has_next[steps]


def _read_flags(rows: Rows, final: np.ndarray, id_ends: np.ndarray, missing: str) -> tuple[np.ndarray, ...]:
    """True endings, ends of any kind, starts, and rows whose flag is lost."""
    flag = {role: np.zeros(len(rows), bool) for role in FLAGS}
    unknown, present = np.zeros(len(rows), bool), [role for role in FLAGS if role in rows.marks]
    for role in present:
        values = rows.marks.pop(role)
        if (bad := ~np.isnan(values) & (values != 0) & (values != 1)).any():
            row = int(bad.argmax())
            raise rows.error(row, role, f"{values[row]:g} is not a flag. Write true or false, or 1 or 0")
        # A column with nothing but ticks and blanks is clear. A blank among written zeros is a lost value.
        if (blank := np.isnan(values) & ~final).any() and (values == 0).any():
            if missing == "refuse":
                raise rows.error(int(blank.argmax()), role, "the flag is missing. Write true or false, or 1 or 0")
            unknown |= blank
        if np.isnan(values).all():
            rows.notes.append(f"{rows.layout[role][FLAT][0]} is empty, so it marks no episode's end.")
        flag[role] = values == 1
    rows.note_count(unknown, "episodes are cut where a flag is missing")
    terminated = flag["terminated"] if "terminated" in present else flag["done"] & ~flag["truncated"]
    early, end = np.zeros_like(unknown), ""
    if rows.source.whole_episodes:
        early, end = terminated & ~id_ends, "the episode's stored end"
    elif "last" in present:
        early = terminated & ~flag["last"] & np.append(terminated[1:], False)
        end = f"the end that {rows.layout['last'][FLAT][0]} marks"
    rows.note_count(early, f"terminal flags come before {end}, and are ignored")
    terminated &= ~early
    return terminated, terminated | flag["truncated"] | (flag["done"] & ~early) | flag["last"], flag["first"], unknown


def _stored_successors(rows: Rows) -> np.ndarray:
    """Which rows have one."""
    current, following = rows.arrays["observation"], rows.arrays["next_observation"]
    lacking = np.zeros(len(rows), bool)
    for part in following.values():
        lacking |= dead_rows(part)
    for key, part in following.items():
        part[lacking] = current[key][lacking]
    return ~lacking


def _note_tail(rows: Rows, last: np.ndarray, time_limit: int | None) -> None:
    ends = np.flatnonzero(last)
    if len(ends) == 1:
        rows.notes.append(
            f"Nothing marks where episodes end, so all {len(rows):,} rows are one truncated episode. "
            "Otherwise set data.columns.done, data.columns.episode or data.time_limit."
        )
    elif (tail := ends[-1] - ends[-2]) != time_limit and "first" not in rows.layout and not rows.has_times:
        rows.notes.append(f"The last {tail:,} rows have no end flag, and are kept as a truncated episode.")
