"""A log made ready for training: checked, identified by its content, and converted to tensors."""

import copy
import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lightsac.core.batch import Observation, Steps
from lightsac.core.codec import Codec, leaf_of, nest
from lightsac.core.errors import UserError, notice
from lightsac.core.learner import Learner
from lightsac.core.messages import activity
from lightsac.core.spec import Spec
from lightsac.datasets.log import Log
from lightsac.policy.names import names_fit, shortest
from lightsac.policy.translation import Translation, continued
from lightsac.replay.sampler import Sampler
from lightsac.replay.storage import Replay
from lightsac.settings.replay import ReplaySettings

CHUNK_BYTES = 1 << 24  # converted at a time, so that no second whole copy ever exists


class Dataset:
    def __init__(self, log: Log, trained: Spec | None = None) -> None:
        self.log, self.spec = log, Spec.from_spaces(log.observation_space, log.action_space).with_images_of(trained)
        if log.names and names_fit(log.names, self.spec):
            self.spec = replace(self.spec, names=log.names)
        self.codec = Codec(self.spec)  # of the log as it was read, which `spec` need not stay
        self.usable = log.usable()
        if not self.usable.any():
            raise UserError(f"{log.id} has no step with a known successor. Log at least two steps of an episode.")
        self.episode = np.cumsum(log.last) - log.last
        self.episodes = int(self.episode[-1]) + 1
        self.return_mean = float(log.returns().mean())
        with activity(f"Checking {log.id}"):
            self.hash = self._survey()
        for note in log.notes:
            notice(note)
        if dropped := len(log) - int(self.usable.sum()):
            notice(f"{dropped:,} last rows of cut-off episodes have no next observation, and serve only as successors.")

    def read_as(self, trained: Spec) -> "Dataset":
        """For a policy that goes on from another log: in its order of columns and categories, with the same hash."""
        other = copy.copy(self)
        other.spec = continued(trained, self.codec.spec, self.log.guessed_bounds)
        other._survey()
        return other

    def _survey(self) -> str:
        """Checks every value, notes the range of the observations, and returns the content's hash."""
        digest, ends = hashlib.sha256(), []
        for steps in self.chunks(np.ones(self.episodes, bool)):
            for tensor in (*steps.observation[:3], *steps[1:3], *steps.next_observation[:3], *steps[4:6]):
                if tensor is not None:
                    self._require_finite(tensor)
                    digest.update(tensor.contiguous().numpy().tobytes())
            ends += [steps.observation.vector.amin(0).numpy(), steps.observation.vector.amax(0).numpy()]
        logged_range = [list(map(shortest, extreme(ends, axis=0))) for extreme in (np.min, np.max)]
        self.spec = replace(self.spec, logged_range=logged_range)
        return digest.hexdigest()[:16]

    def identity(self) -> dict[str, Any]:
        return {
            "id": self.log.id,
            "source": self.log.source,
            "hash": self.hash,
            "return_mean": self.return_mean,
            "unmet_requirements": self.log.unmet_requirements,
        }

    def held_out(self, share: float) -> np.ndarray:
        """A flag per episode. The same for every seed, so that policies can be compared on it."""
        candidates = np.unique(self.episode[self.usable])
        count = min(max(round(share * len(candidates)), 1), len(candidates) - 1) if share else 0
        flags = np.zeros(self.episodes, bool)
        flags[np.random.RandomState(0).permutation(candidates)[:count]] = True
        return flags

    def whole_returns(self) -> np.ndarray:
        """Without a last episode that stops early only because the log does."""
        returns, lengths = self.log.returns(), np.bincount(self.episode)
        return returns[:-1] if not self.log.terminated[-1] and lengths[-1] < lengths.max() else returns

    def discounted_returns(self, gamma: float) -> np.ndarray:
        starts = self.log.episode_starts()
        time = np.arange(len(self.log)) - starts[self.episode]
        return np.add.reduceat(self.log.reward * gamma**time, starts)

    def replay(self, episodes: np.ndarray, device: torch.device) -> Replay:
        size = int((episodes[self.episode] & self.usable).sum())
        replay = Replay(self.spec, size, device, fix="Use a part of the data, or a machine with more memory.")
        with activity(f"Loading {self.log.id}") as work:
            for steps in self.chunks(episodes):
                replay.extend(steps)
                work.done = len(replay) / size
        return replay

    def sampler(
        self,
        learner: Learner,
        seeds: list[int],
        device: torch.device,
        settings: ReplaySettings,
        episodes: np.ndarray | None = None,
    ) -> Sampler:
        episodes = np.ones(self.episodes, bool) if episodes is None else episodes
        sampler = Sampler(self.replay(episodes, device), learner, seeds, settings, stream=1)
        if "return_to_go" in learner.sampling.extras:
            rows = torch.arange(len(sampler.replay), device=device)
            sampler.returns_to_go = sampler.returns_along(rows, sampler.replay.following[rows] < 0)
        return sampler

    def chunks(self, episodes: np.ndarray) -> Iterator[Steps]:
        log, as_read, codec = self.log, self.codec, Codec(self.spec)
        observed, acted = (Translation(as_read.spec, self.spec, role) for role in ("observation", "action"))

        def observations(nested: Any) -> Observation:
            leaves, mask = as_read.split(nested)
            return codec.encode(observed(leaves), mask)

        def actions(nested: Any) -> torch.Tensor:
            leaves = [leaf_of(nested, part, "action") for part in as_read.spec.actions]
            return codec.encode_actions(nest(self.spec.actions, acted(leaves))).clamp_(-1, 1)

        rows = np.flatnonzero(episodes[self.episode] & self.usable)
        last = np.append(np.diff(self.episode[rows]) != 0, True)
        row_bytes = 8 * self.spec.vector_size + 2 * int(np.prod(self.spec.image_shape)) + 128
        size = max(CHUNK_BYTES // row_bytes, 1)
        for start in range(0, len(rows), size):
            chosen = rows[start : start + size]
            yield Steps(
                observations(take(log.observation, chosen)),
                actions(take(log.action, chosen)),
                torch.from_numpy(log.reward[chosen]).float(),
                observations(take(log.next_observation, chosen)),
                torch.from_numpy(log.terminated[chosen]).bool(),
                torch.from_numpy(last[start : start + size]),
            )

    def _require_finite(self, tensor: torch.Tensor) -> None:
        """The built-in sources name the row. This catches what a user's own source lets through."""
        if tensor.is_floating_point() and not tensor.isfinite().all():
            raise UserError(f"{self.log.id} holds NaN or infinite values. Remove or mend those rows.")


def take(nested: Any, rows: np.ndarray) -> Any:
    if isinstance(nested, dict):
        return {key: take(value, rows) for key, value in nested.items()}
    return tuple(take(value, rows) for value in nested) if isinstance(nested, tuple) else nested[rows]
