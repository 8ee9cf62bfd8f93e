"""From tables to a `Log`: roles, cells, order, stretches, dead cells, derived columns, episodes and spaces."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space

from lightsac.core import lazy
from lightsac.core.errors import UserError, require_memory
from lightsac.core.messages import activity
from lightsac.core.spec import MASK_KEY
from lightsac.core.text import listed, printable
from lightsac.datasets import cache
from lightsac.datasets.audit.flags import end_warnings, successors_after_resets
from lightsac.datasets.audit.signals import signal_warnings
from lightsac.datasets.log import Log
from lightsac.datasets.readers import dead_cells, doubts, episodes, order, roles, spaces
from lightsac.datasets.readers.actions import action_space, bounds_are_guessed, bounds_notes
from lightsac.datasets.readers.assembly import flag_values, gathered
from lightsac.datasets.readers.constraints import names_with_constraints
from lightsac.datasets.readers.no_readings import NoReadings
from lightsac.datasets.readers.plan import Plan
from lightsac.datasets.readers.roles import FLAGS, FLAT, MASKS, VALUES, VECTORS, columns_of
from lightsac.datasets.readers.rows import Rows
from lightsac.datasets.readers.signal_names import kind_of, signal_names
from lightsac.datasets.readers.sizes import Sizes
from lightsac.datasets.readers.source import Source
from lightsac.settings.data import ReadingSettings
from lightsac.tables.column import Column, category_key, empty_rows
from lightsac.tables.column_names import Undecided
from lightsac.tables.in_memory import MemoryTable

_STOPS = "Training stops here. "
_SIDE_ARRAYS = ("infos/", "metadata/")  # D4RL's extras, which nobody expects to be used


class LogReader:
    """With `only_looking`, what would stop training until the user decides it becomes one of the log's warnings."""

    def __init__(
        self, settings: ReadingSettings, env_spaces: tuple[Space, Space] | None = None, only_looking: bool = False
    ) -> None:
        self.settings, self.env_spaces, self.only_looking = settings, env_spaces, only_looking
        self.doubts: list[str] = []

    def read(self, opened: Callable[[], Source], id: str, kind: str) -> Log:
        try:
            with activity(f"Reading {printable(id)}"):
                self.plan = Plan(opened(), self.settings, self.env_spaces)
                self._doubt(*doubts.observed_actions(self.plan))
                if all(table.is_lazy for table in self.plan.source.tables):
                    sizes = [Sizes(self.plan, stack) for stack in self.plan.stacks]
                    if cache.is_too_large(sum(size.in_memory for size in sizes)):
                        return self._from_the_cache(id, kind, sizes)
                    if self.plan.source.other_files and any(size.pictures for size in sizes):
                        return self._decoded_once(id, kind, sizes)
                return self._from_the_tables(id, kind)
        except UserError as error:
            error.args = ("\n".join(map(printable, str(error).split("\n"))),)
            raise

    def _from_the_tables(self, id: str, kind: str) -> Log:
        rows, ends = self._stretches(gathered(self.plan))
        return self._log(rows, self._steps(rows, ends), id, kind)

    def _decoded_once(self, id: str, kind: str, sizes: list[Sizes]) -> Log:
        """Videos take minutes to decode, so they are cached though they fit in memory, if the disk allows it."""
        try:
            return cache.in_memory(self._from_the_cache(id, kind, sizes))
        except UserError as error:
            if not isinstance(error.__cause__, OSError):
                raise
        return self._from_the_tables(id, kind)

    def _from_the_cache(self, id: str, kind: str, sizes: list[Sizes]) -> Log:
        source, name = self.plan.source, printable(id)
        require_memory(sizes[0].beside_the_cache, f"Indexing the {sizes[0].rows:,} rows of {name}", cache.FEWER_ROWS)

        def content() -> str:
            if isinstance(table := source.tables[0], MemoryTable):
                used = [*columns_of(self.plan.layout), *self.plan.operands]
                return table.digest([column for column in table.names if column in used])
            return cache.digest_of_files(name, [*(table.path for table in source.tables), *source.other_files])

        settings = [self.settings.model_dump(exclude={"path"}), cache.described(self.env_spaces)]
        disk_bytes = sum(size.on_disk for size in sizes)
        log = cache.cached_log(name, settings, content, disk_bytes, lambda: self._from_the_tables(id, kind))
        # It may have been cached by one who was only looking.
        self._doubt(*(warning.removeprefix(_STOPS) for warning in log.warnings if warning.startswith(_STOPS)))
        return log

    def _doubt(self, *found: str) -> None:
        if found and not self.only_looking:
            raise Undecided("\n".join(found))
        self.doubts += [_STOPS + doubt for doubt in found]

    def _stretches(self, rows: Rows) -> tuple[Rows, episodes.Ends]:
        if not self.plan.times_unasked or "step" not in rows.layout:
            return self._in_order(rows)
        problem = next(iter(rows.unreadable.values()), None)
        if problem is None:
            try:
                return self._in_order(self._file_by_file(rows.copy()))
            except UserError as error:
                problem = str(error)
        # Times that never go back are only too coarse, and the file's order is theirs.
        goes_back = "step" not in rows.marks or ((np.diff(rows.marks["step"]) < 0) & ~rows.table_ends()[:-1]).any()
        if goes_back and self.settings.follows("unfit_times"):
            self._doubt(f"{problem} Or, if each row follows from the one before, set data.columns.step=null.")
        else:
            rows.notes.append(f"Rows keep the file's order, since their times cannot order them. {problem}")
        rows.forget_steps()
        return self._in_order(rows)

    def _file_by_file(self, rows: Rows) -> Rows:
        if len(rows.tables) > 1:
            rows.marks["episode"] = rows.table_of_each()
            name = columns_of(rows.layout, "step")[0]
            rows.notes.append(f"Each file ends an episode. To join them, set data.columns.step={name}.")
        return rows

    def _in_order(self, rows: Rows) -> tuple[Rows, episodes.Ends]:
        order.sort_rows(rows, episodes.final_rows(rows, self.settings), self.settings)
        spaces.share_categories(rows)
        return rows, episodes.find_stretches(rows, self.settings)

    def _steps(self, rows: Rows, ends: episodes.Ends) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        limit = self.settings.time_limit
        # Without a clock, the row after a time limit may follow a reset.
        is_timed = rows.has_times or bool(self.plan.record_because)
        runs_on = "step" in rows.layout and is_timed and not self.plan.times_unasked
        runs_on &= self.settings.follows("running_on")
        if limit and not runs_on:
            episodes.apply_time_limit(rows, ends, limit, runs_on=False)
        self._fill_and_derive(rows, ends)
        flags = {role: name for role in FLAGS for name in columns_of(rows.layout, role) if name in self.plan.late_flags}
        episodes.add_late_flags(ends, {role: flag_values(name, rows.columns[name]) for role, name in flags.items()})
        for name in columns_of(rows.layout, *VALUES):
            self._check_values(rows, name)
        spaces.share_categories(rows)
        if self.plan.derived and "next_observation" in rows.layout:
            ends.last |= episodes.successor_breaks(rows)
        episodes.cut_at_dead_rows(rows, ends)
        if limit and runs_on:
            episodes.apply_time_limit(rows, ends, limit, runs_on=True)
        if self.env_spaces is None:
            spaces.set_categories_apart(rows)
        rows.marks = {"step": rows.marks["step"]} if rows.has_times else {}
        rows.join([role for role in VALUES if role in rows.layout])
        return episodes.keep_steps(rows, ends, limit)

    def _fill_and_derive(self, rows: Rows, ends: episodes.Ends) -> None:
        starts = np.append(True, (ends.last & ~np.append(ends.final[1:], False))[:-1])
        observed, successors = (set(columns_of(rows.layout, role)) for role in ("observation", "next_observation"))
        required = set(columns_of(rows.layout, *VECTORS, "reward", MASK_KEY))
        for column in self.plan.derived.values():
            required |= {
                column.resolved[typed] for typed, may_be_null in column.formula.references() if not may_be_null
            }
        held = {}

        def settle(name: str, expression: str | None = None) -> None:
            column = rows.columns[name]
            if name in successors - observed:  # a last row may lack it
                column.undefined = ends.last & empty_rows(column.values)
            elif name not in observed and ends.final.any():
                excused = ends.final & column.dead()
                column.undefined = excused if column.undefined is None else column.undefined | excused
            if self.settings.missing == "previous" and name not in successors and not column.is_time:
                held[name] = dead_cells.hold_previous(rows, name, starts)
            elif (
                self.settings.missing == "refuse" and name in required and (expression or name not in self.plan.derived)
            ):
                dead_cells.refuse_dead_cells(rows, name, expression)

        self._drop_unfit_masks(rows)
        no_readings = NoReadings(rows, self.plan, ends.last, self._doubt)
        no_readings.in_the_log()
        for name in rows.columns:
            settle(name)
        self.kinds = dict.fromkeys(self.plan.names) | {name: kind_of(column) for name, column in rows.columns.items()}
        stretch = np.cumsum(starts, dtype=np.int32) if self.plan.derived else None
        for name, derived in self.plan.derived.items():
            try:
                rows.columns[name] = derived.compute(rows.columns, len(rows), stretch)
            except UserError as error:
                if not rows.counted or not set(derived.needs) & set(columns_of(rows.layout, "step")):
                    raise
                raise UserError(
                    f"{columns_of(rows.layout, 'step')[0]} holds times as plain numbers. For an expression to see them "
                    f"as times, set data.date_format={rows.counted}. {error}"
                ) from None
            if name in self.plan.categories:
                _fix_categories(name, rows.columns[name], self.plan.categories[name])
            no_readings.in_derived(name)
            settle(name, derived.expression)
        dead_cells.note_held(rows, held)

    def _drop_unfit_masks(self, rows: Rows) -> None:
        """Columns that are masks by their name alone must hold flags."""
        masks = [rows.columns.get(name) for name in columns_of(rows.layout, MASK_KEY)]
        if MASK_KEY not in self.plan.chosen and any(
            mask is not None and (mask.categories or not np.isin(mask.values, (0, 1)).any()) for mask in masks
        ):
            for name in columns_of(rows.layout, *MASKS):
                rows.columns.pop(name, None)
            for role in MASKS:
                rows.layout.pop(role, None)

    def _check_values(self, rows: Rows, name: str) -> None:
        column = rows.columns[name]
        if column.is_time:
            raise UserError(
                f"{self.plan.where}: {name} holds times, not numbers. Use it as data.columns.step, or derive a number "
                f'from it, such as hour("{name}").'
            )
        if name in columns_of(rows.layout, "reward") and (column.categories or column.width > 1):
            raise UserError(f"{self.plan.where}: the reward {name} must be one number for each row.")
        if column.values.dtype == np.float64:
            with np.errstate(over="ignore"):
                column.values = lazy.converted(lambda block: block.astype(np.float32), column.values)
            if self.settings.missing == "refuse":
                dead_cells.refuse_dead_cells(rows, name)
        if column.categories:
            codes = listed([f"{text} is {code}" for code, text in enumerate(column.categories)], 12)
            rows.notes.append(f"{name} holds categories: {codes}.")

    def _log(self, rows: Rows, flags: tuple[np.ndarray, np.ndarray, np.ndarray], id: str, source: str) -> Log:
        given = self.plan.spaces
        observations = given[0] if given else spaces.observation_space(rows)
        actions = action_space(rows, self.settings, given[1] if given else None)
        pair = [spaces.fit(rows, role, observations) for role in ("observation", "next_observation")]
        if MASK_KEY in rows.layout:
            pair, observations, actions = self._masked(rows, pair, observations, actions)
        has_reward = "reward" in rows.layout
        log = Log(
            id=printable(id),
            source=source,
            observation_space=observations,
            action_space=actions,
            observation=pair[0],
            action=spaces.fit(rows, "action", actions),
            reward=rows.arrays["reward"][FLAT].reshape(-1) if has_reward else np.zeros(len(rows), np.float32),
            has_reward=has_reward,
            next_observation=pair[1],
            terminated=flags[0],
            last=flags[1],
            has_next=flags[2],
            columns={role: columns_of(rows.layout, role) for role in rows.layout},
            kind=self.plan.kind,
            guessed_bounds=given is None and bounds_are_guessed(self.settings, actions),
            period=rows.period if rows.has_times else rows.source.period,
            names=signal_names(rows, self.plan.derived, self.kinds, observations, actions),
        )
        for entry in log.names["action"] if log.names and self.settings.rescale_actions else ():
            entry["unit"] = None  # it is now the environment's
        self._settle_ends(log, rows)
        if not log.usable().any():
            fix = "Check the episode column (data.columns.episode), or add next_obs columns."
            raise UserError(
                f"{self.plan.where}: every episode is a single row with no successor, so there is nothing to learn "
                f"from. {'Raise data.max_gap.' if self.settings.max_gap else fix}"
            )
        self._doubt(*doubts.of_the_log(log, self.plan))
        used = {*columns_of(rows.layout), *self.plan.operands, *(x for stack in self.plan.stacks for x in stack.times)}
        if unused := [name for name in self.plan.names if name not in used and not name.startswith(_SIDE_ARRAYS)]:
            rows.notes.insert(0, f"Columns not used: {listed(unused, 12)}. data.columns assigns them.")
        lagged = [name for name, column in self.plan.derived.items() if column.looks_only_back]
        warnings = [*self.doubts, *rows.warnings, *roles.shared_columns(rows.layout)]
        warnings += signal_warnings(log, lambda row: rows.moment(row, "step"), rows.held, lagged)
        log.warnings = list(map(printable, warnings))
        notes = rows.notes + self.plan.notes + bounds_notes(log.action, actions) + end_warnings(log) + log.warnings
        log.notes = list(map(printable, notes))
        log.names = names_with_constraints(log, self.settings)
        return log

    def _settle_ends(self, log: Log, rows: Rows) -> None:
        """What only the finished episodes show."""
        if rows.source.done_at_limits and "done" in rows.layout and "terminated" not in rows.layout:
            ends = np.flatnonzero(log.last)
            lengths = np.diff(ends, prepend=-1)
            longest = ends[lengths == lengths.max()]
            rows.note_count(
                log.terminated[longest],
                f"episodes are done at the greatest length, {lengths.max():,} steps, and count as time limits. If they "
                f"are true endings, set data.columns.terminated={log.columns['done'][0]}",
            )
            log.terminated[longest] = False
        if self.settings.follows("resets") and log.has_next is not None and len(resets := successors_after_resets(log)):
            log.has_next[resets] = False
            rows.notes.append(f"{len(resets):,} last successors were logged after a reset, and are not used.")

    def _masked(
        self, rows: Rows, pair: list[Any], observations: Space, actions: Space
    ) -> tuple[list[Any], Space, Space]:
        free = (
            self.env_spaces is None
            and not self.settings.action_high
            and not any(rows.described[name].categories for name in columns_of(rows.layout, "action"))
        )
        whole = self.env_spaces[0] if self.env_spaces else None
        if (fitting := spaces.masked_actions(rows, actions, free)) is not None:
            return *spaces.with_mask(rows, pair, observations, whole), fitting
        problem = f"The mask ({listed(columns_of(rows.layout, MASK_KEY), 4)}) has no flag for each choice of {actions}"
        if MASK_KEY in self.plan.chosen or whole not in (None, observations):
            raise UserError(f"{problem}. Check data.columns.action_mask.")
        rows.notes.append(f"{problem}, and is not used.")
        for role in MASKS:
            rows.layout.pop(role, None)
        return pair, observations, actions


def _fix_categories(name: str, column: Column, categories: list[str]) -> None:
    known = set(map(category_key, categories))
    if column.categories is None or (new := [text for text in column.categories if category_key(text) not in known]):
        found = "numbers" if column.categories is None else repr(new[0])
        raise UserError(f"data.derive.{name} gives {found}, and data.categories lists only {listed(categories, 12)}.")
    column.recode(categories)
