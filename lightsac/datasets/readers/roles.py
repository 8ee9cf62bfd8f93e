"""Which columns hold what."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal, get_args

from gymnasium import Space, spaces

from lightsac.core.errors import UserError, did_you_mean
from lightsac.datasets.readers.formats import natural_order

Role = Literal[
    "observation", "action", "reward", "next_observation",
    "terminated", "truncated", "done", "last", "first", "episode", "step",
]  # fmt: skip
Selection = str | list[str]  # names, or patterns with *
Columns = dict[Role, Selection | dict[str, Selection] | None]
Layout = dict[str, dict[str, list[str]]]  # role -> key of a Dict space, or FLAT -> columns

FLAT = ""
VECTORS = ("observation", "action", "next_observation")
FLAGS = ("terminated", "truncated", "done", "last", "first")

# In order of preference.
_NAMES = {
    "reward": "reward rewards rew rews r",
    "terminated": "terminated terminateds terminal terminals termination terminations is_terminal",
    "truncated": "truncated truncateds truncation truncations timeout timeouts is_truncated time_out",
    "done": "done dones is_done",
    "last": "episode_terminals episode_end episode_ends is_last",
    "first": "episode_starts episode_start is_first",
    "episode": "episode_id episode_ids eps_id episode episodes episode_index episode_number ep_id ep "
    "trajectory_id traj_id trajectory",
    "step": "step steps step_id step_index timestep timesteps time_step t transition_number frame_index iteration",
}
_REST = r"(?P<rest>(?:_.+|\d+)?)"
_STATE = r"(?P<stem>observations?|obs|states?)"
_PATTERNS = {
    "next_observation": [
        rf"(?:next|new)_?{_STATE}{_REST}",
        rf"{_STATE}_(?:next|new|tp1|prime){_REST}",
        rf"{_STATE}{_REST}_(?:next|tp1|prime)",
    ],
    "observation": [_STATE + _REST, r"(?P<stem>s)(?P<rest>(?:_?\d+)?)"],
    "action": [r"(?P<stem>actions?|acts?)" + _REST, r"(?P<stem>a)(?P<rest>(?:_?\d+)?)"],
}
# What RL libraries log beside actions and observations, under names that begin the same.
_BY_PRODUCT = re.compile(
    r"actions?_(probs?|probabilit(y|ies)|logp|log_?probs?|logits?|masks?|dist_inputs)(_?\d+)?"
    r"|state_(in|out)(_\d+)?"
)


def find_layout(
    names: list[str], chosen: Mapping[Any, Any], env_spaces: tuple[Space, Space] | None, where: str
) -> Layout:
    layout: Layout = {}
    for role, selection in chosen.items():
        if role not in get_args(Role):
            raise UserError(
                f"data.columns has no role {role!r}.{did_you_mean(role, get_args(Role))} "
                f"The roles are {', '.join(get_args(Role))}."
            )
        if isinstance(selection, Mapping) and role not in VECTORS:
            raise UserError(f"data.columns.{role} takes a column's name, not a mapping.")
        if selection:
            parts = selection if isinstance(selection, Mapping) else {FLAT: selection}
            layout[role] = {key: _select(names, part, role, where) for key, part in parts.items()}
    for role in ("next_observation", "observation", "action", *_NAMES):
        free = [name for name in names if name not in used_columns(layout)]
        if role not in chosen and (found := _recognise(free, role, where)):
            layout[role] = {FLAT: found}
    _check(layout, names, where)
    if "next_observation" in layout and "next_observation" not in chosen:
        _pair_successors(layout, where)
    if env_spaces:
        for role, space in zip(VECTORS, (*env_spaces, env_spaces[0]), strict=True):
            if isinstance(space, spaces.Dict) and FLAT in layout.get(role, {}):
                layout[role] = _by_key(layout[role][FLAT], list(space), role, where)
    return {role: layout[role] for role in get_args(Role) if role in layout}


def used_columns(layout: Layout) -> list[str]:
    return list(dict.fromkeys(name for parts in layout.values() for part in parts.values() for name in part))


def listed(names: list[str], most: int = 40) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _plain(name: str) -> str:
    """NextObs[0], next-obs.0 and "NEXT OBS 0" are all next_obs_0. A unit in brackets is no part of it."""
    name = re.sub(r"\s+[(\[][^\d)\]][^)\]]*[)\]]$", "", name)
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def _match(name: str, role: str) -> re.Match | None:
    plain = _plain(name)
    matches = (re.fullmatch(pattern, plain) for pattern in _PATTERNS[role])
    return None if _BY_PRODUCT.fullmatch(plain) else next(filter(None, matches), None)


def _recognise(names: list[str], role: str, where: str) -> list[str]:
    if role in _NAMES:
        candidates = ([name for name in names if _plain(name) == usual] for usual in _NAMES[role].split())
        families = [[name] for name in next(filter(None, candidates), [])]
    else:
        by_stem: dict[tuple[str, bool], list[str]] = {}
        for name in names:
            if role == "observation" and _match(name, "next_observation"):
                continue
            if match := _match(name, role):
                by_stem.setdefault((match["stem"], bool(match["rest"])), []).append(name)
        families = [family for (stem, _), family in by_stem.items() if len(stem) > 1] or [*by_stem.values()]
    if len(families) > 1:
        raise UserError(
            f"{where}: the {role} could be [{listed(families[0], 4)}] or [{listed(families[1], 4)}]. "
            f"Say which with data.columns.{role}=[NAME,...]."
        )
    return _in_order(families[0]) if families else []


def _in_order(names: list[str]) -> list[str]:
    """Numbered columns go by their number, as tools that sort names put obs_10 before obs_2."""
    numbered = len({re.sub(r"\d+", "", _plain(name)) for name in names}) == 1
    return sorted(names, key=lambda name: natural_order(_plain(name))) if numbered else names


def _select(names: list[str], selection: Any, role: str, where: str) -> list[str]:
    selected = []
    for wanted in [selection] if isinstance(selection, str) else selection:
        pattern = wanted.lower().replace("[", "[[]")
        found = [wanted] if wanted in names else [n for n in names if fnmatchcase(n.lower(), pattern)]
        if not found:
            raise UserError(
                f"{where} has no column {wanted!r} (data.columns.{role}).{did_you_mean(wanted, names)} "
                f"Its columns are: {listed(names)}."
            )
        selected += _in_order(found)
    if len(selected) > 1 and role not in (*VECTORS, "episode"):
        raise UserError(f"data.columns.{role} takes one column, and {listed(selected)} match.")
    return selected


def _check(layout: Layout, names: list[str], where: str) -> None:
    if missing := [role for role in ("observation", "action", "reward") if role not in layout]:
        settings = " ".join(f"data.columns.{r}={'NAME' if r == 'reward' else '[NAME,...]'}" for r in missing)
        raise UserError(
            f"{where} has no {' or '.join(missing)} column. Its columns are: {listed(names) or 'none'}. "
            f"Add what is missing, or name it with {settings}"
        )
    for name in used_columns(layout):
        if names.count(name) > 1:
            raise UserError(f"{where} has {names.count(name)} columns named {name!r}. Rename all but one.")


def _pair_successors(layout: Layout, where: str) -> None:
    """Put each next_obs_x where obs_x stands."""

    def rest(name: str, role: str) -> str:
        match = _match(name, role)
        return (match["rest"] if match else _plain(name)).strip("_")

    successors = {rest(name, "next_observation"): name for name in layout["next_observation"][FLAT]}
    current = used_columns({"": layout["observation"]})
    if len(current) == len(successors) == 1:
        layout["next_observation"] = dict.fromkeys(layout["observation"], layout["next_observation"][FLAT])
        return
    if lacking := [name for name in current if rest(name, "observation") not in successors]:
        raise UserError(
            f"{where}: none of {listed([*successors.values()], 6)} is the successor of {lacking[0]}. Set "
            "data.columns.next_observation=[NAME,...], or to null to take successors from the next row."
        )
    layout["next_observation"] = {
        key: [successors[rest(name, "observation")] for name in part] for key, part in layout["observation"].items()
    }


def _by_key(names: list[str], keys: list[str], role: str, where: str) -> dict[str, list[str]]:
    """Share columns such as obs.goal_0 among the keys of the environment's Dict space."""
    parts: dict[str, list[str]] = {key: [] for key in keys}
    for name in names:
        fitting = [key for key in keys if re.search(rf"(^|_){_plain(key)}(_?\d+)?$", _plain(name))]
        if fitting:
            parts[max(fitting, key=len)].append(name)
    if not all(parts.values()) or sum(map(len, parts.values())) < len(names):
        raise UserError(
            f"{where}: the environment's {role} has the parts {listed(keys)}, which {listed(names, 8)} do "
            f"not match. Give each its columns with data.columns.{role}.PART=[NAME,...]."
        )
    return {key: _in_order(part) for key, part in parts.items()}
