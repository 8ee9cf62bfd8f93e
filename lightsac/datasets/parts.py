"""`data.episodes`, `data.top_percent` and `data.weights`: which of a log's episodes are used, and how often."""

import math
from dataclasses import replace

import numpy as np

from lightsac.core import lazy
from lightsac.core.errors import UserError
from lightsac.core.tree import map_leaves
from lightsac.datasets.log import PER_ROW, Log
from lightsac.settings.data import PartSettings

_PER_ROW = (*PER_ROW, "has_next", "origin")


def part_of(log: Log, settings: PartSettings) -> Log:
    count = 1 if log.origin is None else int(log.origin[-1]) + 1
    if settings.weights is not None and (len(settings.weights) != count or not any(settings.weights)):
        raise UserError(
            f"data.weights={settings.weights} needs one weight for each of several logs, and one above 0. "
            f"The data is {log.id}."
        )
    if settings.episodes is not None:
        log = _first_episodes(log, settings.episodes, count)
    if settings.top_percent is not None:
        log = _best_episodes(log, settings.top_percent)
    if settings.weights is None:
        return log
    assert log.origin is not None
    rows = np.bincount(log.origin[log.usable()], minlength=count)
    if empty := [place + 1 for place, weight in enumerate(settings.weights) if weight and not rows[place]]:
        raise UserError(
            f"data.weights gives log {empty[0]} a share, but none of its steps is in {log.id}. Give it the weight 0, "
            "or use more episodes."
        )
    return replace(log, weights=settings.weights)


def best_first(scores: np.ndarray, share: float) -> np.ndarray:
    """The places of that share of them, and of at least one."""
    return np.argsort(-scores, kind="stable")[: max(math.ceil(round(share * len(scores), 6)), 1)]


def _first_episodes(log: Log, wanted: int | list[int], count: int) -> Log:
    numbers = [wanted] * count if isinstance(wanted, int) else wanted
    if len(numbers) != count:
        raise UserError(f"data.episodes={wanted} must be one number, or one for each log of {log.id}.")
    starts = log.episode_starts()
    origin = np.zeros(len(starts), int) if log.origin is None else log.origin[starts]
    held = np.bincount(origin)
    if (held < numbers).any():
        raise UserError(
            f"data.episodes={wanted} is more than there are: {log.id} has {' and '.join(f'{n:,}' for n in held)}."
        )
    place = np.arange(len(starts)) - np.searchsorted(origin, origin)
    chosen = np.flatnonzero(place < np.array(numbers)[origin])
    return _only(log, chosen, f"first {' + '.join(map(str, numbers))} episodes")


def _best_episodes(log: Log, percent: float) -> Log:
    log.require_reward("data.top_percent")
    scores, lengths = log.returns(), log.episode_lengths()
    if scores.min() == scores.max() and percent < 100:
        raise UserError(f"data.top_percent ranks episodes, and all of {log.id} have the return {scores[0]:g}.")
    if percent < 1 and percent * len(scores) < 100:
        raise UserError(
            f"data.top_percent={percent:g} is less than one of the {len(scores):,} episodes of {log.id}. It counts in "
            f"percent, so a share of {percent:g} is data.top_percent={100 * percent:g}."
        )
    # Of costs that were only cut off, the shortest stretch would pass for the best.
    if not log.terminated.any() and (scores <= 0).all() and np.ptp(lengths) and np.ptp(log.reward):
        scores = scores / lengths
        note = "Episodes are ranked by their mean reward, since they are costs that were cut off at different lengths."
        log = replace(log, notes=[*log.notes, note])
    return _only(log, best_first(scores, percent / 100), f"best {percent:g}%")


def _only(log: Log, episodes: np.ndarray, what: str) -> Log:
    """Under another id, so that no report takes it for the whole."""
    rows = np.flatnonzero(np.isin(np.cumsum(log.last) - log.last, episodes))
    if len(rows) == len(log):
        return log
    taken = {name: map_leaves(lambda array: lazy.take(array, rows), getattr(log, name)) for name in _PER_ROW}
    return replace(log, id=f"{log.id} ({what})", **taken)
