"""What is decided before any cell is read: the columns' roles, which files stack and which join, and the log's kind."""

import json
from dataclasses import dataclass, field
from typing import Any

from gymnasium import Space

from lightsac.core.errors import UserError
from lightsac.core.spec import MASK_KEY
from lightsac.core.text import listed
from lightsac.datasets.readers import long_tables, roles
from lightsac.datasets.readers.cameras import Cameras
from lightsac.datasets.readers.roles import FLAGS, FLAT, VECTORS, columns_of
from lightsac.datasets.readers.source import Source
from lightsac.datasets.readers.time_column import find_time_columns
from lightsac.settings.data import ReadingSettings
from lightsac.tables import derive
from lightsac.tables.column import category_key
from lightsac.tables.column_names import UNFILLED, ColumnIndex, Undecided
from lightsac.tables.table import Table
from lightsac.tables.time_text import check_date_format

_SIGNS_OF_A_RECORD = ("derive", "missing", "max_gap", "date_format", "long", "hold")


@dataclass
class Stack:
    """Tables that continue one another."""

    tables: list[Table]
    wanted: list[str]  # the columns of values that are taken from it
    times: list[str] = field(default_factory=list)


class Plan:
    """With `survey`, no role is required and nothing is derived, and every column is read."""

    def __init__(
        self, source: Source, settings: ReadingSettings, env_spaces: tuple[Space, Space] | None, survey: bool = False
    ) -> None:
        check_date_format(settings.date_format)
        self.settings, self.survey = settings, survey
        self.notes: list[str] = []
        self.source, self._long_times = long_tables.by_tag(source, settings) if settings.long else (source, [])
        self.names, self.where = self.source.names, source.where
        self.record_because = self._why_a_record()
        try:
            self._assign_roles(env_spaces)
        except UserError as error:
            long = None if settings.long else long_tables.long_setting(source, settings)
            if long is None:
                raise
            setting = ", ".join(f"{key}: {json.dumps(name, ensure_ascii=False)}" for key, name in long.items())
            raise Undecided(
                f"{error}\nIt seems to have one row for each tag and time. If so, set 'data.long={{{setting}}}'."
            ) from None
        used = ColumnIndex([*columns_of(self.layout, *VECTORS), *self.operands], f"What is used of {self.where}")
        self.categories = self._categories(used)
        in_files, wanted = ColumnIndex(self.names, self.where), {x for stack in self.stacks for x in stack.wanted}
        held = [in_files.one(name, "data.hold") for name in settings.hold or ()]
        self.held = [name for name in held if name in wanted]

    @property
    def kind(self) -> str:
        """For the user to see, since it changes where episodes end."""
        if self.record_because:
            return f"a running record, whose times join its files and show its gaps, since {self.record_because}"
        return "logged episodes (data.kind=record would join files by their times)"

    def with_operands(self, names: list[str]) -> list[str]:
        """The derived columns among `names`, and those that they build on, in order."""
        wanted = {inner for name in names if name in self.derived for inner in (*self.derived[name].builds_on, name)}
        return [name for name in self.derived if name in wanted]

    def _why_a_record(self) -> str | None:
        if self.settings.kind:
            return "data.kind says so" if self.settings.kind == "record" else None
        given = [key for key in self.settings.changed(*_SIGNS_OF_A_RECORD) if getattr(self.settings, key)]
        return f"data.{given[0]} is set (data.kind decides)" if given else None

    def _assign_roles(self, env_spaces: tuple[Space, Space] | None) -> None:
        settings, columns = self.settings, dict(self.settings.columns or {})
        self.derived = {} if self.survey else derive.plan(settings.derive or {}, self.names, self.where)
        index = ColumnIndex([*self.names, *self.derived], self.where)
        self.chosen = self.source.roles | (_of_the_log(columns, index) if self.survey else columns)
        if "observation" in columns and "next_observation" not in columns:
            self.chosen.pop("next_observation", None)
        if "reward" in self.derived and "reward" not in columns:  # and not a column that has a usual name too
            self.chosen["reward"] = "reward"
        if self._long_times:
            self.chosen["step"] = self._long_times
        if not settings.follows("masks"):
            self.chosen |= dict.fromkeys(roles.MASKS)
        unordered = "step" not in self.chosen and not roles.recognise(self.names, "step", self.where)
        self._guesses = unordered and settings.follows("time_column")
        kinds_of_table = {tuple(table.names): table for table in reversed(self.source.tables)}.values()
        times = [name for table in kinds_of_table for name in self._times_of(table)] if self._guesses else []
        layout = roles.find_layout(index, self.chosen, times, settings)
        self.spaces = env_spaces
        if MASK_KEY in layout and env_spaces:
            self.spaces = roles.without_mask_space(env_spaces[0]), env_spaces[1]
        self.cameras = Cameras(self.source, settings, self.spaces)
        if not self.survey:
            self.cameras.observe(layout, "next_observation" in self.chosen)
            layout = roles.complete_layout(layout, index, self.chosen, self.spaces)
            self.spaces = self.cameras.convert(layout)
        if not self.survey and "reward" not in layout:
            self.notes.append("It has no rewards, so it serves only to imitate. data.derive.reward computes them.")
        self.layout = layout
        self._check_derived()
        self.operands = list(dict.fromkeys(need for column in self.derived.values() for need in column.needs))
        if self.survey:  # beside the steps, files of arrays hold others of any length
            everything = self.source.tables[0].is_rectangular or "action" not in layout
            marks = {*times, *columns_of(layout, "episode", "step"), *self.source.cameras}
            self.operands = [name for name in (self.names if everything else columns_of(layout)) if name not in marks]
        self._find_stacks(times)
        self._choose_times()

    def _times_of(self, table: Table) -> list[str]:
        return find_time_columns(table, self.settings, numbers_too=self.survey or bool(self.record_because))

    def _find_stacks(self, times: list[str]) -> None:
        """The first stack gives the steps, and the others are joined to it."""
        marks = {*times, *columns_of(self.layout, "episode", "step")}
        own = [name for name in columns_of(self.layout, *roles.VALUES) if name not in self.derived]
        wanted = list(dict.fromkeys([*own, *self.operands]))
        values = set(wanted) - marks
        stacks = self._stacked(values) if values and self.settings.follows("joins") else []
        if len(stacks) < 2:
            self.stacks = [Stack(stacks[0][1] if stacks else self.source.tables, wanted)]
            return
        self.stacks = [Stack(tables, [name for name in wanted if name in names]) for names, tables in stacks]
        self.stacks.sort(key=self._claim_to_the_steps, reverse=True)
        taken = set(self.stacks[0].wanted)
        self.stacks[0].wanted += [name for name in wanted if name in marks]
        for stack in self.stacks[1:]:
            stack.wanted = [name for name in stack.wanted if name not in taken]
            taken.update(stack.wanted)
        if not self.record_because and not self.settings.kind:
            self.record_because = "files with different columns are joined"

    def _stacked(self, values: set[str]) -> list[tuple[set[str], list[Table]]]:
        """Tables continue one another if they share most of these columns."""
        stacks: list[tuple[set[str], list[Table]]] = []
        idle = []
        for table in self.source.tables:
            names = values.intersection(table.names)
            stack = next((one for one in stacks if 2 * len(names & one[0]) > min(len(names), len(one[0]))), None)
            if stack:
                stack[0].update(names)
                stack[1].append(table)
            elif names:
                stacks.append((names, [table]))
            elif not self.settings.long:
                idle.append(table.path.name)
        if idle:
            self.source.warnings.append(f"Files with none of the columns in use are left out: {listed(idle, 6)}.")
        return stacks

    def _claim_to_the_steps(self, stack: Stack) -> tuple[bool, bool, int]:
        """A step is when an action is written, unless that is held."""
        index = ColumnIndex(stack.wanted, self.where)
        held = {name for wanted in self.settings.hold or () for name in index.named(wanted)}
        actions = columns_of(self.layout, "action")
        actions += [need for name in actions if name in self.derived for need in self.derived[name].needs]
        sampled = set(stack.wanted) - held
        wanted = set(stack.wanted)
        rows = sum(table.expected_rows(list(wanted.intersection(table.names))) for table in stack.tables)
        return bool(sampled & set(actions)), bool(sampled), rows

    def _choose_times(self) -> None:
        layout, first = self.layout, self.stacks[0]
        times = self._times_of(first.tables[0]) if self._guesses and "step" not in layout else []
        # A program's log of episodes often has a wall clock beside it, which says nothing about its steps.
        has_episodes = bool({"episode", "next_observation", *FLAGS} & set(layout))
        self.times_guessed = bool(times) and (self.survey or bool(self.record_because) or not has_episodes)
        self.times_unasked = self.times_guessed and not self.survey and not self.record_because
        if self.times_guessed:
            self.layout = roles.in_usual_order(layout | {"step": {FLAT: times}})
        elif times:
            self.notes.append(f"{times[0]} holds times. To order rows and find gaps by it, set data.columns.step.")
        first.times = [name for name in columns_of(self.layout, "step") if name not in self.derived]
        for stack in self.stacks[1:]:
            if first.times and set(first.times) <= set(stack.tables[0].names):
                stack.times = first.times
            elif "step" in self.layout:
                stack.times = find_time_columns(stack.tables[0], self.settings, numbers_too=True, anywhere=True)

    def _check_derived(self) -> None:
        def using(shifts: set[str], *chosen: str) -> list[str]:
            derived = [name for name in columns_of(self.layout, *chosen) if name in self.derived]
            return [name for name in derived if self.derived[name].shifts & shifts]

        if ahead := using({"lead"}, "observation", MASK_KEY):
            raise UserError(
                f"The observation {ahead[0]} = {self.derived[ahead[0]].expression} uses lead, so it looks into the "
                "future, which a running policy cannot. Take it out of data.columns.observation."
            )
        if shifted := using({"lead", "lag"}, "episode", "step"):
            raise UserError(f"data.derive.{shifted[0]} orders the rows, so it cannot use lead or lag.")
        self.late_flags = using({"lead", "lag"}, *FLAGS)
        needed = self.with_operands(columns_of(self.layout))
        if idle := [name for name in self.derived if name not in needed]:
            raise UserError(
                f"data.derive.{idle[0]} has no role, and no other expression uses it. Add it to "
                "data.columns.observation or another role, or remove it."
            )

    def _categories(self, used: ColumnIndex) -> dict[str, list[str]]:
        categories = {}
        for name, texts in (self.settings.categories or {}).items():
            if not texts or len(set(map(category_key, texts))) < len(texts):
                raise UserError(f"data.categories of {name} must list each category once, not {texts}.")
            if used.named(name) or not self.survey:
                categories[used.one(name, "data.categories")] = texts
        pairs = zip(*(columns_of(self.layout, role) for role in ("observation", "next_observation")), strict=False)
        return categories | {after: categories[name] for name, after in pairs if name in categories}


def _of_the_log(columns: dict[str, Any], index: ColumnIndex) -> dict[str, Any]:
    """The user's roles, without what is yet to be filled in or derived."""
    known: dict[str, Any] = {}
    for role, selection in columns.items():
        if selection is None:
            known[role] = None
        elif not isinstance(selection, dict):
            wishes = [selection] if isinstance(selection, str) else selection
            if found := [wish for wish in wishes if wish != UNFILLED and (index.named(wish) or index.matching(wish))]:
                known[role] = found
    return known
