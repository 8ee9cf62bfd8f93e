"""A log made ready for training: checked, identified by its content, and converted to tensors."""

import copy
import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lightsac.core.batch import Observation, Steps
from lightsac.core.codec import Codec
from lightsac.core.errors import UserError, notice
from lightsac.core.learner import Learner
from lightsac.core.messages import activity
from lightsac.core.spec import Spec
from lightsac.core.tree import map_leaves
from lightsac.datasets import cache, log_file
from lightsac.datasets.encoder import Encoder
from lightsac.datasets.log import Log
from lightsac.datasets.log_storage import LogStorage
from lightsac.policy.names import names_fit
from lightsac.policy.support import Survey
from lightsac.policy.translation import continued
from lightsac.replay.sampler import Sampler
from lightsac.replay.storage import Replay, Storage, free_bytes, row_bytes
from lightsac.settings.replay import ReplaySettings

CHUNK_BYTES = 1 << 24  # converted at a time, so that no second whole copy ever exists
MOST_COPIED_BYTES = 1 << 27


class Dataset:
    def __init__(self, log: Log, trained: Spec | None = None) -> None:
        spec = Spec.from_spaces(log.observation_space, log.action_space).resized_from(log.full_sizes)
        self.log, self.spec = log, spec.with_images_of(trained)
        if log.names and names_fit(log.names, self.spec):
            self.spec = replace(self.spec, names=log.names)
        self.codec = Codec(self.spec)  # of the log as it was read, which `spec` need not stay
        self.usable = log.usable()
        if not self.usable.any():
            raise UserError(f"{log.id} has no step with a known successor. Log at least two steps of an episode.")
        self.episode = np.cumsum(log.last) - log.last
        self.episodes = int(self.episode[-1]) + 1
        self.return_mean = float(log.returns().mean())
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
        if log_file.files_of(self.log):
            key = [cache.digest_of_log(self.log), self.codec.spec.to_dict(), self.spec.to_dict()]
            found = cache.remembered(self.log.id, key, self._one_pass)
        else:
            found = self._one_pass()
        self.spec = replace(self.spec, logged_range=found["range"], logged_clusters=found["clusters"])
        return found["hash"]

    def _one_pass(self) -> dict[str, Any]:
        digest, encoder, log = hashlib.sha256(), self._encoder(), self.log

        def add(*tensors: torch.Tensor | None) -> None:
            for tensor in tensors:
                if tensor is not None:
                    self._require_finite(tensor)
                    digest.update(tensor.contiguous().numpy().ravel().data)

        survey = Survey(self.spec, int(self.usable.sum()))
        at_once = max(CHUNK_BYTES // encoder.action_bytes, 1)
        # Stored hashes depend on the blocks' size, and on the order of the fields within each block.
        with activity(f"Checking {log.id}") as work:
            for rows, last in self._blocks(np.ones(self.episodes, bool), encoder.row_bytes):
                observation = encoder.observations(log.observation, rows)
                add(*observation[:3])
                for start in range(0, len(rows), at_once):
                    add(encoder.actions(rows[start : start + at_once]))
                add(torch.from_numpy(log.reward[rows]).float(), *encoder.observations(log.next_observation, rows)[:3])
                add(torch.from_numpy(log.terminated[rows]).bool(), torch.from_numpy(last))
                survey.add(observation.vector)
                work.done = rows[-1] / len(log)
            spec = survey.surveyed_spec()
        return {"hash": digest.hexdigest()[:16], "range": spec.logged_range, "clusters": spec.logged_clusters}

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

    def largest_reward(self) -> float:
        """In magnitude."""
        return float(np.abs(self.log.reward).max(where=self.usable, initial=0))

    def whole_returns(self) -> np.ndarray:
        """Without a last episode that stops early only because the log does."""
        returns, lengths = self.log.returns(), np.bincount(self.episode)
        return returns[:-1] if not self.log.terminated[-1] and lengths[-1] < lengths.max() else returns

    def discounted_returns(self, gamma: float) -> np.ndarray:
        starts = self.log.episode_starts()
        time = np.arange(len(self.log)) - starts[self.episode]
        return np.add.reduceat(self.log.reward * gamma**time, starts)

    def replay(self, episodes: np.ndarray, device: torch.device) -> Storage:
        """A table on the device, if that leaves room to train. Otherwise the observations stay where the log has
        them, and so do many frames on a CPU, which gains nothing from a second copy."""
        rows = self._rows(episodes)
        size = len(rows) * row_bytes(self.spec)
        holds_many_frames = bool(self.spec.images) and device.type == "cpu" and size > MOST_COPIED_BYTES
        if size <= free_bytes(device) // 2 and not holds_many_frames:
            return self._table(self.spec, self.chunks(episodes), len(rows), device)
        rest = replace(self.spec, observations=(), masked=False)
        table = self._table(rest, self.chunks(episodes, observed=False), len(rows), device)
        return LogStorage(self._encoder(), rows, table)

    def sampler(
        self,
        learner: Learner,
        seeds: list[int],
        device: torch.device,
        settings: ReplaySettings,
        episodes: np.ndarray | None = None,
    ) -> Sampler:
        episodes = np.ones(self.episodes, bool) if episodes is None else episodes
        logs = self._weighted_logs(episodes, settings)
        sampler = Sampler(self.replay(episodes, device), learner, seeds, settings, stream=1, logs=logs)
        if "return_to_go" in learner.sampling.extras:
            rows = torch.arange(len(sampler.replay), device=device)
            sampler.returns_to_go = sampler.returns_along(rows, sampler.replay.following[rows] < 0)
        return sampler

    def chunks(self, episodes: np.ndarray, observed: bool = True) -> Iterator[Steps]:
        log, encoder = self.log, self._encoder()
        for rows, last in self._blocks(episodes, max(encoder.row_bytes if observed else 128, encoder.action_bytes)):
            now = then = Observation(torch.empty(len(rows), 0))
            if observed:
                now, then = (encoder.observations(nested, rows) for nested in (log.observation, log.next_observation))
            reward, terminated = torch.from_numpy(log.reward[rows]).float(), torch.from_numpy(log.terminated[rows])
            yield Steps(now, encoder.actions(rows), reward, then, terminated.bool(), torch.from_numpy(last))

    def vectors(self) -> Iterator[torch.Tensor]:
        """Of all observations, a part at a time. No frame is read."""
        encoder = self._encoder()
        for rows, _ in self._blocks(np.ones(self.episodes, bool), encoder.row_bytes):
            yield encoder.without_images(self.log.observation, rows).vector

    def _encoder(self) -> Encoder:
        return Encoder(self.log, self.codec, self.spec)

    def _table(self, spec: Spec, chunks: Iterator[Steps], size: int, device: torch.device) -> Replay:
        replay = Replay(spec, size, device, fix=cache.FEWER_ROWS)
        with activity(f"Loading {self.log.id}") as work:
            for steps in chunks:
                replay.extend(steps)
                work.done = len(replay) / size
        return replay

    def _weighted_logs(self, episodes: np.ndarray, settings: ReplaySettings) -> list[tuple[int, float]]:
        """The rows that each of several logs has among `episodes`, and its weight."""
        weights, origin = self.log.weights, self.log.origin
        if weights is None or origin is None:
            return []
        if settings.prioritized:
            raise UserError("data.weights and replay.prioritized both say how often a row is drawn. Leave one out.")
        sizes = np.bincount(origin[self._rows(episodes)], minlength=len(weights))
        logs = list(zip(sizes.tolist(), weights, strict=True))
        emptied = [place for place, (size, weight) in enumerate(logs, 1) if weight and not size]
        if emptied:
            raise UserError(
                f"Log {emptied[0]} of {self.log.id} has a weight, but none of its episodes is left to train on. Hold "
                "out fewer episodes, keep more of the best, or give it the weight 0."
            )
        return logs

    def _rows(self, episodes: np.ndarray) -> np.ndarray:
        return np.flatnonzero(episodes[self.episode] & self.usable)

    def _blocks(self, episodes: np.ndarray, bytes_each: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The usable rows of `episodes`, a part at a time, and whether each is its episode's last."""
        rows = self._rows(episodes)
        last = np.append(np.diff(self.episode[rows]) != 0, True)
        size = max(CHUNK_BYTES // bytes_each, 1)
        for start in range(0, len(rows), size):
            yield rows[start : start + size], last[start : start + size]

    def _require_finite(self, tensor: torch.Tensor) -> None:
        """The built-in sources name the row. This catches what a user's own source lets through."""
        if tensor.is_floating_point() and not tensor.isfinite().all():
            raise UserError(f"{self.log.id} holds NaN or infinite values. Remove or mend those rows.")


def take(nested: Any, rows: np.ndarray) -> Any:
    return map_leaves(lambda x: x[rows], nested)
