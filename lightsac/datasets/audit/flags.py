"""Signs that a log's end flags or rewards do not mean what they seem to."""

import numpy as np

from lightsac.datasets.log import Log
from lightsac.datasets.readers.nested import named_arrays

_OWN_LOGS = ("file", "memory")  # the sources that take data.columns and data.time_limit


def end_warnings(log: Log) -> list[str]:
    """Suspicions about episode ends, which change what is learned, so training shows them too."""
    ends = np.flatnonzero(log.last)
    lengths = np.diff(ends, prepend=-1)
    terminated = log.terminated[ends]
    warnings = []
    longest = lengths.max()
    at_longest = np.count_nonzero(terminated & (lengths == longest))
    # Chance rarely ends more episodes on the very last length than on the few lengths before it.
    just_short = np.count_nonzero((lengths < longest) & (lengths >= 0.9 * longest - 1))
    has_limits = (~terminated[:-1] & (lengths[:-1] >= longest)).any()
    if longest > 1 and at_longest >= 2 and at_longest > just_short and not has_limits:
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
    if not ran_on and (joined := _successors_in_next_episode(log, ends[:-1][~terminated[:-1]])):
        warnings.append(
            f"In {joined:,} truncated episodes the last successor is the next episode's first observation. "
            "That is right if the system ran on, and wrong if it was logged after a reset."
        )
    if log.source in _OWN_LOGS and (period := _interleaving(log)):
        warnings.append(
            f"Rows {period} apart are much more alike than neighbours. If {period} sources share the file, "
            "set data.columns.episode to the columns that tell them apart."
        )
    return warnings


def value_warnings(log: Log) -> list[str]:
    warnings = []
    if log.reward.min() == log.reward.max() and not (log.reward[0] and log.terminated.any()):
        warnings.append(f"Every reward is {log.reward[0]:g}, so no behaviour is better than another.")
    if len(log.episode_starts()) == 1:
        warnings.append("There is only one episode, so none can be held out for evaluation.")
    return warnings


def _interleaving(log: Log) -> int | None:
    """The number of sources that seem to take turns in the first rows."""
    if not isinstance(log.observation, np.ndarray) or log.observation.ndim != 2 or len(log) < 100:
        return None
    if "next_observation" in log.columns:  # stored successors are right in any order
        return None
    sample = log.observation[:2000, :64].astype(np.float64)
    sample /= sample.std(axis=0) + 1e-12
    distances = [np.median(np.abs(sample[gap:] - sample[:-gap]).sum(axis=1)) for gap in range(1, 33)]
    return int(np.argmin(distances)) + 1 if min(distances) < 0.3 * distances[0] else None


def _successors_in_next_episode(log: Log, ends: np.ndarray) -> int:
    same = log.usable()[ends]
    moved = np.zeros_like(same)
    parts = zip(named_arrays(log.observation, ""), named_arrays(log.next_observation, ""), strict=True)
    for (_, current), (_, following) in parts:
        axes = tuple(range(1, current.ndim))
        same &= (following[ends] == current[ends + 1]).all(axis=axes)
        moved |= (following[ends] != current[ends]).any(axis=axes)
    return int(np.count_nonzero(same & moved))
