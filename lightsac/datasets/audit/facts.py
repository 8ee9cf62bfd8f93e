"""What a log holds, in numbers and as text."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lightsac.core import lazy
from lightsac.core.lazy import Array
from lightsac.core.messages import activity
from lightsac.core.text import printable, text_table
from lightsac.core.tree import map_leaves
from lightsac.datasets.audit.flags import end_warnings, value_warnings
from lightsac.datasets.audit.signals import named_signals
from lightsac.datasets.log import Log
from lightsac.datasets.readers.nested import named_arrays
from lightsac.tables.time_text import shown_duration

_MOST_SHOWN = 60


def features(log: Log) -> Iterator[tuple[str, str, np.ndarray]]:
    """The role, name and values of each column. An image counts as one."""
    for role, value in {"observation": log.observation, "action": log.action, "reward": log.reward}.items():
        if log.names and role != "reward":
            yield from ((role, entry["name"], values) for entry, values in named_signals(log, role))
            continue
        found = []
        for name, array in named_arrays(value, role):
            if array.ndim == 2:
                found += [(f"{name}[{index}]", array[:, index]) for index in range(array.shape[1])]
            else:
                found.append((name, array))
        names = log.columns.get(role, [])
        if len(names) != len(found) or isinstance(value, dict):
            names = [name for name, _ in found]
        yield from ((role, name, values) for name, (_, values) in zip(names, found, strict=True))


def audit(log: Log) -> dict[str, Any]:
    """Plain values, ready for JSON."""
    returns, lengths = log.returns(), log.episode_lengths()
    terminated = int(log.terminated.sum())
    with activity(f"Measuring {log.id}"):
        summaries = map_leaves(_summary, {"observation": log.observation, "action": log.action, "reward": log.reward})
    ranges = [_range(*feature) for feature in features(replace(log, **summaries))]
    warnings = end_warnings(log) + value_warnings(log) + log.warnings
    return {
        "id": log.id,
        "source": log.source,
        "env": json.loads(log.env)["id"] if log.env and log.env.startswith("{") else log.env,
        "observation_space": " ".join(str(log.observation_space).split()),
        "action_space": " ".join(str(log.action_space).split()),
        "kind": log.kind,
        "columns": log.columns,
        "transitions": len(log),
        "usable_transitions": int(log.usable().sum()),
        "episodes": len(returns),
        "terminated": terminated,
        "truncated": len(returns) - terminated,
        **{f"return_{name}": float(getattr(returns, name)()) for name in ("mean", "std", "min", "max")},
        **{f"length_{name}": getattr(lengths, name)().item() for name in ("mean", "min", "max")},
        "reference": log.reference,
        "period": log.period,
        "unmet_requirements": log.unmet_requirements,
        "ranges": ranges,
        "constant_columns": [column["name"] for column in ranges if column["constant"]],
        "notes": [note for note in log.notes if note not in warnings],
        "warnings": warnings,
    }


def summary_rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    unusable = facts["transitions"] - facts["usable_transitions"]
    left_out = f" ({unusable:,} have no successor and are left out of training)" if unusable else ""
    rows = [
        ("data", "{id} ({source})".format_map(facts)),
        ("environment", str(facts["env"] or "none")),
        ("observations", facts["observation_space"]),
        ("actions", facts["action_space"]),
        ("transitions", f"{facts['transitions']:,}{left_out}"),
        ("episodes", "{episodes:,}: {terminated:,} terminated, {truncated:,} truncated".format_map(facts)),
        ("length", "mean {length_mean:,.1f}, from {length_min:,} to {length_max:,}".format_map(facts)),
        (
            "return",
            "mean {return_mean:.6g} ± {return_std:.4g}, from {return_min:.6g} to {return_max:.6g}".format_map(facts),
        ),
    ]
    if facts["kind"]:
        rows.insert(1, ("read as", facts["kind"]))
    if facts["period"]:
        rows.append(("period", shown_duration(facts["period"])))
    if facts["reference"]:
        rows.append(("reference", "{:.6g} scores 0, {:.6g} scores 100".format(*facts["reference"])))
    return [*rows, ("constant", ", ".join(facts["constant_columns"]) or "no column")]


def role_rows(facts: dict[str, Any]) -> list[tuple[str, ...]]:
    return [(role, ", ".join(names)) for role, names in facts["columns"].items()]


def range_rows(ranges: list[dict[str, Any]]) -> list[tuple[str, ...]]:
    statistics = ("min", "max", "mean", "std")
    return [("", *statistics), *((one["name"], *(f"{one[key]:.5g}" for key in statistics)) for one in ranges)]


def as_text(facts: dict[str, Any]) -> str:
    ranges = facts["ranges"]
    observations = [column for column in ranges if column["role"] == "observation"]
    shown = observations[:_MOST_SHOWN] + ranges[len(observations) :]
    table = text_table(range_rows(shown), align=("left", *["right"] * 4)).split("\n")
    if hidden := len(ranges) - len(shown):
        table.append(f"--json lists {hidden:,} more observation columns.")
    sections = {
        "Roles": text_table(role_rows(facts)).splitlines(),
        "Ranges": table,
        "Notes": facts["notes"],
        "Suspicious": facts["warnings"],
    }
    return text_of(summary_rows(facts), sections)


def text_of(summary: list[tuple[str, str]], sections: dict[str, list[str]]) -> str:
    lines = text_table(summary).split("\n")
    for title, section in sections.items():
        if section:
            lines += ["", title, *(f"  {line}" for line in section)]
    return "\n".join(map(printable, lines))


def _summary(array: Array) -> np.ndarray:
    """In place of its rows, these four: each entry's least and greatest value, mean and variance. One pass."""
    first = np.asarray(array[0], np.float64)
    least, greatest, total, squares = first, first, 0, 0
    for rows in lazy.row_slices(len(array), first.nbytes):
        block = array[rows]
        least, greatest = np.minimum(least, block.min(0)), np.maximum(greatest, block.max(0))
        moved = block - first  # so that a large mean does not round the variance away
        total, squares = total + moved.sum(0), squares + np.square(moved).sum(0)
    shift = total / len(array)
    return np.stack([least, greatest, first + shift, np.maximum(squares / len(array) - shift**2, 0)])


def _range(role: str, name: str, summary: np.ndarray) -> dict[str, Any]:
    least, greatest, mean, variance = summary
    return {
        "role": role,
        "name": name,
        "min": float(least.min()),
        "max": float(greatest.max()),
        "mean": float(mean.mean()),
        "std": float(np.sqrt(variance.mean() + mean.var())),
        "constant": bool((least == greatest).all()),
    }
