"""What an export holds, before anyone has said which column is what."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lightsac.core.errors import UserError
from lightsac.core.text import listed, printable
from lightsac.datasets.audit import signals
from lightsac.datasets.readers import order
from lightsac.datasets.readers.files import open_shards
from lightsac.datasets.readers.gather import Gathering
from lightsac.datasets.readers.roles import FLAGS, FLAT, UNFILLED, Layout, columns_of, find_layout
from lightsac.datasets.readers.rows import Rows
from lightsac.datasets.readers.settings import ReadingSettings
from lightsac.datasets.readers.time_column import find_time_columns
from lightsac.tables.cells import Column
from lightsac.tables.column_names import ColumnIndex, plain, split_unit
from lightsac.tables.time_text import shown_duration

_COMMAND = re.compile(
    r"(^|_)(cmd|command|op|mv|output|valve|damper|throttle|torque|control|stellwert|ventil)(_?\d+)?(_|$)"
)
_MEASUREMENT = re.compile(r"(^|_)(feedback|fb|fbk|pv|status|actual|measured|temp\w*|pressure|flow)(_|$)")
_FILE_SETTINGS = ("delimiter", "decimal", "header_line", "encoding", "sheet")
_MOST_SHOWN = 60


@dataclass
class Survey:
    id: str
    rows: Rows
    layout: Layout  # the roles that the user named, or that usual names show
    unreadable: dict[str, str]  # columns, with the reason
    gaps: np.ndarray  # after which rows
    actions: list[str] = field(default_factory=list)  # named, or guessed from their names
    sentinels: dict[str, dict[float, int]] = field(default_factory=dict)
    error_words: dict[str, list[str]] = field(default_factory=dict)
    frozen: dict[str, tuple[int, int]] = field(default_factory=dict)
    echoes: dict[str, str] = field(default_factory=dict)

    @property
    def times(self) -> np.ndarray | None:
        return self.rows.marks["step"] if self.rows.has_times else None

    def signals(self) -> dict[str, Column]:
        """The columns with one number or category in each row."""
        marks = columns_of(self.layout, "step", "episode")
        columns = self.rows.columns.items()
        return {name: one for name, one in columns if one.values.ndim == 1 and not one.is_time and name not in marks}

    def moment(self, row: int) -> str:
        return self.rows.moment(row, "row")


def survey(path: Path, settings: dict[str, Any]) -> Survey:
    shards = open_shards(path, **{key: settings.get(key) for key in _FILE_SETTINGS})
    reading = ReadingSettings(missing="cut", max_gap=settings.get("max_gap"), date_format=settings.get("date_format"))
    index = ColumnIndex((name for shard in shards for name in shard.columns), str(path))
    chosen = shards[0].roles | _of_the_log(settings.get("columns") or {}, index)
    layout = find_layout(index, chosen, [])
    if (
        "step" not in layout
        and "step" not in chosen
        and (times := find_time_columns(shards[0], reading.date_format, True))
    ):
        layout["step"] = {FLAT: times}
    marks: Layout = {role: layout[role] for role in ("episode", "step") if role in layout}
    names = [name for name in index.names if name not in columns_of(marks, "episode")]
    if not shards[0].is_table and "action" in layout:  # beside the steps, such files hold arrays of any length
        names = [name for name in names if name in columns_of(layout)]
    unreadable: dict[str, str] = {}
    categories = {
        index.one(name, "data.categories"): texts for name, texts in (settings.get("categories") or {}).items()
    }
    rows = Gathering(shards, marks, reading, names, categories, unreadable).run()
    found = Survey(path.resolve().name, rows, layout, unreadable, np.zeros(0, int))
    try:
        order.set_episode_ids(rows)
        if not unreadable.keys() & set(columns_of(marks, "step")):
            order.set_steps(rows)
        if "step" in rows.marks and "step" not in chosen:
            order.drop_a_false_step(rows)
        order.sort_rows(rows, np.zeros(len(rows), bool), "cut")
        none, ids = np.zeros(len(rows), bool), rows.marks.get("episode")
        ends = none if ids is None else np.append(ids[1:] != ids[:-1], True)
        found.gaps = np.flatnonzero(order.step_breaks(rows, ends, none, reading)[1])
    except UserError as error:
        rows.has_times = False
        rows.notes.append(f"Rows are shown in the file's order. {error}")
    if "step" not in marks:
        layout.pop("step", None)
    _examine(found)
    found.error_words = {
        name: words
        for name, column in found.signals().items()
        if name not in categories and (words := signals.error_words(column.categories))
    }
    return found


def survey_facts(found: Survey) -> dict[str, Any]:
    """Plain values, ready for JSON."""
    rows, times = found.rows, found.times
    warnings = [
        *rows.warnings,
        *(signals.error_word_warning(name, words) for name, words in found.error_words.items()),
        *(signals.sentinel_warning(name, *code) for name, codes in found.sentinels.items() for code in codes.items()),
        *(
            signals.frozen_warning(name, rows.columns[name].values[start], length, found.moment(start))
            for name, (start, length) in found.frozen.items()
        ),
        *(signals.echo_warning(name, action) for name, action in found.echoes.items()),
        *(f"{name} is not shown. {reason}" for name, reason in found.unreadable.items()),
    ]
    steps = rows.marks.get("step", np.zeros(0))
    return {
        "id": found.id,
        "files": len({shard.path for shard in rows.shards}),
        "rows": len(rows),
        "time_column": " + ".join(columns_of(found.layout, "step")) or None,
        "start": None if times is None else rows.clock(times.min()),
        "end": None if times is None else rows.clock(times.max()),
        "period": None if times is None else rows.period,
        "gaps": [{"after": found.moment(row), "length": float(steps[row + 1] - steps[row])} for row in found.gaps],
        "signals": [_describe(found, name, column) for name, column in rows.columns.items() if not column.is_time],
        "likely_actions": found.actions,
        "notes": list(map(printable, rows.notes)),
        "warnings": list(map(printable, warnings)),
    }


def survey_summary(facts: dict[str, Any]) -> list[tuple[str, str]]:
    shown = shown_duration if facts["start"] else "{:g}".format
    gaps = [f"{shown(gap['length'])} after {gap['after']}" for gap in sorted(facts["gaps"], key=lambda g: -g["length"])]
    span = f", from {facts['start']} to {facts['end']}" if facts["start"] else ""
    return [
        ("data", f"{facts['id']}: {facts['rows']:,} rows in {facts['files']:,} file{'s' * (facts['files'] > 1)}"),
        ("time", f"{facts['time_column'] or 'no column'}{span}"),
        ("period", shown_duration(facts["period"]) if facts["period"] else "unknown"),
        ("gaps", f"{len(gaps):,}: {listed(gaps, 3)}" if gaps else "none found"),
        ("actions", f"perhaps {listed(facts['likely_actions'], 8)}" if facts["likely_actions"] else "unknown"),
    ]


def survey_table(facts: dict[str, Any], most: int | None = None) -> list[tuple[str, ...]]:
    def values(column: dict[str, Any]) -> str:
        if column["categories"]:
            return listed(column["categories"], 6)
        if column["min"] is None:
            return "none"
        size = f" in arrays of {column['shape']}" if column["shape"] else ""
        return f"{column['min']:.5g} to {column['max']:.5g}, mean {column['mean']:.5g}{size}"

    shown = [(column["name"], f"{column['dead']:,}", values(column)) for column in facts["signals"][:most]]
    return [("", "dead cells", "values"), *shown]


def survey_sections(facts: dict[str, Any]) -> dict[str, list[str]]:
    table = [tuple(map(printable, row)) for row in survey_table(facts, _MOST_SHOWN)]
    width = max(len(row[0]) for row in table)
    lines = [f"{name:<{width}}{dead:>12}  {values}" for name, dead, values in table]
    if (hidden := len(facts["signals"]) - _MOST_SHOWN) > 0:
        lines.append(f"--json lists {hidden:,} more columns.")
    return {"Columns": lines, "Notes": facts["notes"], "Suspicious": facts["warnings"]}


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


def _examine(found: Survey) -> None:
    flags = columns_of(found.layout, "reward", *FLAGS)
    columns = {name: column for name, column in found.signals().items() if name not in flags}
    found.actions = columns_of(found.layout, "action") or [
        name for name in columns if _COMMAND.search(plain(name)) and not _MEASUREMENT.search(plain(name))
    ]
    numbers = {name: column.values for name, column in columns.items() if not column.categories}
    for name, values in numbers.items():
        if codes := signals.sentinels(values):
            found.sentinels[name] = codes
        if name not in found.actions and (run := signals.frozen_run(values)):
            found.frozen[name] = run
    actions = {name: numbers.pop(name) for name in found.actions if name in numbers}
    found.echoes = signals.echoes(numbers, actions)


def live_values(found: Survey, name: str) -> np.ndarray:
    """With NaN for sentinels, as for other dead cells."""
    values = found.rows.columns[name].values
    dead = ~np.isfinite(values) | np.isin(values, list(found.sentinels.get(name, ())))
    return np.where(dead, np.nan, values) if dead.any() else values


def _describe(found: Survey, name: str, column: Column) -> dict[str, Any]:
    values = live_values(found, name)
    numeric = not column.categories and not np.isnan(values).all()
    return {
        "name": name,
        "unit": split_unit(name)[1] or found.rows.shards[0].units.get(name),
        "shape": list(column.values.shape[1:]),
        "categories": column.categories,
        "dead": int(column.dead().sum()),
        **{key: float(getattr(np, f"nan{key}")(values)) if numeric else None for key in ("min", "max", "mean")},
        "sentinels": list(found.sentinels.get(name, ())),
        "frozen_rows": found.frozen.get(name, (0, 0))[1],
        "moves_with": found.echoes.get(name),
    }
