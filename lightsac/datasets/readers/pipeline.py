"""From shards to a `Log`: roles, cells, order, stretches, dead cells, derived columns, episodes and spaces."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space

from lightsac.core.errors import UserError
from lightsac.core.spec import MASK_KEY
from lightsac.core.text import listed, printable
from lightsac.datasets.audit.flags import end_warnings
from lightsac.datasets.audit.signals import error_word_warning, error_words, signal_warnings
from lightsac.datasets.log import Log
from lightsac.datasets.readers import dead_cells, episodes, order, roles, spaces
from lightsac.datasets.readers.actions import action_space, bounds_are_guessed, bounds_notes
from lightsac.datasets.readers.constraints import names_with_constraints
from lightsac.datasets.readers.gather import Gathering
from lightsac.datasets.readers.roles import FLAGS, FLAT, MASKS, VECTORS, columns_of
from lightsac.datasets.readers.rows import Rows
from lightsac.datasets.readers.settings import ReadingSettings
from lightsac.datasets.readers.shard import Shard
from lightsac.datasets.readers.signal_names import kind_of, signal_names
from lightsac.datasets.readers.time_column import find_time_columns
from lightsac.tables import derive
from lightsac.tables.cells import Column, category_key, id_codes
from lightsac.tables.column_names import ColumnIndex
from lightsac.tables.sql import literal

_SIDE_ARRAYS = ("infos/", "metadata/")  # D4RL's extras, which nobody expects to be used
_VALUE_ROLES = (*VECTORS, "reward", *MASKS)


class _UnfitTimes(Exception):
    """A column of times that nobody asked for cannot order the rows."""


@dataclass
class LogReader:
    shards: list[Shard]
    where: str  # how messages name the data
    settings: ReadingSettings
    env_spaces: tuple[Space, Space] | None

    def read(self, id: str, source: str) -> Log:
        try:
            try:
                rows, ends = self._stretches(self._plan(use_times=True))
            except _UnfitTimes as unfit:
                rows, ends = self._stretches(self._plan(use_times=False))
                self.notes = [f"Rows keep the file's order, since their times cannot order them. {unfit}"]
            return self._log(rows, self._steps(rows, ends), id, source)
        except UserError as error:
            error.args = (printable(str(error)),)
            raise

    def _plan(self, use_times: bool) -> roles.Layout:
        settings, first = self.settings, self.shards[0]
        self.names = list(dict.fromkeys(name for shard in self.shards for name in shard.columns))
        self.derived = derive.plan(settings.derive or {}, self.names, self.where)
        index = ColumnIndex([*self.names, *self.derived], self.where)
        self.chosen = first.roles | dict(settings.columns or {})
        if "observation" in (settings.columns or {}) and "next_observation" not in (settings.columns or {}):
            self.chosen.pop("next_observation", None)
        if "reward" in self.derived:  # and not a column of the log that has a usual name too
            self.chosen.setdefault("reward", "reward")
        unordered = "step" not in self.chosen and not roles.recognise(self.names, "step", self.where)
        times = find_time_columns(first, settings.date_format, settings.is_export) if unordered else []
        layout = roles.find_layout(index, self.chosen, times)
        if MASK_KEY in layout and self.env_spaces:
            self.spaces_without_mask = roles.without_mask_space(self.env_spaces[0]), self.env_spaces[1]
        else:
            self.spaces_without_mask = self.env_spaces  # type: ignore[assignment]
        # A program's log of episodes often has a wall clock beside it, which says nothing about its steps.
        has_episodes = bool({"episode", "next_observation", *FLAGS} & set(layout))
        self.notes = []
        self.times_unasked = bool(times) and use_times and not settings.is_export and not has_episodes
        if times and "step" not in layout and (settings.is_export or self.times_unasked):
            layout["step"] = {FLAT: times}
        elif times and "step" not in layout:
            self.notes.append(f"{times[0]} holds times. To order rows and find gaps by it, set data.columns.step.")
        layout = roles.complete_layout(layout, index, self.chosen, self.spaces_without_mask)
        self._check_derived(layout)
        return layout

    def _check_derived(self, layout: roles.Layout) -> None:
        def using(shifts: set[str], *chosen: str) -> list[str]:
            return [
                name
                for name in columns_of(layout, *chosen)
                if name in self.derived and self.derived[name].shifts & shifts
            ]

        if ahead := using({"lead"}, "observation", MASK_KEY):
            raise UserError(
                f"The observation {ahead[0]} = {self.derived[ahead[0]].expression} uses lead, so it looks into the "
                "future, which a running policy cannot. Take it out of data.columns.observation."
            )
        if shifted := using({"lead", "lag"}, "episode", "step"):
            raise UserError(f"data.derive.{shifted[0]} orders the rows, so it cannot use lead or lag.")
        self.late_flags = using({"lead", "lag"}, *FLAGS)
        self.needed = self._with_operands(columns_of(layout))
        if idle := [name for name in self.derived if name not in self.needed]:
            raise UserError(
                f"data.derive.{idle[0]} has no role, and no other expression uses it. Add it to "
                "data.columns.observation or another role, or remove it."
            )

    def _with_operands(self, names: list[str]) -> list[str]:
        """The derived columns among `names`, and those that they build on, in order."""
        wanted = {inner for name in names if name in self.derived for inner in (*self.derived[name].builds_on, name)}
        return [name for name in self.derived if name in wanted]

    def _stretches(self, layout: roles.Layout) -> tuple[Rows, episodes.Ends]:
        try:
            rows = self._gather(layout)
            order.set_episode_ids(rows)
            order.set_steps(rows)
            if "step" in layout and "step" not in self.chosen:
                order.drop_a_false_step(rows)
            if self.times_unasked and len(self.shards) > 1:
                rows.marks["episode"] = rows.shard_of_each()
                self.notes.append(
                    f"Each file ends an episode. To join them, set data.columns.step={layout['step'][FLAT][0]}."
                )
            order.sort_rows(rows, episodes.final_rows(rows, self.settings), self.settings.missing)
            spaces.share_categories(rows)
            return rows, episodes.find_stretches(rows, self.settings)
        except UserError as error:
            if self.times_unasked:
                raise _UnfitTimes(error) from None
            raise

    def _gather(self, layout: roles.Layout) -> Rows:
        own = {
            role: {key: [name for name in names if name not in self.derived] for key, names in parts.items()}
            for role, parts in layout.items()
        }
        operands = list(dict.fromkeys(need for column in self.derived.values() for need in column.needs))
        in_use = ColumnIndex([*columns_of(layout, *VECTORS), *operands], f"What is used of {self.where}")
        self.categories = {
            in_use.one(name, "data.categories"): texts for name, texts in (self.settings.categories or {}).items()
        }
        pairs = [columns_of(layout, role) for role in ("observation", "next_observation")]
        self.categories |= {
            after: self.categories[name] for name, after in zip(*pairs, strict=False) if name in self.categories
        }
        of_the_log = {name: texts for name, texts in self.categories.items() if name not in self.derived}
        rows = Gathering(self.shards, own, self.settings, operands, of_the_log).run()
        rows.layout = layout
        early = [name for name in columns_of(layout, "episode", "step", *FLAGS) if name not in self.late_flags]
        columns = dict(rows.columns)  # apart, since a derived column may replace one that is still to be filled
        for name in self._with_operands(early):
            columns[name] = self.derived[name].compute(columns, len(rows))
        for role in ("episode", "step", *FLAGS):
            for name in (name for name in columns_of(layout, role) if name in self.derived and name in early):
                if role == "episode":
                    rows.marks[f"episode {name}"] = id_codes(columns[name].values, {})
                elif role == "step":
                    rows.columns[name] = columns[name]
                else:
                    rows.marks[role] = _flag(name, columns[name])
        return rows

    def _steps(self, rows: Rows, ends: episodes.Ends) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        limit = self.settings.time_limit
        # Without a clock, the row after a time limit may follow a reset.
        runs_on = "step" in rows.layout and not self.times_unasked and (rows.has_times or self.settings.is_export)
        if limit and not runs_on:
            episodes.apply_time_limit(rows, ends, limit, runs_on=False)
        self._fill_and_derive(rows, ends)
        flags = {role: name for role in FLAGS for name in columns_of(rows.layout, role) if name in self.late_flags}
        episodes.add_late_flags(ends, {role: _flag(name, rows.columns[name]) for role, name in flags.items()})
        for name in columns_of(rows.layout, *_VALUE_ROLES):
            self._check_values(rows, name)
        spaces.share_categories(rows)
        if self.derived and "next_observation" in rows.layout:
            ends.last |= episodes.successor_breaks(rows)
        episodes.cut_at_dead_rows(rows, ends)
        if limit and runs_on:
            episodes.apply_time_limit(rows, ends, limit, runs_on=True)
        if self.env_spaces is None:
            spaces.set_categories_apart(rows)
        rows.marks = {"step": rows.marks["step"]} if rows.has_times else {}
        rows.join([role for role in _VALUE_ROLES if role in rows.layout])
        return episodes.keep_steps(rows, ends, limit)

    def _fill_and_derive(self, rows: Rows, ends: episodes.Ends) -> None:
        starts = np.append(True, (ends.last & ~np.append(ends.final[1:], False))[:-1])
        observed, successors = (set(columns_of(rows.layout, role)) for role in ("observation", "next_observation"))
        required = set(columns_of(rows.layout, *VECTORS, "reward", MASK_KEY))
        for column in self.derived.values():
            required |= {
                column.resolved[typed] for typed, may_be_null in column.formula.references() if not may_be_null
            }
        held = {}

        def settle(name: str, expression: str | None = None) -> None:
            column = rows.columns[name]
            if name in successors - observed:  # a last row may lack it
                column.undefined = ends.last & np.isnan(column.values).all(axis=tuple(range(1, column.values.ndim)))
            elif name not in observed and ends.final.any():
                excused = ends.final & column.dead()
                column.undefined = excused if column.undefined is None else column.undefined | excused
            if self.settings.missing == "previous" and name not in successors and not column.is_time:
                held[name] = dead_cells.hold_previous(rows, name, starts)
            elif self.settings.missing == "refuse" and name in required and (expression or name not in self.derived):
                dead_cells.refuse_dead_cells(rows, name, expression)

        self._drop_unfit_masks(rows)
        for name in rows.columns:
            settle(name)
        self.kinds = dict.fromkeys(self.names) | {name: kind_of(column) for name, column in rows.columns.items()}
        stretch = np.cumsum(starts, dtype=np.int32) if self.derived else None
        for name, derived in self.derived.items():
            rows.columns[name] = derived.compute(rows.columns, len(rows), stretch)
            if name in self.categories:
                _fix_categories(name, rows.columns[name], self.categories[name])
            settle(name, derived.expression)
        dead_cells.note_held(rows, held)

    def _drop_unfit_masks(self, rows: Rows) -> None:
        """Columns that are masks by their name alone must hold flags."""
        masks = [rows.columns.get(name) for name in columns_of(rows.layout, MASK_KEY)]
        if MASK_KEY not in self.chosen and any(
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
                f"{self.where}: {name} holds times, not numbers. Use it as data.columns.step, or derive a number "
                f'from it, such as hour("{name}").'
            )
        if name in columns_of(rows.layout, "reward") and (column.categories or column.width > 1):
            raise UserError(f"{self.where}: the reward {name} must be one number for each row.")
        if column.values.dtype == np.float64:
            with np.errstate(over="ignore"):
                column.values = column.values.astype(np.float32)
            if self.settings.missing == "refuse":
                dead_cells.refuse_dead_cells(rows, name)
        if column.categories:
            codes = listed([f"{text} is {code}" for code, text in enumerate(column.categories)], 12)
            rows.notes.append(f"{name} holds categories: {codes}.")

    def _log(self, rows: Rows, flags: tuple[np.ndarray, np.ndarray, np.ndarray], id: str, source: str) -> Log:
        given = self.spaces_without_mask
        observations = given[0] if given else spaces.observation_space(rows)
        actions = action_space(rows, self.settings, given[1] if given else None)
        pair = [spaces.fit(rows, role, observations) for role in ("observation", "next_observation")]
        if MASK_KEY in rows.layout:
            pair, observations, actions = self._masked(rows, pair, observations, actions)
        log = Log(
            id=printable(id),
            source=source,
            observation_space=observations,
            action_space=actions,
            observation=pair[0],
            action=spaces.fit(rows, "action", actions),
            reward=rows.arrays["reward"][FLAT].reshape(-1),
            next_observation=pair[1],
            terminated=flags[0],
            last=flags[1],
            has_next=flags[2],
            columns={role: columns_of(rows.layout, role) for role in rows.layout},
            guessed_bounds=given is None and bounds_are_guessed(self.settings, actions),
            period=rows.period if rows.has_times else self.shards[0].period,
            names=signal_names(rows, self.derived, self.kinds, observations, actions),
        )
        for entry in log.names["action"] if log.names and self.settings.rescale_actions else ():
            entry["unit"] = None  # it is now the environment's
        if not log.usable().any():
            raise UserError(
                f"{self.where}: every episode is a single row with no successor, so there is nothing to learn from. "
                + ("Raise data.max_gap." if self.settings.max_gap else "")
                + (
                    "Check the episode column (data.columns.episode), or add next_obs columns."
                    * (not self.settings.max_gap)
                )
            )
        used = {*columns_of(rows.layout), *(need for column in self.derived.values() for need in column.needs)}
        if unused := [name for name in self.names if name not in used and not name.startswith(_SIDE_ARRAYS)]:
            skipped = bool(rows.notes) and rows.notes[0].startswith("Lines skipped")
            rows.notes.insert(skipped, f"Columns not used: {listed(unused, 12)}. data.columns assigns them.")
        warnings = [*rows.warnings, *roles.shared_columns(rows.layout), *self._word_warnings(rows)]
        log.warnings = list(map(printable, warnings + signal_warnings(log, lambda row: rows.moment(row, "step"))))
        notes = rows.notes + self.notes + bounds_notes(log.action, actions) + end_warnings(log) + log.warnings
        log.notes = list(map(printable, notes))
        log.names = names_with_constraints(log, self.settings)
        return log

    def _word_warnings(self, rows: Rows) -> list[str]:
        """Also of columns that only an expression reads, unless it deals with the word."""
        expressions, used = " ".join(column.expression for column in self.derived.values()), columns_of(rows.layout)
        found = {
            name: [word for word in error_words(column.categories) if name in used or literal(word) not in expressions]
            for name, column in rows.described.items()
            if name not in self.categories
        }
        return [error_word_warning(name, words) for name, words in found.items() if words]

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
        if MASK_KEY in self.chosen or whole not in (None, observations):
            raise UserError(f"{problem}. Check data.columns.action_mask.")
        rows.notes.append(f"{problem}, and is not used.")
        for role in MASKS:
            rows.layout.pop(role, None)
        return pair, observations, actions


def _flag(name: str, column: Column) -> np.ndarray:
    if column.categories or column.is_time or column.values.ndim > 1:
        raise UserError(f"data.derive.{name} is a flag, so it must give true or false.")
    return column.values


def _fix_categories(name: str, column: Column, categories: list[str]) -> None:
    known = set(map(category_key, categories))
    if column.categories is None or (new := [text for text in column.categories if category_key(text) not in known]):
        found = "numbers" if column.categories is None else repr(new[0])
        raise UserError(f"data.derive.{name} gives {found}, and data.categories lists only {listed(categories, 12)}.")
    column.recode(categories)
