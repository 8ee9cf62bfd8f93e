"""Which columns hold what."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, get_args

from gymnasium import Space, spaces

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.spec import MASK_KEY, KeyPath
from lightsac.core.text import listed
from lightsac.settings.data import ReadingSettings, Role
from lightsac.tables.column_names import UNFILLED, ColumnIndex, Undecided, natural_order, plain

Layout = dict[str, dict[KeyPath, list[str]]]  # role -> the keys to a part of its space, or FLAT -> columns

FLAT: KeyPath = ()
VECTORS = ("observation", "action", "next_observation")
MASKS = ("action_mask", "next_action_mask")
FLAGS = ("terminated", "truncated", "done", "last", "first")
VALUES = (*VECTORS, "reward", *MASKS)

# In order of preference.
_NAMES = {
    "reward": "reward rewards rew rews r next_reward",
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
_NUMBER = r"(?P<rest>(?:_?\d+)?)"
_STATE = r"(?P<stem>observations?|obs|states?)"
_PATTERNS = {
    "next_observation": [
        rf"(?:next|new)_?{_STATE}{_REST}",
        rf"{_STATE}_(?:next|new|tp1|prime){_REST}",
        rf"{_STATE}{_REST}_(?:next|tp1|prime)",
    ],
    "observation": [_STATE + _REST, r"(?P<stem>s)" + _NUMBER],
    "action": [r"(?P<stem>actions?|acts?)" + _REST, r"(?P<stem>a)" + _NUMBER],
    "action_mask": [r"(?P<stem>(?:infos?_)?actions?_masks?)" + _NUMBER],
    "next_action_mask": [r"(?P<stem>(?:next|new)_actions?_masks?)" + _NUMBER],
}
# What RL libraries log beside actions and observations, under names that begin the same.
_BY_PRODUCT = re.compile(
    r"actions?_(probs?|probabilit(y|ies)|logp|log_?probs?|logits?|masks?|dist_inputs)(_?\d+)?"
    r"|state_(in|out)(_\d+)?"
)


class NoReward(Undecided):
    """Only that is lacking, so the log can be cloned."""


def find_layout(
    index: ColumnIndex, chosen: Mapping[Any, Any], kept_apart: list[str], settings: ReadingSettings
) -> Layout:
    """The columns of each role. Patterns leave out those of other roles, and those `kept_apart`."""
    wishes = {role: _wishes(index, role, selection) for role, selection in chosen.items() if selection}
    every = [(role, wish) for role, parts in wishes.items() for part in parts.values() for wish in part]
    for _, wish in every:
        wish.is_pattern &= settings.follows("narrow_patterns")
    owner = {name: role for role, wish in every if not wish.is_pattern for name in wish.names}
    if settings.follows("padding"):
        owner = {name: "padding" for name in index.names if name.endswith("_is_pad")} | owner
    layout: Layout = {}

    def recognise_among_the_rest(roles: tuple[str, ...], claimed: set[str]) -> None:
        for role in roles:
            free = [name for name in index.names if name not in owner and name not in claimed]
            if role not in chosen and role not in layout and (found := recognise(free, role, index.where)):
                layout[role] = {FLAT: found}
                owner.update(dict.fromkeys(found, role))

    # Beside a pattern, one letter is too little to go by: T may be a temperature.
    matched = {name for role, wish in every for name in wish.names if len(name) == 1 or role not in VECTORS}
    recognise_among_the_rest(("next_observation", *_NAMES, *MASKS), matched)
    recognise_among_the_rest(("action",), matched)
    owner = dict.fromkeys(kept_apart, "step") | owner
    for role, wish in sorted(every, key=lambda pair: len(pair[1].names)):  # the narrower pattern chooses first
        if wish.is_pattern:
            wish.names = [name for name in wish.names if owner.get(name, role) == role] or wish.names
            owner = dict.fromkeys(wish.names, role) | owner
    recognise_among_the_rest(("observation",), set())
    for role, parts in wishes.items():
        layout[role] = {key: [name for wish in part for name in _in_order(wish.names)] for key, part in parts.items()}
        names = layout[role].get(FLAT, [])
        if len(names) > (2 if role == "step" else 1) and role not in (*VECTORS, *MASKS, "episode"):
            raise UserError(f"data.columns.{role} takes one column, and {listed(names)} match.")
    return layout


def complete_layout(
    layout: Layout, index: ColumnIndex, chosen: Mapping, env_spaces: tuple[Space, Space] | None
) -> Layout:
    """Require the roles that every log needs, pair successors, and share columns among an environment's parts."""
    required = ["observation", "action"]
    if "reward" not in chosen or chosen["reward"] is not None:
        required.append("reward")
    if missing := [role for role in required if role not in layout]:
        settings = " ".join(f"data.columns.{r}={'NAME' if r == 'reward' else '[NAME,...]'}" for r in missing)
        kind = NoReward if missing == ["reward"] else Undecided
        raise kind(
            f"{index.where} has no {' or '.join(missing)} column. Its columns are: {listed(index.names) or 'none'}. "
            f"Add what is missing, or name it with {settings}"
            + (", or compute a reward with data.derive.reward=EXPRESSION" if "reward" in missing else "")
        )
    if "next_observation" in layout and "next_observation" not in chosen:
        _pair_successors(layout, index.where)
    for role, space in zip(VECTORS, (*env_spaces, env_spaces[0]), strict=True) if env_spaces else ():
        if isinstance(space, spaces.Dict) and FLAT in layout.get(role, {}):
            layout[role] = _by_key(layout[role][FLAT], list(space), role, index.where)
    return in_usual_order(layout)


def in_usual_order(layout: Layout) -> Layout:
    return {role: layout[role] for role in get_args(Role) if role in layout}


def columns_of(layout: Layout, *roles: str) -> list[str]:
    """Of these roles, or of all, each once."""
    parts = (part for role in roles or layout for part in layout.get(role, {}).values())
    return list(dict.fromkeys(name for part in parts for name in part))


def shared_columns(layout: Layout) -> list[str]:
    """Warnings of observations that are the reward too, or that are named twice."""
    warnings = []
    counts = Counter(name for part in layout["observation"].values() for name in part)
    if both := [name for name in columns_of(layout, "reward") if name in counts]:
        warnings.append(
            f"{both[0]} is both an observation and the reward, which a policy cannot know before it acts. "
            "Take it out of data.columns.observation; for its earlier value, derive one with lag."
        )
    if twice := [name for name, count in counts.items() if count > 1]:
        warnings.append(f"data.columns.observation names {listed(twice, 6)} more than once.")
    return warnings


def recognise(names: list[str], role: str, where: str) -> list[str]:
    if role in _NAMES:
        candidates = ([name for name in names if plain(name) == usual] for usual in _NAMES[role].split())
        families = [[name] for name in next(filter(None, candidates), [])]
    else:
        by_stem: dict[tuple[str, bool], list[str]] = {}
        for name in names:
            if (match := _match(name, role)) and not (role == "observation" and _match(name, "next_observation")):
                by_stem.setdefault((match["stem"], bool(match["rest"])), []).append(name)
        families = [family for (stem, _), family in by_stem.items() if len(stem) > 1] or [*by_stem.values()]
    if len(families) > 1:
        raise UserError(
            f"{where}: the {role} could be [{listed(families[0], 4)}] or [{listed(families[1], 4)}]. "
            f"Say which with data.columns.{role}=[NAME,...]."
        )
    return _in_order(families[0]) if families else []


def without_mask_space(space: Space) -> Space:
    if not isinstance(space, spaces.Dict) or MASK_KEY not in space.spaces:
        return space
    rest = {key: part for key, part in space.items() if key != MASK_KEY}
    return rest["observation"] if list(rest) == ["observation"] else spaces.Dict(rest)


class _Wish:
    """One name or pattern under data.columns."""

    def __init__(self, index: ColumnIndex, wanted: str, role: str) -> None:
        if wanted == UNFILLED:
            raise Undecided(f"data.columns.{role} is still {UNFILLED}. Name one of: {listed(index.names)}.")
        self.is_pattern = not index.named(wanted) and bool(re.search(r"[*?]", wanted))
        self.names = index.matching(wanted) if self.is_pattern else [index.one(wanted, f"data.columns.{role}")]
        if not self.names:
            raise index.lacks(wanted, f"data.columns.{role}")


def _wishes(index: ColumnIndex, role: str, selection: Any) -> dict[KeyPath, list[_Wish]]:
    if role not in get_args(Role):
        raise UserError(
            f"data.columns has no role {role!r}.{did_you_mean(role, get_args(Role))} "
            f"The roles are {', '.join(get_args(Role))}."
        )
    if isinstance(selection, Mapping) and role not in VECTORS:
        raise UserError(f"data.columns.{role} takes a column's name, not a mapping.")
    parts = selection if isinstance(selection, Mapping) else {FLAT: selection}
    return {
        key if isinstance(key, tuple) else (key,): [
            _Wish(index, wanted, role) for wanted in ([part] if isinstance(part, str) else part)
        ]
        for key, part in parts.items()
    }


def _match(name: str, role: str) -> re.Match | None:
    matches = (re.fullmatch(pattern, plain(name)) for pattern in _PATTERNS[role])
    return None if role in VECTORS and _BY_PRODUCT.fullmatch(plain(name)) else next(filter(None, matches), None)


def _in_order(names: list[str]) -> list[str]:
    """Numbered columns go by their number, as tools that sort names put obs_10 before obs_2."""
    numbered = len({re.sub(r"\d+", "", plain(name)) for name in names}) == 1
    return sorted(names, key=lambda name: natural_order(plain(name))) if numbered else names


def _pair_successors(layout: Layout, where: str) -> None:
    """Put each next_obs_x where obs_x stands."""

    def rest(name: str, role: str) -> str:
        match = _match(name, role)
        return (match["rest"] if match else plain(name)).strip("_")

    successors = {rest(name, "next_observation"): name for name in layout["next_observation"][FLAT]}
    current = columns_of(layout, "observation")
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


def _by_key(names: list[str], keys: list[str], role: str, where: str) -> dict[KeyPath, list[str]]:
    """Share columns such as obs.goal_0 among the keys of the environment's Dict space."""
    parts: dict[str, list[str]] = {key: [] for key in keys}
    for name in names:
        fitting = [key for key in keys if re.search(rf"(^|_){plain(key)}(_?\d+)?$", plain(name))]
        if fitting:
            parts[max(fitting, key=len)].append(name)
    if not all(parts.values()) or sum(map(len, parts.values())) < len(names):
        raise UserError(
            f"{where}: the environment's {role} has the parts {listed(keys)}, which {listed(names, 8)} do "
            f"not match. Give each its columns with data.columns.{role}.PART=[NAME,...]."
        )
    return {(key,): _in_order(part) for key, part in parts.items()}
