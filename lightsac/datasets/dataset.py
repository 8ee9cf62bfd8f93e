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
from lightsac.core.tree import map_leaves
from lightsac.datasets.log import Log
from lightsac.policy.names import names_fit
from lightsac.policy.support import Survey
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
        digest, encoder, log = hashlib.sha256(), _Encoder(self), self.log

        def add(*tensors: torch.Tensor | None) -> None:
            for tensor in tensors:
                if tensor is not None:
                    self._require_finite(tensor)
                    digest.update(tensor.contiguous().numpy().tobytes())

        survey = Survey(self.spec, int(self.usable.sum()))
        at_once = max(CHUNK_BYTES // encoder.action_bytes, 1)
        # Stored hashes depend on the blocks' size, and on the order of the fields within each block.
        for rows, last in self._blocks(np.ones(self.episodes, bool), encoder.row_bytes):
            observation = encoder.observations(log.observation, rows)
            add(*observation[:3])
            for start in range(0, len(rows), at_once):
                add(encoder.actions(rows[start : start + at_once]))
            add(torch.from_numpy(log.reward[rows]).float(), *encoder.observations(log.next_observation, rows)[:3])
            add(torch.from_numpy(log.terminated[rows]).bool(), torch.from_numpy(last))
            survey.add(observation.vector)
        self.spec = survey.surveyed_spec()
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
        log, encoder = self.log, _Encoder(self)
        for rows, last in self._blocks(episodes, max(encoder.row_bytes, encoder.action_bytes)):
            yield Steps(
                encoder.observations(log.observation, rows),
                encoder.actions(rows),
                torch.from_numpy(log.reward[rows]).float(),
                encoder.observations(log.next_observation, rows),
                torch.from_numpy(log.terminated[rows]).bool(),
                torch.from_numpy(last),
            )

    def _blocks(self, episodes: np.ndarray, row_bytes: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The usable rows of `episodes`, a part at a time, and whether each is its episode's last."""
        rows = np.flatnonzero(episodes[self.episode] & self.usable)
        last = np.append(np.diff(self.episode[rows]) != 0, True)
        size = max(CHUNK_BYTES // row_bytes, 1)
        for start in range(0, len(rows), size):
            yield rows[start : start + size], last[start : start + size]

    def _require_finite(self, tensor: torch.Tensor) -> None:
        """The built-in sources name the row. This catches what a user's own source lets through."""
        if tensor.is_floating_point() and not tensor.isfinite().all():
            raise UserError(f"{self.log.id} holds NaN or infinite values. Remove or mend those rows.")


class _Encoder:
    """From the log's rows to tensors of the dataset's spec."""

    def __init__(self, data: Dataset) -> None:
        self.log, self.as_read, self.codec = data.log, data.codec, Codec(data.spec)
        self.observed = Translation(data.codec.spec, data.spec, "observation")
        self.acted = Translation(data.codec.spec, data.spec, "action")
        self.row_bytes = 8 * data.spec.vector_size + 2 * int(np.prod(data.spec.image_shape)) + 128
        self.action_bytes = 4 * data.spec.action_size  # choices are one-hot

    def observations(self, nested: Any, rows: np.ndarray) -> Observation:
        leaves, mask = self.as_read.split(take(nested, rows))
        return self.codec.encode(self.observed(leaves), mask)

    def actions(self, rows: np.ndarray) -> torch.Tensor:
        nested = take(self.log.action, rows)
        leaves = [leaf_of(nested, part, "action") for part in self.as_read.spec.actions]
        actions = self.codec.encode_actions(nest(self.codec.spec.actions, self.acted(leaves)))
        return actions.where(actions.isinf(), actions.clamp(-1, 1))  # an infinite one is refused, not clipped


def take(nested: Any, rows: np.ndarray) -> Any:
    return map_leaves(lambda x: x[rows], nested)
