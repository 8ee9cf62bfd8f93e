"""Signs that a log's end flags or rewards do not mean what they seem to."""

import numpy as np

from lightsac.core import lazy
from lightsac.core.lazy import Array
from lightsac.core.tree import leaves
from lightsac.datasets.log import Log

_OWN_LOGS = ("file", "memory")  # the sources that take data.columns and data.time_limit
_MOST_ENTRIES = 256  # of an observation, that tell a jump from a step


def end_warnings(log: Log) -> list[str]:
    """Suspicions about episode ends, which change what is learned, so training shows them too."""
    ends = np.flatnonzero(log.last)
    lengths = np.diff(ends, prepend=-1)
    warnings = []
    at_longest, longest = fixed_length(log)
    if at_longest:
        fix = f" If so, set data.time_limit={longest}." if log.source in _OWN_LOGS else ""
        warnings.append(
            f"{at_longest:,} of {len(ends):,} episodes are flagged terminal at exactly {longest:,} steps, "
            f"the greatest length. That looks like a time limit stored as a true ending.{fix}"
        )
    if (single := np.count_nonzero(lengths == 1)) > 1 or (single and lengths[-1] > 1):
        warnings.append(
            f"{single:,} of {len(ends):,} episodes are one step long. An end flag may stay on for several "
            "rows, or the rows may be shuffled."
        )
    ran_on = log.source in _OWN_LOGS and "next_observation" not in log.columns  # or there would be no successor
    if not ran_on and (joined := len(_successors_in_next_episode(log))):
        warnings.append(
            f"In {joined:,} truncated episodes the last successor is the next episode's first observation. "
            "That is right if the system ran on, and wrong if it was logged after a reset."
        )
    if log.source in _OWN_LOGS and (period := sources_taking_turns(log)):
        warnings.append(
            f"Rows {period} apart are much more alike than neighbours. If {period} sources share the file, "
            "set data.columns.episode to the columns that tell them apart."
        )
    return warnings


def fixed_length(log: Log) -> tuple[int, int]:
    """How many episodes are terminal at the greatest length, if chance does not explain them, and that length."""
    ends = np.flatnonzero(log.last)
    lengths, terminated = np.diff(ends, prepend=-1), log.terminated[ends]
    longest = int(lengths.max())
    at_longest = np.count_nonzero(terminated & (lengths == longest))
    # Chance rarely ends more episodes on the very last length than on the few lengths before it.
    just_short = np.count_nonzero((lengths < longest) & (lengths >= 0.9 * longest - 1))
    has_limits = (~terminated[:-1] & (lengths[:-1] >= longest)).any()
    is_fixed = longest > 1 and at_longest >= 2 and at_longest > just_short and not has_limits
    return int(at_longest) if is_fixed else 0, longest


def successors_after_resets(log: Log) -> np.ndarray:
    """The last rows whose successor is the next episode's start, if these jump much further than other steps."""
    ends = _successors_in_next_episode(log) if "next_observation" in log.columns else np.zeros(0, int)
    others = np.flatnonzero(~log.last[:5000])
    if len(ends) < 2 or len(others) < 20:
        return ends[:0]

    def jumps(rows: np.ndarray) -> np.ndarray:
        pairs = zip(leaves(log.observation), leaves(log.next_observation), strict=True)
        parts = [_first_entries(after, rows) - _first_entries(now, rows) for (_, now), (_, after) in pairs]
        return np.abs(np.hstack(parts)[:, :_MOST_ENTRIES])

    usual = jumps(others[:500])
    scale = usual.mean(axis=0)
    scale[scale == 0] = np.inf
    is_reset = np.median((jumps(ends[:500]) / scale).sum(axis=1)) > 2 * np.quantile((usual / scale).sum(axis=1), 0.75)
    return ends if is_reset else ends[:0]


def value_warnings(log: Log) -> list[str]:
    warnings = []
    if log.has_reward and log.reward.min() == log.reward.max() and not (log.reward[0] and log.terminated.any()):
        warnings.append(f"Every reward is {log.reward[0]:g}, so no behaviour is better than another.")
    if len(log.episode_starts()) == 1:
        warnings.append("There is only one episode, so none can be held out for evaluation.")
    return warnings


def sources_taking_turns(log: Log) -> int | None:
    """The number of sources that seem to take turns in the first rows."""
    if getattr(log.observation, "ndim", None) != 2 or len(log) < 100:
        return None
    if "next_observation" in log.columns:  # stored successors are right in any order
        return None
    sample = log.observation[:2000, :64].astype(np.float64)
    sample /= sample.std(axis=0) + 1e-12
    distances = [np.median(np.abs(sample[gap:] - sample[:-gap]).sum(axis=1)) for gap in range(1, 33)]
    return int(np.argmin(distances)) + 1 if min(distances) < 0.3 * distances[0] else None


def _successors_in_next_episode(log: Log) -> np.ndarray:
    """The last rows of such truncated episodes."""
    ends = np.flatnonzero((log.last & ~log.terminated)[:-1])
    same = log.usable()[ends]
    moved = np.zeros_like(same)
    for (_, current), (_, following) in zip(leaves(log.observation), leaves(log.next_observation), strict=True):
        successors = lazy.take(following, ends)
        same &= lazy.of_each_row(_are_equal, successors, lazy.take(current, ends + 1))
        moved |= ~lazy.of_each_row(_are_equal, successors, lazy.take(current, ends))
    return ends[same & moved]


def _are_equal(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (some == others).all(axis=tuple(range(1, some.ndim)))


def _first_entries(array: Array, rows: np.ndarray) -> np.ndarray:
    def first(block: np.ndarray) -> np.ndarray:
        return block.reshape(len(block), -1)[:, :_MOST_ENTRIES].astype(np.float32)

    return lazy.of_each_row(first, lazy.take(array, rows))
