"""Several logs as one, in which each number means the same whichever log it came from."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lightsac.core import lazy, tree
from lightsac.core.errors import UserError
from lightsac.core.spec import MASK_KEY
from lightsac.core.text import listed
from lightsac.datasets.log import PER_ROW, Log
from lightsac.tables.column import category_key
from lightsac.tables.column_names import fold
from lightsac.tables.time_text import shown_duration

_TABLES = ("file", "memory")  # the sources whose spaces may be guessed from their values
_ROLES = ("observation", "action")
Ends = tuple[np.ndarray, np.ndarray]  # the lowest and the highest value of each entry


def joined(logs: list[Log], task_is_named: bool = False) -> Log:
    """With `task_is_named`, the user has said where to evaluate, and the logs may come from other tasks."""
    if len(logs) == 1:
        return logs[0]
    logs = _told_apart(logs)
    named = [log for log in logs if log.names]
    names = _common_names(named) if named else None
    logs = [_in_the_order_of(named[0], log, names) if names and log.names else log for log in logs]
    for log in logs[1:]:
        _require_alike(logs[0], log)
    texts = [entry["name"] for role in _ROLES for entry in (names or {}).get(role, ()) if entry["categories"]]
    if texts and len(named) < len(logs):
        unnamed = next(log for log in logs if not log.names)
        raise _misfit(named[0], unnamed, f"{texts[0]} holds texts in one. Derive the other's numbers from them.")
    notes = _said_of(logs, [log.notes for log in logs])
    env = _environment(logs, task_is_named)
    if texts or all(log.guessed_bounds for log in logs):
        notes.append("Together, the logs have the categories of all, and the widest of the bounds from the data.")
    sources = {log.source for log in logs}
    return Log(
        id=" + ".join(log.id for log in logs),
        source="local" if "local" in sources else min(sources),
        observation_space=_common_space(logs, "observation"),
        action_space=_common_space(logs, "action"),
        **{name: tree.map_leaves(_end_to_end, *(getattr(log, name) for log in logs)) for name in PER_ROW},
        has_next=np.concatenate([np.ones(len(x), bool) if x.has_next is None else x.has_next for x in logs]),
        env=env,
        reference=_reference(logs, notes) if env else None,
        full_sizes=_full_sizes(logs, notes),
        notes=notes,
        columns=(named or logs)[0].columns,
        warnings=_said_of(logs, [log.warnings for log in logs]),
        unmet_requirements=list(dict.fromkeys(one for log in logs for one in log.unmet_requirements)),
        guessed_bounds=all(log.guessed_bounds for log in logs),
        period=_period(logs),
        names=names,
        kind=logs[0].kind if len({log.kind for log in logs}) == 1 else None,
        has_reward=all(log.has_reward for log in logs),
        origin=np.repeat(np.arange(len(logs), dtype=np.int32), list(map(len, logs))),
    )


def _misfit(one: Log, other: Log, difference: str) -> UserError:
    return UserError(f"{one.id} and {other.id} do not fit each other. {difference}")


def _told_apart(logs: list[Log]) -> list[Log]:
    """By their ids, and by the end of an episode between them."""
    ids = [log.id for log in logs]
    return [
        replace(log, id=f"{log.id} {place}" if ids.count(log.id) > 1 else log.id, last=np.append(log.last[:-1], True))
        for place, log in enumerate(logs, 1)
    ]


def _said_of(logs: list[Log], notes: list[list[str]]) -> list[str]:
    """Each note once, with the logs that it is about."""
    about: dict[str, list[str]] = {}
    for log, own in zip(logs, notes, strict=True):
        for note in own:
            about.setdefault(note, []).append(log.id)
    return [f"{listed(ids, 3)}: {note}" for note, ids in about.items()]


def _end_to_end(*arrays: Any) -> Any:
    return lazy.concatenate(arrays)


def _by_name(log: Log, role: str) -> dict[str, dict[str, Any]]:
    assert log.names
    return {fold(entry["name"]): entry for entry in log.names[role] if entry["tensor"] != MASK_KEY}


def _common_names(logs: list[Log]) -> dict[str, Any]:
    """The first log's, with the categories of all."""
    first = logs[0]
    names: Any = copy.deepcopy(first.names)
    for log in logs[1:]:
        assert log.names
        for role in _ROLES:
            ours, theirs = _by_name(first, role), _by_name(log, role)
            if odd := [(ours | theirs)[key]["name"] for key in sorted(ours.keys() ^ theirs.keys())]:
                fix = f"Name the columns that both have in data.columns.{role}."
                raise _misfit(first, log, f"Only one has the {role} {listed(odd, 6)}. {fix}")
            for entry in (entry for entry in names[role] if entry["tensor"] != MASK_KEY):
                other = theirs[fold(entry["name"])]
                if entry["unit"] and other["unit"] and fold(entry["unit"]) != fold(other["unit"]):
                    raise _misfit(first, log, f"{entry['name']} is in {entry['unit']}, against {other['unit']}.")
                if bool(entry["categories"]) != bool(other["categories"]):
                    raise _misfit(first, log, f"{entry['name']} holds texts in one, and numbers in the other.")
                _add_categories(entry, other)
        for section in ("columns", "derive"):
            theirs = {fold(name): about for name, about in log.names[section].items()}
            for name, about in names[section].items():
                _add_categories(about, theirs.get(fold(name), about))
    return names


def _add_categories(ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    """In the order that one file with the rows of both would have."""
    if ours["categories"] and theirs["categories"] and ours["categories"] != theirs["categories"]:
        texts = {category_key(text): text for text in theirs["categories"] + ours["categories"]}
        ours["categories"] = [texts[key] for key in sorted(texts)]


def _in_the_order_of(first: Log, log: Log, names: dict[str, Any]) -> Log:
    """With each column in the place, and each category under the code, that `names` gives it."""
    for role in _ROLES:
        own = _by_name(log, role)
        pairs = [(own[fold(entry["name"])], entry) for entry in names[role] if entry["tensor"] != MASK_KEY]
        if all(old[key] == new[key] for old, new in pairs for key in ("path", "index", "categories")):
            continue
        if role == "action" and isinstance(log.observation, dict) and MASK_KEY in log.observation:
            fix = "List them in data.columns.action and data.categories."
            raise _misfit(first, log, f"Their actions have different orders, so their masks differ. {fix}")
        theirs, ours = (dict(tree.leaves(getattr(one, f"{role}_space"))) for one in (first, log))
        if {path: type(leaf) for path, leaf in theirs.items()} != {path: type(leaf) for path, leaf in ours.items()}:
            raise _other_spaces(first, log, role)
        changes = {f"{role}_space": _moved_space(ours, pairs), role: _moved(getattr(log, role), pairs)}
        if role == "observation":
            changes["next_observation"] = _moved(log.next_observation, pairs)
        log = replace(log, **changes)
    return log


def _moved(nested: Any, pairs: list[tuple[dict, dict]]) -> Any:
    before = {path: np.asarray(leaf) for path, leaf in tree.leaves(nested)}
    after = {path: leaf.copy() for path, leaf in before.items()}
    for old, new in pairs:
        source, target = before[tuple(old["path"])], after[tuple(new["path"])]
        values = source.reshape(len(source), -1)[:, old["index"]]
        if old["categories"]:
            known = [category_key(text) for text in new["categories"]]
            values = np.array([known.index(category_key(text)) for text in old["categories"]])[values.astype(int)]
        target.reshape(len(target), -1)[:, new["index"]] = values
    return tree.from_leaves(after.items())


def _moved_space(leaves: dict[tree.KeyPath, Space], pairs: list[tuple[dict, dict]]) -> Space:
    before, after = ({path: np.stack(_ends(leaf)) for path, leaf in leaves.items()} for _ in range(2))
    for old, new in pairs:
        low, high = before[tuple(old["path"])][:, old["index"]]
        if new["categories"]:
            high = max(high, len(new["categories"]) - 1)
        after[tuple(new["path"])][:, new["index"]] = low, high
    return tree.space_of([(path, _with_ends(leaf, *after[path])) for path, leaf in leaves.items()])


def _require_alike(first: Log, log: Log) -> None:
    for role in _ROLES:
        layouts = [
            {path: (type(leaf), leaf.shape) for path, leaf in tree.leaves(getattr(one, f"{role}_space"))}
            for one in (first, log)
        ]
        kinds = [{path: _kind(leaf) for path, leaf in tree.leaves(getattr(one, role))} for one in (first, log)]
        if layouts[0] != layouts[1] or kinds[0] != kinds[1]:
            raise _other_spaces(first, log, role)
        ours, theirs = first.columns.get(role, []), log.columns.get(role, [])
        is_by_place = not (first.names and log.names) and not isinstance(getattr(log, role), dict)
        if is_by_place and min(len(ours), len(theirs)) > 1 and list(map(fold, ours)) != list(map(fold, theirs)):
            difference = f"Their {role}s are {listed(ours, 8)}, against {listed(theirs, 8)}."
            raise _misfit(first, log, f"{difference} List the same columns in data.columns.{role}.")
        for column in ours:
            entries, others = first.value_names.get(column), log.value_names.get(column)
            if entries and others and any(x != y and x in others for x, y in zip(entries, others, strict=False)):
                raise _misfit(first, log, f"{column} holds {listed(entries, 12)}, against {listed(others, 12)}.")


def _kind(array: Any) -> Any:
    """The type of a picture says what its values mean."""
    return array.dtype if array.ndim > 2 else None


def _other_spaces(one: Log, other: Log, role: str) -> UserError:
    parts = [
        [" ".join([*map(str, path), *str(leaf).split()]) for path, leaf in tree.leaves(getattr(log, f"{role}_space"))]
        for log in (one, other)
    ]
    only = [[part for part in own if part not in rest] for own, rest in (parts, parts[::-1])]
    sides = [f"{log.id} has {'; '.join(own)}" for log, own in zip((one, other), only, strict=True) if own]
    fixes = {
        "observation": "data.columns, data.cameras and data.resize say what is read from each.",
        "action": "For tables, data.action_kind, data.action_low and data.action_high say what they are.",
    }
    return _misfit(one, other, f"Their {role}s differ: only {', and only '.join(sides)}. {fixes[role]}")


def _common_space(logs: list[Log], role: str) -> Space:
    """What was declared must agree. What was taken from the values widens to hold them all."""
    leaves = [dict(tree.leaves(getattr(log, f"{role}_space"))) for log in logs]
    common = []
    for path, leaf in leaves[0].items():
        ends = [_ends(own[path]) for own in leaves]
        declared = [place for place, log in enumerate(logs) if _is_declared(log, role, leaf)]
        for place in declared[1:]:
            if not np.allclose(ends[place], ends[declared[0]]):
                raise _other_spaces(logs[declared[0]], logs[place], role)
        if declared and isinstance(leaf, spaces.Box):
            common.append((path, leaves[declared[0]][path]))
        else:
            lows, highs = zip(*ends, strict=True)
            common.append((path, _with_ends(leaf, np.min(lows, axis=0), np.max(highs, axis=0))))
    return tree.space_of(common)


def _is_declared(log: Log, role: str, leaf: Space) -> bool:
    if isinstance(leaf, spaces.Box):
        return role == "action" and not log.guessed_bounds  # an observation's bounds are only a hint
    return log.source not in _TABLES


def _ends(leaf: Any) -> Ends:
    if isinstance(leaf, spaces.Box):
        return leaf.low.ravel(), leaf.high.ravel()
    if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        first = np.ravel(leaf.start)
        return first, first + np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec) - 1
    return np.zeros(math.prod(leaf.shape)), np.ones(math.prod(leaf.shape))


def _with_ends(leaf: Any, low: np.ndarray, high: np.ndarray) -> Space:
    if np.array_equal((low, high), _ends(leaf)):
        return leaf
    low, high = (end.reshape(leaf.shape).astype(leaf.dtype) for end in (low, high))
    if isinstance(leaf, spaces.Box):
        return spaces.Box(low, high, dtype=leaf.dtype)
    if isinstance(leaf, spaces.Discrete):
        return spaces.Discrete(int(high - low) + 1, start=int(low))
    return spaces.MultiDiscrete(high - low + 1, start=low)


def _environment(logs: list[Log], task_is_named: bool) -> str | None:
    made_in = [(log, log.env) for log in logs if log.env]
    if not made_in:
        return None
    from lightsac.envs import registry

    first, env = made_in[0]
    for log, other in made_in[1:]:
        if registry.is_same_task(env, other) and registry.time_limit(env) == registry.time_limit(other):
            continue
        if task_is_named:
            return None
        difference = f"They were made in {registry.name_of(env)} and {registry.name_of(other)}"
        if registry.name_of(env) == registry.name_of(other):
            difference = f"They were made in {registry.name_of(env)} with other arguments, wrappers or time limits"
        raise _misfit(first, log, f"{difference}. To join them anyway, name the one to evaluate in with env.id.")
    return env


def _reference(logs: list[Log], notes: list[str]) -> tuple[float, float] | None:
    references = list(dict.fromkeys(log.reference for log in logs if log.reference))
    if len(references) > 1:
        shown = listed([f"{low:g} to {high:g}" for low, high in references])
        notes.append(f"The logs' reference returns differ ({shown}), so none is used. eval.reference sets one.")
    return references[0] if len(references) == 1 else None


def _period(logs: list[Log]) -> float | None:
    timed = [(log, log.period) for log in logs if log.period]
    for log, period in timed[1:]:
        if not math.isclose(period, timed[0][1], rel_tol=0.1):
            every = f"every {shown_duration(timed[0][1])}, against every {shown_duration(period)}"
            raise _misfit(timed[0][0], log, f"They have a row {every}, so an action lasts differently long.")
    return timed[0][1] if timed else None


def _full_sizes(logs: list[Log], notes: list[str]) -> dict[tuple, tuple[int, int]]:
    if any(log.full_sizes != logs[0].full_sizes for log in logs):
        notes.append(f"The logs' cameras differ in size. The policy takes frames like those of {logs[0].id}.")
    return logs[0].full_sizes
