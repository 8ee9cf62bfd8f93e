"""An experiment's YAML for a log, with what its survey found filled in."""

import re
import shlex
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from lightsac.core.text import printable
from lightsac.datasets.audit.signals import rate_limit
from lightsac.datasets.audit.survey import Survey, live_values
from lightsac.datasets.readers.roles import columns_of
from lightsac.tables.column_names import UNFILLED, split_unit
from lightsac.tables.sql import quoted
from lightsac.tables.time_text import DAY

_WHY = {
    "header": "the files have none: give the columns their names here",
    "long": "one row for each tag and time",
    "hold": "written on change or more slowly: each step takes the last value",
    "date_format": "the times are plain numbers",
}


def starter_config(found: Survey, path: str, settings: dict[str, Any], file: Path, env_id: str | None) -> str:
    """`settings` are the user's own, and take the place of what was found."""
    given = {key: value for key, value in settings.items() if key not in ("columns", "derive")}
    columns = _columns(found, settings.get("derive") or {}) | _as_lines(settings.get("columns") or {})
    derive = _derive(found, "reward" in columns) | _as_lines(settings.get("derive") or {})
    data = {"path": [f"path: {_value(path)}"], "columns": _nested("columns", columns)}
    if derive:
        data["derive"] = _nested("derive", derive)
    data |= _other_settings(found) | _as_lines(given)
    algo = "sysid" if _suits_sysid(found) else "iql"
    command = f"lightsac --config-dir {shlex.quote(str(file.parent.parent))} experiment={file.stem} algo={algo}"
    lines = [
        "# @package _global_",
        printable(f"# Check it with: lightsac inspect {shlex.quote(str(file))}"),
        printable(f"# Train with:    {command}"),
        "defaults:",
        "  - override /data: file",
        "",
    ]
    if env_id:
        lines += ["env:", f"  id: {_value(env_id)}", ""]
    lines += _nested("data", data)
    if algo != "sysid":  # which standardises by itself
        lines += ["", "algo:", "  normalize_observations: true  # a plant's units differ widely"]
    return "\n".join(lines) + "\n"


def _suits_sysid(found: Survey) -> bool:
    """A plant's time series, with no true endings and with actions that are amounts."""
    has_episodes = {"episode", "terminated", "done", "next_observation"} & set(found.layout)
    actions = [found.rows.columns[name] for name in found.actions if name in found.rows.columns]
    are_classes = any(one.categories or (not one.has_fractions and np.nanmax(one.values) < 32) for one in actions)
    return not has_episodes and not are_classes and (bool(actions) or found.times is not None)


def _columns(found: Survey, derived: dict[str, Any]) -> dict[str, list[str]]:
    layout, rows = found.layout, found.rows
    lines = {
        role: [f"{role}: {_names(names[0] if len(names) == 1 else names)}"]
        for role in ("episode", "step", "reward")
        if (names := columns_of(layout, role)) and role not in derived
    }
    if "action" in layout:
        remark = ""
    else:
        remark = "  # a guess from the names: check it" if found.actions else "  # what the policy sets"
    lines["action"] = [f"action: {_names(found.actions) if found.actions else UNFILLED}{remark}"]
    taken = {*found.actions, *columns_of(layout)} - set(columns_of(layout, "observation"))
    candidates = columns_of(layout, "observation") or [name for name in found.signals() if name not in taken]
    lines["observation"] = ["observation:  # what a running policy can measure before it acts"]
    for name in candidates:
        why = _reason_to_leave_out(found, name) if name in rows.columns else None
        lines["observation"].append(printable(f"  # - {_names(name)}  # {why}") if why else f"  - {_names(name)}")
    lines["observation"] += [f"  - {_value(name)}" for name in derived if name not in (*rows.columns, "reward")]
    return lines


def _reason_to_leave_out(found: Survey, name: str) -> str | None:
    values = live_values(found, name)
    if name in found.echoes:
        return f"moves with {found.echoes[name]}"
    if np.isnan(values).mean() > 0.5:
        return "mostly dead"
    if name in found.error_words and found.error_words[name] == found.rows.columns[name].categories:
        return "dead"
    return "constant" if np.nanmin(values) == np.nanmax(values) else None


def _derive(found: Survey, has_reward: bool) -> dict[str, list[str]]:
    if has_reward:
        return {}
    numbers = [name for name, column in found.signals().items() if not column.categories and name not in found.actions]
    name = quoted(split_unit(numbers[0])[0]) if numbers else "x"
    middle = np.nanmedian(np.append(live_values(found, numbers[0]), 0)) if numbers else 0
    example = f"# SQL, in which lead reads the next row. For example: -abs(lead({name}) - {middle:.3g})"
    return {"reward": [printable(example), f"reward: {UNFILLED}"]}


def _other_settings(found: Survey) -> dict[str, list[str]]:
    rows = found.rows
    lines = {key: [f"{key}: {_value(value)}  # {_WHY[key]}"] for key, value in found.proposed.items()}
    if "date_format" in rows.needs:
        lines["date_format"] = [f"date_format: {UNFILLED}  # day_first, month_first, or a pattern"]
    if found.sentinels or found.error_words or any(column.dead().any() for column in found.signals().values()):
        lines["missing"] = ["missing: cut  # a dead cell ends the episode; previous holds the last value instead"]
    if found.times is not None and rows.period and np.ptp(found.times) > 3 * DAY and DAY / rows.period >= 12:
        lines["time_limit"] = [f"time_limit: {round(DAY / rows.period)}  # a day, so that some can be held out"]
    numeric = [name for name in found.actions if name in found.signals() and not rows.columns[name].categories]
    if not numeric:
        return lines
    for key, bound in (("action_low", np.fmin), ("action_high", np.fmax)):
        values = ", ".join(f"{bound.reduce(live_values(found, name)):g}" for name in numeric)
        lines[key] = [f"# {key}: [{values}]  # the log's own; give the true limit"]
    ids = rows.marks.get("episode", np.zeros(1))
    breaks = np.union1d(found.gaps, np.flatnonzero(np.diff(ids)))
    rates = {name: rate for name in numeric if (rate := rate_limit(live_values(found, name), breaks))}
    if rates:
        lines["action_rate"] = [
            f"action_rate: {_value(rates)}  # the log often moves this far in a step, never further"
        ]
    return lines


def _names(names: str | list[str]) -> str:
    """A column may be called ???, which Hydra takes for a value that is not given. A space before it does no harm."""
    if isinstance(names, list):
        return f"[{', '.join(map(_names, names))}]"
    return _quoted(f" {names}" if names == UNFILLED else names)


def _as_lines(settings: dict[str, Any]) -> dict[str, list[str]]:
    return {key: [f"{_value(key, key=True)}: {_value(value)}"] for key, value in settings.items()}


def _nested(key: str, sections: dict[str, list[str]]) -> list[str]:
    return [f"{key}:", *(f"  {line}" for lines in sections.values() for line in lines)]


def _value(value: Any, key: bool = False) -> str:
    """On one line, and with no ${...} left for Hydra to resolve."""
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_quoted(name)}: {_value(part)}" for name, part in value.items()) + "}"
    if isinstance(value, str) and (value == UNFILLED or (key and re.fullmatch(r"[a-z_]{6,}|step", value))):
        return value
    return _quoted(value, key) if isinstance(value, str) else yaml.safe_dump(value).partition("\n")[0]


def _quoted(text: str, key: bool = False) -> str:
    text = text if key else re.sub(r"(\\*)\$\{", lambda found: 2 * found[1] + r"\${", text)
    style = "'" if text.isprintable() else '"'
    return yaml.safe_dump(text, default_style=style, allow_unicode=True, width=1 << 30).strip()
