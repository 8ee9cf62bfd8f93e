"""What a table holds, before anyone has said which column is what."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lightsac.core.errors import UserError
from lightsac.core.messages import activity
from lightsac.core.text import listed, printable, text_table
from lightsac.datasets.audit import signals
from lightsac.datasets.readers import order
from lightsac.datasets.readers.assembly import gathered
from lightsac.datasets.readers.formats import open_path
from lightsac.datasets.readers.long_tables import long_setting
from lightsac.datasets.readers.plan import Plan
from lightsac.datasets.readers.roles import FLAGS, Layout, columns_of
from lightsac.datasets.readers.rows import Rows
from lightsac.settings.data import FileSettings, LongTable
from lightsac.tables.column import Column
from lightsac.tables.column_names import plain, split_unit
from lightsac.tables.delimited import NoHeader
from lightsac.tables.sentinels import error_words, sentinels
from lightsac.tables.time_text import shown_duration

_COMMAND = re.compile(
    r"(^|_)(cmd|command|op|mv|output|valve|damper|throttle|torque|control|stellwert|ventil)(_?\d+)?(_|$)"
)
_MEASUREMENT = re.compile(r"(^|_)(feedback|fb|fbk|pv|status|actual|measured|temp\w*|pressure|flow)(_|$)")
_MOST_SHOWN = 60


@dataclass
class Survey:
    id: str
    rows: Rows
    layout: Layout  # the roles that the user named, or that usual names show
    proposed: dict[str, Any]  # settings that the user did not give, and that it was read with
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


def survey(given: FileSettings) -> Survey:
    name = Path(given.path).expanduser().resolve().name
    with activity(f"Reading {printable(name)}"):
        plan, proposed = _plan(given.model_copy(update={"missing": "cut"}))
        rows = gathered(plan)
    if rows.held != plan.held:
        proposed["hold"] = rows.held
    if rows.counted:
        proposed["date_format"] = rows.counted
    found = Survey(name, rows, rows.layout, proposed, np.zeros(0, int))
    try:
        order.sort_rows(rows, np.zeros(len(rows), bool), plan.settings)
        none, ids = np.zeros(len(rows), bool), rows.marks.get("episode")
        ends = none if ids is None else np.append(ids[1:] != ids[:-1], True)
        found.gaps = np.flatnonzero(order.step_breaks(rows, ends, none, plan.settings)[1])
    except UserError as error:
        rows.has_times = False
        rows.notes.append(f"Rows are shown in the file's order. {error}")
    _examine(found, plan)
    return found


def _plan(settings: FileSettings) -> tuple[Plan, dict[str, Any]]:
    proposed: dict[str, Any] = {}
    try:
        source = open_path(settings)
    except NoHeader as lack:
        proposed["header"] = [f"column_{place + 1}" for place in range(lack.width)]
        settings = settings.model_copy(update=proposed)
        source = open_path(settings)
    if settings.long is None and (long := long_setting(source, settings)):
        proposed["long"] = long
        settings = settings.model_copy(update={"long": LongTable(**long)})
    return Plan(source, settings, None, survey=True), proposed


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
        *(f"{name} is not shown. {reason}" for name, reason in rows.unreadable.items()),
    ]
    steps = rows.marks.get("step", np.zeros(0))
    return {
        "id": found.id,
        "files": len({table.path for table in rows.source.tables}),
        "rows": len(rows),
        "time_column": " + ".join(columns_of(found.layout, "step")) or None,
        "start": None if times is None else rows.clock(times.min()),
        "end": None if times is None else rows.clock(times.max()),
        "period": None if times is None else rows.period,
        "gaps": [{"after": found.moment(row), "length": float(steps[row + 1] - steps[row])} for row in found.gaps],
        "signals": [_describe(found, name, column) for name, column in rows.columns.items() if not column.is_time],
        "likely_actions": found.actions,
        "proposed": found.proposed,
        "notes": list(map(printable, rows.notes)),
        "warnings": list(map(printable, warnings)),
    }


def survey_summary(facts: dict[str, Any]) -> list[tuple[str, str]]:
    shown = shown_duration if facts["start"] else "{:g}".format
    gaps = [f"{shown(gap['length'])} after {gap['after']}" for gap in sorted(facts["gaps"], key=lambda g: -g["length"])]
    files = "1 file" if facts["files"] == 1 else f"{facts['files']:,} files"
    span = f", from {facts['start']} to {facts['end']}" if facts["start"] else ""
    return [
        ("data", f"{facts['id']}: {facts['rows']:,} rows in {files}"),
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
    lines = text_table(survey_table(facts, _MOST_SHOWN), align=("left", "right", "left")).split("\n")
    if (hidden := len(facts["signals"]) - _MOST_SHOWN) > 0:
        lines.append(f"--json lists {hidden:,} more columns.")
    proposed = [f"data.{key}={json.dumps(value, ensure_ascii=False)}" for key, value in facts["proposed"].items()]
    return {"Read with": proposed, "Columns": lines, "Notes": facts["notes"], "Suspicious": facts["warnings"]}


def _examine(found: Survey, plan: Plan) -> None:
    flags = columns_of(found.layout, "reward", *FLAGS)
    columns = {name: column for name, column in found.signals().items() if name not in flags}
    found.actions = columns_of(found.layout, "action") or [
        name for name in columns if _COMMAND.search(plain(name)) and not _MEASUREMENT.search(plain(name))
    ]
    numbers = {name: column.values for name, column in columns.items() if not column.categories}
    for name, column in columns.items():
        if plan.settings.follows("sentinels") and name not in plan.categories:
            if words := error_words(column.categories):
                found.error_words[name] = words
            if name in numbers and (codes := sentinels(column.values)):
                found.sentinels[name] = codes
    for name, values in numbers.items():
        if name not in (*found.actions, *found.rows.held) and (run := signals.frozen_run(name, values)):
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
        "unit": split_unit(name)[1] or found.rows.source.unit(name),
        "shape": list(column.values.shape[1:]),
        "categories": column.categories,
        "dead": int(column.dead().sum()),
        **{key: float(getattr(np, f"nan{key}")(values)) if numeric else None for key in ("min", "max", "mean")},
        "sentinels": list(found.sentinels.get(name, ())),
        "frozen_rows": found.frozen.get(name, (0, 0))[1],
        "moves_with": found.echoes.get(name),
    }
