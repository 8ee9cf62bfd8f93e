"""Rows put in order by episode id and step, and the boundaries that these show."""

import numpy as np

from lightsac.core import lazy
from lightsac.core.errors import UserError
from lightsac.datasets.readers.roles import FLAGS, FLAT, columns_of
from lightsac.datasets.readers.rows import Rows
from lightsac.datasets.readers.time_column import counted_format
from lightsac.settings.data import ReadingSettings
from lightsac.tables.column import empty_rows
from lightsac.tables.column_names import plain
from lightsac.tables.time_text import HOUR, counted_seconds, duration_seconds, shown_duration, shown_time

_TICKS = (1, 60)  # seconds to which clocks are rounded
_OUTAGE = 20  # under irregular sampling, a pause of this many of the longer intervals is one


def set_steps(rows: Rows, settings: ReadingSettings) -> None:
    """From the step column, or from a date's and a time of day's."""
    names = columns_of(rows.layout, "step")
    if not names or not all(name in rows.columns for name in names):
        return
    columns = [rows.columns[name] for name in names]
    if len(names) > 1 and not all(column.is_time for column in columns):
        raise UserError(f"data.columns.step takes one column, or a date and a time of day, not {', '.join(names)}.")
    rows.marks["step"] = sum((column.values for column in columns), np.zeros(len(rows)))
    rows.has_times = columns[0].is_time
    # Expressions and a number in data.max_gap go on seeing such a column as it is written.
    in_own_units = settings.max_gap is not None and not _is_duration(settings.max_gap)
    if not rows.has_times and not in_own_units and settings.follows("rare_times"):
        rows.counted = counted_format(names[0], rows.marks["step"])
    if rows.counted:
        rows.marks["step"], rows.has_times = counted_seconds(rows.marks["step"], rows.counted), True
        rows.notes.append(f"{names[0]} orders the rows as times in the form {rows.counted}.")


def set_episode_ids(rows: Rows) -> None:
    ids = None
    names = [key.removeprefix("episode ") for key in rows.marks if key.startswith("episode ")]
    for name in columns_of(rows.layout, "episode") or names:
        codes = rows.marks[f"episode {name}"]
        if (blank := codes < 0).any():
            raise rows.cell_error(int(blank.argmax()), name, "the episode id is missing. Give every row its id")
        ids = codes if ids is None else np.unique(ids.astype(np.int64) << 32 | codes, return_inverse=True)[1]
    if ids is not None:
        rows.marks["episode"] = ids


def drop_a_false_step(rows: Rows) -> None:
    """A column is a step by its name alone only if it behaves as one: T is also a temperature."""
    steps, (name, *_) = rows.marks["step"], rows.layout["step"][FLAT]
    if plain(name) != "t" or rows.has_times or not (steps > np.floor(steps)).any():
        return
    groups = _groups(rows)
    by_group = np.argsort(groups, kind="stable")
    steps, same = steps[by_group], np.diff(groups[by_group]) == 0
    change, lowest = np.diff(steps)[same], np.nanmin(steps)
    restarts = (steps[1:][same][change < 0] == lowest).all()
    if (change > 0).any() and not restarts and not _on_a_grid(steps, groups[by_group]):
        rows.notes.append(f"{name} goes up and down in fractions, so it is no step count. Rows keep the file's order.")
        rows.forget_steps()


def _on_a_grid(steps: np.ndarray, groups: np.ndarray) -> bool:
    """As a simulation's time is, even in shuffled rows: whole strides from near zero, each once in an episode."""
    levels = np.unique(steps[np.isfinite(steps)])
    strides = np.diff(levels) / (stride := np.diff(levels).min())
    if not 0 <= levels[0] <= 10 * stride or (np.abs(strides - np.round(strides)) > 0.01).any():
        return False
    order = np.lexsort((steps, groups))
    repeats = (np.diff(steps[order]) == 0) & (np.diff(groups[order]) == 0)
    return not repeats.any() or bool(levels[0] <= 1.01 * stride and strides.max() < 1.01)


def sort_rows(rows: Rows, closing: np.ndarray, settings: ReadingSettings) -> None:
    """Make each id's rows adjacent and ordered. `closing` rows may lack their step."""
    missing = settings.missing
    if "step" in rows.marks:
        _drop_unplaced_rows(rows, closing, missing)
    if "step" not in rows.marks and "episode" not in rows.marks:
        return
    groups, steps = _groups(rows), rows.marks.get("step")
    order = np.argsort(groups, kind="stable") if (groups[1:] < groups[:-1]).any() else None
    undo_repeated_hours(rows)
    if steps is not None and is_clock(rows) and settings.follows("rounded_clock"):
        _part_repeated_ticks(rows)
    stalls = steps is not None and ((steps[1:] <= steps[:-1]) & (groups[1:] == groups[:-1])).any()
    kept = len(rows)
    if steps is not None and (order is not None or stalls):
        by_step = np.lexsort((steps, groups))  # a closing row without a step goes last
        repeats = np.append(False, (np.diff(groups[by_step]) == 0) & (np.diff(steps[by_step]) == 0))
        if not repeats.any():
            order = by_step
        elif is_clock(rows) and (unique := _without_repeats(rows, by_step, repeats, missing)) is not None:
            order, kept = unique, len(unique)
        # Otherwise the count restarts, and then only the file's order tells episodes apart.
    if order is not None:
        if (order[1:] < order[:-1]).any() and not _moves_whole_files(rows, order):
            by = " and ".join(rows.layout[role][FLAT][0] for role in ("episode", "step") if role in rows.layout)
            rows.notes.append(f"Rows are interleaved or out of order, and are sorted by {by}.")
        if not kept:
            raise UserError(f"{rows.path}: every time repeats. Set data.columns.episode to the source.")
        rows.move(order)


def _moves_whole_files(rows: Rows, order: np.ndarray) -> bool:
    """As when their names hold dates that begin with the day."""
    same = np.diff(rows.table_of_each()[order]) == 0
    return bool(np.count_nonzero(~same) < len(rows.tables) and (order[1:] > order[:-1])[same].all())


def is_clock(rows: Rows) -> bool:
    """Times, or numbers that a logger took from its clock. Unlike a count, they do not start again."""
    return rows.has_times or any(plain(name) in ("timestamp", "time_stamp") for name in columns_of(rows.layout, "step"))


def step_breaks(
    rows: Rows, ends: np.ndarray, final: np.ndarray, settings: ReadingSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Beside the known `ends`: the rows after which the step count restarts, and after which it jumps."""
    if "step" not in rows.marks:
        if settings.max_gap:
            raise UserError("data.max_gap needs the column of times. Name it with data.columns.step.")
        return np.zeros_like(ends), np.zeros_like(ends)
    steps = rows.marks["step"].copy()
    closed = np.append(final[1:], False)
    steps[1:][final[1:]] = steps[closed] + 1e-3  # a final row's own step is often missing
    change = np.append(np.diff(steps), np.nan)
    change[ends | closed] = np.nan
    restarts, strides = change < 0, change[change > 0]
    if (repeats := change == 0).any():
        raise _repeat_error(rows, int(repeats.argmax()) + 1)
    stride, longer = np.quantile(strides, [0.5, 0.75], method="lower") if len(strides) else (np.inf, np.inf)
    # A new episode starts near the smallest step. Rows that fall back elsewhere are out of order.
    stray = restarts & (np.roll(steps, -1) > np.nanmin(steps) + min(stride, 1))
    if 2 * stray.sum() > restarts.sum() or restarts.sum() > len(strides):
        raise rows.error(
            int((stray if stray.any() else restarts).argmax()) + 1,
            "step",
            "the step goes back without starting an episode, and steps repeat, so rows cannot be sorted. "
            "Sort them oldest first, or set data.columns.episode to the columns that tell episodes apart",
        )
    rows.period = round(float(stride), 6) if len(strides) else None
    # Under irregular sampling a long interval is no sign of a lost row.
    regular = 2 * np.count_nonzero(np.abs(strides - stride) <= 0.1 * stride) >= len(strides)
    if settings.max_gap:
        longest = _max_gap(rows, settings.max_gap)
    elif not regular:
        longest = _OUTAGE * longer if settings.follows("outages") else np.inf
    elif is_clock(rows) and settings.follows("rounded_clock") and _are_rounding(change, stride, 2 * stride):
        longest, rows.period = 2 * stride, round(float(strides[strides <= 2 * stride].mean()), 3)
    else:
        longest = 1.5 * stride
    gaps = (change > longest) & ~final
    if gaps.any() and rows.has_times:
        at = int(np.argmax(np.where(gaps, change, 0)))
        rows.note_count(
            gaps,
            f"episodes are cut where steps are missing: at gaps of more than {shown_duration(longest)} in "
            f"{rows.layout['step'][FLAT][0]} (data.max_gap). The longest is {shown_duration(change[at])}, after "
            f"{rows.clock(steps[at])}",
        )
    else:
        rows.note_count(gaps, "episodes are cut where steps are missing")
    return restarts, gaps


def _are_rounding(change: np.ndarray, stride: float, odd: float) -> bool:
    """A logger whose period is not quite its clock's tick skips or repeats a tick at even distances. Rows are lost at
    uneven ones."""
    distances = np.diff(np.flatnonzero(change == odd))
    if stride not in _TICKS or len(distances) < 4:
        return False
    usual = np.median(distances)
    slack = max(1, usual / 2 if len(distances) >= 10 else usual / 10)
    return bool(usual > 1 and np.mean(np.abs(distances - usual) <= slack) >= 0.8)


def _part_repeated_ticks(rows: Rows) -> None:
    """The second of two different rows with one rounded time comes half a tick later."""
    steps = rows.marks["step"]
    change = np.diff(steps)
    repeats = np.flatnonzero(change == 0)
    if not len(repeats) or not (change > 0).any():
        return
    stride, ids = np.median(change[change > 0]), _groups(rows)
    in_one_run = ~rows.table_ends()[repeats] & (ids[repeats] == ids[repeats + 1])
    differ = ~_are_alike(rows, repeats, repeats + 1)
    are_new_rows = 3 * len(repeats) < len(rows) and 2 * np.count_nonzero(differ & in_one_run) > len(repeats)
    if are_new_rows and _are_rounding(change, stride, 0):
        steps[repeats[in_one_run] + 1] += stride / 2
        rows.note_count(in_one_run, "rows share their rounded time with the row before, and keep their order")


def _are_alike(rows: Rows, some: np.ndarray, others: np.ndarray) -> np.ndarray:
    same = np.ones(len(some), bool)
    for values in _recorded(rows):
        same &= lazy.of_each_row(_are_equal, lazy.take(values, some), lazy.take(values, others))
    return same


def _are_equal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return ((first == second) | (np.isnan(first) & np.isnan(second))).all(axis=tuple(range(1, first.ndim)))


def _is_duration(max_gap: float | str) -> bool:
    return isinstance(max_gap, str) and not max_gap.replace(".", "", 1).isdigit()


def _max_gap(rows: Rows, given: float | str) -> float:
    if _is_duration(given):
        if not rows.has_times:
            raise UserError(
                f"data.max_gap={given} is a length of time, but {rows.layout['step'][FLAT][0]} holds plain numbers. "
                "Give a number in its units, or set data.date_format to unix, unix_ms or excel."
            )
        given = duration_seconds(str(given), "data.max_gap")
    return float(given) + 1e-6


def _groups(rows: Rows) -> np.ndarray:
    return rows.marks.get("episode", np.zeros(len(rows), np.int8))


def _drop_unplaced_rows(rows: Rows, closing: np.ndarray, missing: str) -> None:
    unplaced = ~np.isfinite(rows.marks["step"]) & ~closing
    totals = unplaced & rows.table_ends() & is_clock(rows)
    if missing == "refuse" and (bad := unplaced & ~totals).any():
        problem = "the step is missing. If this row holds totals or a remark, remove it or set data.missing=cut"
        raise rows.error(int(bad.argmax()), "step", f"{problem}. To keep the file's order, set data.columns.step=null")
    blank = np.full(len(rows), is_clock(rows)) & ~unplaced  # what a logger writes during an outage
    for values in _recorded(rows):
        if blank.any():
            blank &= empty_rows(values)
    if (drop := unplaced | (blank & bool(_recorded(rows)))).any():
        rows.note_count(totals, "last rows of a file have no time, as a row of totals has none, and are skipped")
        rows.note_count(unplaced & ~totals, "rows have no time or step, and are skipped")
        rows.note_count(drop & ~unplaced, "rows hold nothing but their time, and are skipped")
        if drop.all():
            raise UserError(f"{rows.path} has no row with both a time and values.")
        rows.move(np.flatnonzero(~drop))


def _recorded(rows: Rows) -> list[np.ndarray]:
    steps = columns_of(rows.layout, "step")
    values = [column.values for name, column in rows.columns.items() if name not in steps and not column.is_time]
    return values + [rows.marks[role] for role in FLAGS if role in rows.marks]


def undo_repeated_hours(rows: Rows) -> None:
    """When summer time ends, a local clock shows one hour of a Sunday night twice. Later steps move on by an hour."""
    if not rows.has_times:
        return
    steps, order = rows.marks["step"], np.argsort(_groups(rows), kind="stable")
    change = np.diff(steps[order])
    if (change > 0).all() or not change.any():
        return
    sources = _groups(rows)[order].astype(np.int64) << 32 | rows.table_of_each()[order]
    change[np.diff(sources) != 0] = np.nan
    if np.count_nonzero(change < 0) > np.count_nonzero(change > 0):  # newest first
        order, sources, change = order[::-1], sources[::-1], -change[::-1]
    times = steps[order]
    stride = np.median(change[change > 0]) if (change > 0).any() else 0
    second_passes: dict[float, list[np.ndarray]] = {}
    for row in np.flatnonzero(change <= np.clip(1.5 * stride - HOUR, -HOUR / 2, 0)):
        hour = times[row] // HOUR * HOUR
        moment = np.datetime64(int(hour), "s").item()
        in_season = moment.weekday() == 6 and moment.month in (3, 4, 9, 10, 11) and 1 <= moment.hour <= 3
        if in_season and hour <= times[row + 1] < hour + HOUR:
            stop = row + 1
            while stop < len(times) and sources[stop] == sources[row] and hour <= times[stop] < hour + HOUR:
                stop += 1
            second_passes.setdefault(hour, []).append(order[row + 1 : stop])
    for hour in sorted(second_passes, reverse=True):
        later = steps >= hour + HOUR
        later[np.concatenate(second_passes[hour])] = True
        steps[later] += HOUR
        rows.repeated_hours.append(hour)
        rows.notes.append(f"The hour from {shown_time(hour)} comes twice, as summer time ends. Both are kept, in turn.")


def _without_repeats(rows: Rows, by_step: np.ndarray, repeats: np.ndarray, missing: str) -> np.ndarray | None:
    """Each time once; or None when times start again, as those of a simulation's episodes do."""
    places = np.flatnonzero(repeats)
    later, earlier = by_step[places], by_step[places - 1]
    same = _are_alike(rows, earlier, later)
    ends, steps = rows.table_ends(), rows.marks["step"]
    edges = ends ^ np.roll(ends, 1)
    if len(rows.tables) > 1:  # both files hold the row at which one ends and the next begins
        table = rows.table_of_each()
        alone = ~np.roll(repeats, 1)[places] & ~np.roll(repeats, -1)[places] & (steps[later] > np.nanmin(steps))
        same |= edges[earlier] & edges[later] & (table[earlier] != table[later]) & alone
    drop = repeats.copy()
    if not same.all():
        at_start = steps == np.nanmin(steps)
        starts_again = at_start[1:-1] & ~ends[:-2] & ~ends[1:-1] & (steps[2:] > steps[1:-1])
        if at_start[later[~same]].any() or (missing != "cut" and starts_again.any()):
            return None
        if missing != "cut":
            raise _repeat_error(rows, int(later[~same][0]), int(earlier[~same][0]))
        time = np.cumsum(~repeats)
        drop |= (disputed := np.isin(time, time[places[~same]]))
        rows.note_count(disputed, "rows share their time with a different row, and are left out")
    rows.note_count(same, "duplicate rows repeat an earlier row's time, and are left out")
    return by_step[~drop]


def _repeat_error(rows: Rows, row: int, other: int | None = None) -> UserError:
    beside = "" if other is None else f", with other values than in {rows.place(other)}"
    return rows.error(
        row,
        "step",
        f"the step repeats within an episode{beside}. Remove the repeated row"
        f"{'' if other is None else ', or both with data.missing=cut'}; if several sources share the file, "
        "set data.columns.episode=[SOURCE,EPISODE]; or set data.columns.step=null",
    )
