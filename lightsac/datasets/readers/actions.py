"""What kind of actions a file holds, and their bounds."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lightsac.core.errors import UserError
from lightsac.core.spec import KeyPath
from lightsac.datasets.readers.roles import FLAT
from lightsac.datasets.readers.rows import Rows
from lightsac.datasets.readers.spaces import category_space, nested_space
from lightsac.settings.data import ReadingSettings

Bound = float | list[float] | None
_MOST_CLASSES = 32  # whole numbers beyond this are amounts, unless the user says otherwise


def action_space(rows: Rows, settings: ReadingSettings, env_space: Space | None) -> Space:
    if env_space is not None:
        _apply_to_env(rows, settings, env_space)
        return env_space
    if settings.rescale_actions:
        raise UserError("data.rescale_actions maps actions to an environment's bounds. Set env.id too.")
    parts = {key: category_space(rows, "action", key) for key in rows.arrays["action"]}
    numeric = [key for key, space in parts.items() if space is None]
    if _bounded(settings) and len(numeric) != 1:
        kind = "in several parts" if numeric else "that are categories"
        raise UserError(f"data.action_low and data.action_high do not apply to actions {kind}.")
    if not numeric and settings.action_kind == "continuous":
        raise UserError("data.action_kind=continuous does not apply to actions that are categories.")
    return nested_space(
        {key: _from_data(rows, key, settings) if space is None else space for key, space in parts.items()}
    )


def bounds_are_guessed(settings: ReadingSettings, space: Any) -> bool:
    """For a space that did not come from an environment."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return any(
            bounds_are_guessed(settings, part) for part in (space.values() if isinstance(space, spaces.Dict) else space)
        )
    return isinstance(space, spaces.Box) and (settings.action_low is None or settings.action_high is None)


def _bounded(settings: ReadingSettings) -> bool:
    return settings.action_low is not None or settings.action_high is not None


def bounds_notes(action: Any, space: Any) -> list[str]:
    """How the actions sit in bounds that did not come from them."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
        return [note for key in keys for note in bounds_notes(action[key], space[key])]  # type: ignore[index]
    if not isinstance(space, spaces.Box):
        return []
    low, high = space.low.astype(np.float32), space.high.astype(np.float32)
    bounds = f"{_shown(low)} to {_shown(high)}"
    if outside := np.count_nonzero((action < low) | (action > high)):
        return [
            f"{outside:,} action values ({outside / action.size:.0%}) lie outside the bounds {bounds}. "
            "Training clips them."
        ]
    return []


def _from_data(rows: Rows, key: KeyPath, settings: ReadingSettings) -> Space:
    values = rows.arrays["action"][key]
    low, high = _bounds(settings, values.min(axis=0), values.max(axis=0))
    bounded = _bounded(settings)
    kind = settings.action_kind or rows.source.action_kind or ("continuous" if bounded else _kind(rows, key, values))
    if kind == "discrete":
        if (fraction := values != np.round(values)).any():
            row, offset = divmod(int(fraction.argmax()), values[0].size)
            problem = f"{values[row].flat[offset]:g} is not a class number. Set data.action_kind=continuous"
            raise rows.error(row, "action", problem, key, offset)
        start, count = low.astype(np.int64), (high - low + 1).astype(np.int64)
        if start.size == 1:
            return spaces.Discrete(count.item(), start=start.item())
        return spaces.MultiDiscrete(count, start=start)
    # Narrow, so that a policy cannot move far a control that the log never moves.
    margin = np.where(low == high, 1e-3 * np.maximum(1, np.abs(low)), 0).astype(np.float32)
    low, high = low - margin, high + margin
    if settings.action_low is None or settings.action_high is None:
        rows.notes.append(
            f"Action bounds are taken from the data: {_shown(low)} to {_shown(high)}. To give the true "
            "limits, set data.action_low and data.action_high."
        )
    return spaces.Box(low, high, dtype=np.float32)


def _kind(rows: Rows, key: KeyPath, values: np.ndarray) -> str:
    low, high = values.min(axis=0), values.max(axis=0)
    if (values != np.round(values)).any() or (low == high).all():
        return "continuous"
    span = f"whole numbers from {low.min():g} to {high.max():g}"
    if not np.isin(low, (-1, 0, 1)).all() or high.max() >= _MOST_CLASSES:
        rows.notes.append(f"Actions are {span}, read as amounts. For classes, set data.action_kind=discrete.")
        return "continuous"
    if any(rows.described[name].has_fractions for name in rows.layout["action"][key]) or low.any():
        raise UserError(
            f"{rows.path}: the actions are {span}, which can be classes or amounts. Set "
            "data.action_kind=discrete or data.action_kind=continuous."
        )
    rows.notes.append(f"Actions are {span}, read as classes. For amounts, set data.action_kind=continuous.")
    return "discrete"


def _bounds(settings: ReadingSettings, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The configured bounds, with `low` and `high` where there are none."""

    def bound(name: str, given: Bound, default: np.ndarray) -> np.ndarray:
        if given is None:
            return default.astype(np.float32)
        values = np.asarray(given, np.float32)
        if values.size not in (1, default.size) or not np.isfinite(values).all():
            raise UserError(f"data.{name}={given} must be one finite number, or {default.size} of them.")
        return np.resize(values, default.shape)

    low, high = bound("action_low", settings.action_low, low), bound("action_high", settings.action_high, high)
    if _bounded(settings) and (low >= high).any():
        raise UserError(f"data.action_low must lie below data.action_high: {_shown(low)}, {_shown(high)}.")
    return low, high


def _apply_to_env(rows: Rows, settings: ReadingSettings, space: Space) -> None:
    kinds = {spaces.Box: "continuous", spaces.Discrete: "discrete", spaces.MultiDiscrete: "discrete"}
    if settings.action_kind and settings.action_kind != kinds.get(type(space)):
        raise UserError(f"data.action_kind={settings.action_kind} contradicts the environment's actions, {space}.")
    bounded = _bounded(settings)
    if not isinstance(space, spaces.Box):
        if bounded or settings.rescale_actions:
            raise UserError(f"data.action_low, data.action_high and data.rescale_actions do not apply to {space}.")
        return
    if (bad := ~np.isfinite(space.high - space.low) | (space.low >= space.high)).any():
        raise UserError(
            f"The environment's action dimension {bad.argmax()} needs finite bounds with low < high: {space}."
        )
    if settings.rescale_actions and (settings.action_low is None or settings.action_high is None):
        raise UserError("data.rescale_actions needs the logged range: data.action_low and data.action_high.")
    low, high = _bounds(settings, space.low, space.high)
    values = rows.arrays["action"].get(FLAT)
    if settings.rescale_actions and values is not None and values[0].size == low.size:
        scaled = (values.reshape(-1, *low.shape) - low) / (high - low) * (space.high - space.low) + space.low
        rows.arrays["action"][FLAT] = scaled.astype(np.float32, copy=False)
    elif not settings.rescale_actions and not np.allclose([low, high], [space.low, space.high]):
        raise UserError(
            f"data.action_low and data.action_high differ from the environment's bounds, {_shown(space.low)} "
            f"to {_shown(space.high)}. Leave them out, or set data.rescale_actions=true to map them to those."
        )


def _shown(bound: np.ndarray) -> str:
    values = [f"{value:.4g}" for value in bound.flat]
    return values[0] if len(set(values)) == 1 else f"[{', '.join(values)}]"
