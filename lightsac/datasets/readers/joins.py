"""Columns that are written at other times than the steps. Each step gets the last value at or before it."""

import json

import numpy as np

from lightsac.core import lazy
from lightsac.core.errors import UserError
from lightsac.core.text import listed
from lightsac.datasets.readers import order
from lightsac.datasets.readers.plan import Plan
from lightsac.datasets.readers.roles import FLAGS, columns_of
from lightsac.datasets.readers.rows import Rows
from lightsac.tables.column import Column
from lightsac.tables.column_names import Undecided
from lightsac.tables.sql import as_of
from lightsac.tables.time_text import HOUR, shown_duration


class Joining:
    """`rows` are those of the first stack. They lose the rows that are no steps, and gain the others' columns."""

    def __init__(self, rows: Rows, plan: Plan) -> None:
        self.rows, self.plan = rows, plan
        self.held = list(plan.held)  # a survey adds those that it finds
        self.own = [name for name in _values(rows) if name not in self.held]
        self.too_early: dict[str, np.ndarray] = {}  # the rows before each column's first value

    def join(self, others: list[Rows]) -> None:
        rows = self.rows
        timed = []
        for other in others:
            rows.notes += other.notes
            rows.unreadable |= other.unreadable
            if self._have_own_times(other):
                timed.append(other)
            else:
                self._side_by_side(other)
        self._find_events()
        held = [name for name in _values(rows) if name in self.held]
        if not held and not timed:
            return
        for one in (rows, *timed):
            order.undo_repeated_hours(one)
        whole = rows.copy()
        self._keep_steps(held)
        by_time = "step" in rows.marks and _is_a_timeline(rows)
        if timed and not by_time:
            raise UserError(
                f"{rows.source.where}: files or tags with different columns are joined by their times, but those of "
                f"{rows.path.name} repeat. Set data.columns.episode to what tells their rows apart, in every file."
            )
        for name in held:
            self._add(name, whole, by_time)
        for other in timed:
            self._require_one_clock(other)
            for name in _values(other):
                self._add(name, other, by_time=True)
        self._drop_early_rows()

    def _have_own_times(self, other: Rows) -> bool:
        if "step" not in self.rows.marks or "step" not in other.marks:
            return False
        return order.is_clock(self.rows) or not np.array_equal(self.rows.marks["step"], other.marks["step"])

    def _side_by_side(self, other: Rows) -> None:
        rows, names = self.rows, _values(other)
        if len(other) != len(rows):
            problem = (
                f"{rows.path.name} and {other.path.name} have different columns, so they are joined. Without a column "
                f"of times in both, that goes row by row, but they have {len(rows):,} and {len(other):,} rows. Name "
                "the times with data.columns.step, or make them equally long."
            )
            if not self.plan.survey:
                raise UserError(problem)
            rows.warnings.append(problem)
            return
        rows.columns |= {name: other.columns[name] for name in names}
        rows.notes.append(f"{listed(names, 6)} of {other.path.name} are joined to {rows.path.name} row by row.")

    def _find_events(self) -> None:
        """Columns that are mostly empty, and whose few values stand alone."""
        rows = self.rows
        if not self.plan.settings.follows("joins") or not (self.plan.survey or order.is_clock(rows)):
            return
        counts = {name: np.count_nonzero(rows.columns[name].written()) for name in _values(rows)}
        if not counts or 2 * min(counts.values()) >= max(counts.values()):
            return
        sampled, found = rows.columns[max(counts, key=counts.__getitem__)].written(), []
        for name in counts.keys() - set(self.held):
            written = rows.columns[name].written()
            stand_alone = 2 * np.count_nonzero(written[:-1] & written[1:]) < counts[name]
            has_own_rows = (written & ~sampled).any()
            if 2 * counts[name] < max(counts.values()) and stand_alone and (has_own_rows or self.plan.survey):
                found.append(name)
        self._hold([name for name in counts if name in found], "written only now and then, in rows of its own")

    def _hold(self, names: list[str], because: str) -> None:
        if names and not self.plan.survey:
            setting = json.dumps([*self.held, *names], ensure_ascii=False)
            raise Undecided(
                f"{self.rows.source.where}: {listed(names, 6)} is {because}. If each value holds until the next, set "
                f"'data.hold={setting}'. Otherwise leave it out."
            )
        self.held += names

    def _keep_steps(self, held: list[str]) -> None:
        rows = self.rows
        sampled = [name for name in _values(rows) if name not in held]
        if not sampled:
            raise UserError("data.hold names every column, so nothing says when the steps are. Leave one out of it.")
        if held:
            is_step = np.logical_or.reduce([rows.columns[name].written() for name in sampled])
            for role in FLAGS:
                is_step |= rows.marks.get(role, 0) == 1
            rows.note_count(~is_step, "rows hold only values of data.hold, or none, and are not steps")
            rows.move(np.flatnonzero(is_step))

    def _require_one_clock(self, other: Rows) -> None:
        ours, theirs = (
            (one.has_times, one.columns[columns_of(one.layout, "step")[0]].zoned) for one in (self.rows, other)
        )
        if ours != theirs:
            kinds = {(False, False): "plain numbers", (True, False): "a local clock's", (True, True): "in a time zone"}
            raise UserError(
                f"The times of {self.rows.path.name} are {kinds[ours]}, and those of {other.path.name} are "
                f"{kinds[theirs]}, so they cannot be joined. Write both in one way."
            )

    def _add(self, name: str, other: Rows, by_time: bool) -> None:
        rows, column = self.rows, other.columns[name]
        if by_time:
            asked, times = _on_both_clocks(rows, other, late=False), _on_both_clocks(other, rows, late=True)
        else:
            asked, times = rows.places().astype(float), other.places().astype(float)
        ids = [key for key in other.marks if key.startswith("episode ") and key in rows.marks]
        written = np.flatnonzero(column.written() & np.isfinite(times))
        written = written[np.lexsort([times[written], *(other.marks[key][written] for key in ids)])]
        same_ids = np.ones(len(written), bool)  # as the next
        for key in ids:
            same_ids &= other.marks[key][written] == np.roll(other.marks[key][written], -1)
        until_next = np.where(same_ids, np.diff(times[written], append=np.inf), np.inf)
        written, until_next = written[until_next > 0], until_next[until_next > 0]  # the last of each time counts
        found = as_of(
            [np.nan_to_num(asked, nan=-np.inf), *(rows.marks[key] for key in ids)],
            [times[written], *(other.marks[key][written] for key in ids)],
        )
        # Row 0 stands in where nothing is found.
        written, until_next = np.append(written, 0), np.append(until_next, np.inf)
        lacking = found < 0
        self.too_early[name] = lacking & np.isfinite(asked)
        if name not in self.held:
            lacking = lacking | self._too_old(name, asked - times[written[found]], until_next, found)
        rows.columns[name] = _with_dead_cells(column.take(written[found]), lacking)

    def _too_old(self, name: str, age: np.ndarray, until_next: np.ndarray, found: np.ndarray) -> np.ndarray:
        """A sampled value lasts until the next one is due."""
        rows, intervals = self.rows, until_next[np.isfinite(until_next)]
        strides = np.diff(np.unique(rows.marks["step"]))
        step = float(np.nanmedian(strides)) if np.isfinite(strides).any() else 0.0
        period = float(np.median(intervals)) if len(intervals) else np.inf
        if 1.5 * period < step and _are_regular(intervals) and not _are_regular(strides) and not self.plan.survey:
            self._hold(self.own, f"written less often than {name}, and at no fixed period")
        period = max(period, step)
        if period > 1.5 * step:
            if not _are_regular(intervals) or self.plan.survey:
                self._hold([name], "written less often than the steps, and at no fixed period")
                return np.zeros(len(rows), bool)
            every = shown_duration(period) if rows.has_times else f"{period:g}"
            rows.notes.append(f"{name} is written every {every}, and each step takes its last value.")
        just_missed = (found >= 0) & (until_next[found] - age < 0.1 * step)
        if period <= 1.5 * step and 0.05 < just_missed.mean() < 0.95:
            rows.warnings.append(
                f"In {just_missed.mean():.0%} of the steps, {name} is stamped just after the action, and so the step "
                "takes the reading before. If they belong to one scan, round the times to the scan's."
            )
        too_old = (found >= 0) & (until_next[found] > 1.5 * period) & (age >= period - 0.1 * step)
        if too_old.any() and self.plan.settings.missing == "refuse":
            raise Undecided(
                f"{rows.source.where}: {name} has no value at {rows.moment(int(too_old.argmax()), 'row')}, though one "
                "is due. If it is written only on change, add it to data.hold. Otherwise set data.missing=previous or "
                "data.missing=cut."
            )
        return too_old

    def _drop_early_rows(self) -> None:
        late = [name for name, rows in self.too_early.items() if rows.any()]
        if not late or self.plan.survey:
            return
        early = np.logical_or.reduce([self.too_early[name] for name in late])
        if early.all():
            raise UserError(
                f"{self.rows.source.where}: no step has a value of {listed(late, 6)} at or before its time. Check that "
                "they cover the same time."
            )
        self.rows.note_count(early, f"rows come before the first value of {listed(late, 6)}, and are left out")
        self.rows.move(np.flatnonzero(~early))


def _values(rows: Rows) -> list[str]:
    marks = columns_of(rows.layout, "step", "episode")
    return [name for name, column in rows.columns.items() if name not in marks and not column.is_time]


def _are_regular(intervals: np.ndarray) -> bool:
    if len(intervals) < 2:
        return False
    usual = np.nanmedian(intervals)
    return bool(np.mean(np.abs(intervals - usual) <= 0.1 * usual) >= 0.75)


def _is_a_timeline(rows: Rows) -> bool:
    """It is not where the steps start again, or where several sources share them."""
    steps = rows.marks["step"]
    ids = rows.marks.get("episode", np.zeros(len(rows), int))
    in_order = np.lexsort((steps, ids))
    repeats = (np.diff(steps[in_order]) == 0) & (np.diff(ids[in_order]) == 0)
    if not order.is_clock(rows):
        return not repeats.any()
    return 3 * int(repeats.sum()) <= len(rows) or _are_copies(rows, in_order, repeats)


def _are_copies(rows: Rows, in_order: np.ndarray, repeats: np.ndarray) -> bool:
    """As when files overlap."""
    values = rows.columns[_values(rows)[0]].values
    return np.array_equal(values[in_order[1:][repeats]], values[in_order[:-1][repeats]], equal_nan=True)


def _on_both_clocks(rows: Rows, other: Rows, late: bool) -> np.ndarray:
    """Its steps, also moved on by the repeated hours that only `other` shows. One within such an hour could be of
    either pass, and is taken for that which brings no value from the future."""
    steps = rows.marks["step"]
    clock = rows.clock_seconds(steps)
    for hour in set(other.repeated_hours) - set(rows.repeated_hours):
        steps = steps + HOUR * (clock >= (hour if late else hour + HOUR))
    return steps


def _with_dead_cells(column: Column, dead: np.ndarray) -> Column:
    if dead.any():
        if column.values.dtype.kind != "f":
            column.values = lazy.converted(lambda block: block.astype(np.float32), column.values)
        column.values[dead] = np.nan
    return column
