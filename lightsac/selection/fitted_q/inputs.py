"""A log and the policies' actions in it, made ready for fitted Q evaluation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from lightsac.core.errors import notice
from lightsac.datasets.dataset import Dataset, take
from lightsac.nets.pictures import pictures
from lightsac.policy.trained import TrainedPolicy
from lightsac.selection.candidates import TRIAL_ROWS, TRIAL_STEPS, Candidate
from lightsac.selection.fitted_q.transitions import PolicyActions, Transitions
from lightsac.selection.results import ENOUGH_EPISODES

MAX_ROWS = 100_000
STRETCH = 1_000  # a longer log is thinned in stretches of this many rows
KEPT_STARTS = 1_000  # and keeps the first rows of about this many episodes besides
IMAGE_SIDE = 8
CHUNK = 2_048


class LogSample:
    """The rows of a log that are used, and its start states: "first" in each episode, or "all" rows."""

    def __init__(self, data: Dataset, starts: str | None = None) -> None:
        self.log, self.codec = log, codec = data.log, data.codec
        usable, rng = np.flatnonzero(data.usable), np.random.default_rng(0)
        firsts = usable[np.diff(data.episode[usable], prepend=-1) != 0]
        self.starts = starts or ("first" if len(firsts) >= ENOUGH_EPISODES else "all")
        if self.starts == "first" and len(firsts) < ENOUGH_EPISODES:
            notice(f"Returns are counted from only {len(firsts)} start states. --starts all uses every logged state.")
        self.rows = rows = _thinned(usable, firsts, rng)

        now, later = self._vectors(log.observation, rows), self._vectors(log.next_observation, rows)
        mean, spread = now.mean(0), now.std(0, correction=0)
        spread = spread.where(spread > 1e-6 * mean.abs(), torch.inf)  # a constant says nothing
        terminated = torch.from_numpy(log.terminated[rows])
        follows = (now[1:] == later[:-1]).all(1) & ~terminated[:-1]  # also where a continuing log is cut into days
        self.transitions = Transitions(
            observation=(now - mean) / spread,
            action=codec.encode_actions(take(log.action, rows)).clamp(-1, 1),
            reward=torch.from_numpy(log.reward[rows]).float(),
            next_observation=(later.where(~terminated[:, None], now) - mean) / spread,
            terminated=terminated,
            first=torch.cat([torch.tensor([True]), ~follows]),
            start=torch.from_numpy(np.flatnonzero(np.isin(rows, firsts) | (self.starts == "all"))),
            branches=data.spec.branches,
            has_images=bool(data.spec.images),
        )

    def remembers(self, candidate: Candidate) -> bool:
        """Whether its actions depend on its own past, or on the last action that was applied."""
        policy = getattr(candidate, "policy", candidate)
        if isinstance(policy, TrainedPolicy):
            return bool(policy.actor.state_size)
        trial = np.random.default_rng(0).choice(self.rows, (TRIAL_STEPS, TRIAL_ROWS))
        candidate.reset()
        at_once = self._ask(candidate, self.log.observation, trial[-1], trial[-1])
        candidate.reset()
        later = [self._ask(candidate, self.log.observation, rows, trial[0]) for rows in trial][-1]
        return not torch.equal(at_once, later)

    def actions_of(self, candidate: Candidate) -> PolicyActions:
        def ask(observations: Any, rows: np.ndarray) -> Tensor:
            answers = []
            for at in range(0, len(rows), CHUNK):
                candidate.reset()
                answers.append(self._ask(candidate, observations, rows[at : at + CHUNK], rows[at : at + CHUNK]))
            return torch.cat(answers)

        now = ask(self.log.observation, self.rows)
        # Nothing follows a true ending, and its mask may be empty.
        later, going_on = now.clone(), ~self.log.terminated[self.rows]
        if going_on.any():
            later[going_on] = ask(self.log.next_observation, self.rows[going_on])
        return PolicyActions(now, later)

    def _ask(self, candidate: Candidate, observations: Any, rows: np.ndarray, applied: np.ndarray) -> Tensor:
        raw = take(observations, rows)
        answer = candidate.act(raw, self.codec.split(raw)[1], applied=take(self.log.action, applied))
        return self.codec.encode_actions(answer)

    def _vectors(self, observations: Any, rows: np.ndarray) -> Tensor:
        pieces = []
        for raw in _chunks(observations, rows):
            encoded = self.codec.encode(*self.codec.split(raw))
            by_size = [] if encoded.image is None else pictures(self.codec.spec, encoded.image, torch.float32)
            images = [255 * adaptive_avg_pool2d(x, IMAGE_SIDE) for x in by_size]
            pieces.append(torch.cat([encoded.vector, *(image.flatten(1) for image in images)], 1))
        return torch.cat(pieces)


def _thinned(rows: np.ndarray, firsts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if len(rows) <= MAX_ROWS:
        return rows
    notice(
        f"The estimates use about {MAX_ROWS:,} of the log's {len(rows):,} steps, in random stretches of {STRETCH:,}."
    )
    stretches = np.sort(rng.choice(len(rows) // STRETCH, MAX_ROWS // STRETCH, replace=False))
    kept = rows[(stretches[:, None] * STRETCH + np.arange(STRETCH)).ravel()]
    return np.union1d(kept, firsts[:: 1 + len(firsts) // KEPT_STARTS])


def _chunks(observations: Any, rows: np.ndarray) -> Iterator[Any]:
    return (take(observations, rows[at : at + CHUNK]) for at in range(0, len(rows), CHUNK))
