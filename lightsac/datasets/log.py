"""Logged experience in the task's own units: what every data source returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import Space

from lightsac.core.errors import UserError

PER_ROW = ("observation", "action", "reward", "next_observation", "terminated", "last")  # what every log has


@dataclass
class Log:
    """One row per step. An episode's rows are adjacent and in order.

    Observations and actions are arrays with a leading row axis, or dicts or tuples of them, as in the space.
    """

    id: str  # how outputs name the data: a Minari id, "d4rl/hopper-medium-v2", or a file's name
    source: str  # "minari", "d4rl", "local", "file" or "memory"
    observation_space: Space
    action_space: Space
    observation: Any
    action: Any
    reward: np.ndarray
    next_observation: Any
    terminated: np.ndarray  # bool: a true ending, which removes the bootstrap
    last: np.ndarray  # bool: the last row of an episode, however it ended
    has_next: np.ndarray | None = None  # bool: False on a last row whose successor was not logged
    env: str | None = None  # a Gymnasium id, or an EnvSpec as JSON, to evaluate in
    reference: tuple[float, float] | None = None  # the returns that score 0 and 100
    notes: list[str] = field(default_factory=list)  # what the user should know about how it was read
    columns: dict[str, list[str]] = field(default_factory=dict)  # the file's columns behind each role
    warnings: list[str] = field(default_factory=list)  # those of the notes that doubt the data itself
    unmet_requirements: list[str] = field(default_factory=list)  # what the data was made with, and is not installed
    guessed_bounds: bool = False  # the action bounds are only the data's range
    period: float | None = None  # the usual seconds between rows, when the log has times
    names: dict | None = None  # for observations from named columns: each value's name, unit and place, as JSON data
    kind: str | None = None  # whether it was read as a running record or as episodes, and why
    full_sizes: dict[tuple, tuple[int, int]] = field(default_factory=dict)  # of resized images, by their keys
    has_reward: bool = True  # False for demonstrations without any, whose `reward` is all zeros
    value_names: dict[str, list[str]] = field(default_factory=dict)  # of a vector column's entries, such as joints
    origin: np.ndarray | None = None  # of joined logs: for each row, the number of its log, which never falls
    weights: list[float] | None = None  # of joined logs: each one's share of a batch. None: every row is as likely

    def __len__(self) -> int:
        return len(self.reward)

    def episode_starts(self) -> np.ndarray:
        return np.concatenate([[0], np.flatnonzero(self.last[:-1]) + 1])

    def episode_lengths(self) -> np.ndarray:
        return np.diff(self.episode_starts(), append=len(self))

    def returns(self) -> np.ndarray:
        return np.add.reduceat(self.reward, self.episode_starts(), dtype=np.float64)

    def usable(self) -> np.ndarray:
        """The rows to learn from: those with a successor, and true endings, which need none."""
        return np.ones(len(self), bool) if self.has_next is None else self.has_next | self.terminated

    def require_reward(self, by: str) -> None:
        if not self.has_reward:
            lacking = self.id if self.origin is None else f"one of {self.id}"
            raise UserError(
                f"{by} needs rewards, and {lacking} has none. Name a column with data.columns.reward, or compute one "
                "with data.derive.reward. If each episode ends in success, set "
                "\"data.derive.reward='lead(frame_index) IS NULL'\" data.unflagged_ends=terminated. "
                "Cloning a whole log with algo=bc needs none."
            )
