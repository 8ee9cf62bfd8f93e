"""A log, saved as a Minari dataset."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from lightsac.core.errors import UserError, notice
from lightsac.core.messages import activity
from lightsac.core.tree import map_leaves
from lightsac.datasets.log import Log
from lightsac.datasets.readers.nested import take_rows
from lightsac.datasets.sources.minari_cache import folder_of, install, locked, scratch_of


def require_new_id(id: str) -> None:
    """Callers check this before the work that makes the log."""
    if (folder_of(id) / "data").exists():
        raise UserError(
            f"The Minari dataset {id} already exists. Choose another name or version, or delete {folder_of(id)}."
        )


def write(log: Log, id: str, description: str) -> Path:
    """Save `log` under `id` and return the dataset's folder."""
    require_new_id(id)
    with locked(id):
        require_new_id(id)
        scratch = scratch_of(id)
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            storage = MinariStorage.new(scratch, log.observation_space, log.action_space, jpeg_encoding=False)
            with activity(f"Saving {id}"):
                storage.update_episodes(_episodes(log))
            if not storage.total_steps:
                raise UserError(f"{log.id} has no step with a known successor, so there is nothing to save.")
            storage.update_metadata(_metadata(log, id, description))
            folder = install(id, scratch)
        except OSError as error:
            raise UserError(f"{id} cannot be written to {folder_of(id)}: {error}") from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    if dropped := len(log) - int(log.usable().sum()):
        notice(f"{dropped:,} last rows have no successor. {id} keeps each only as a final observation.")
    return folder


def _episodes(log: Log) -> Iterator[EpisodeBuffer]:
    usable = log.usable()
    for start, stop in zip(log.episode_starts(), np.flatnonzero(log.last) + 1, strict=True):
        stop -= not usable[stop - 1]
        if stop == start:
            continue
        rows, final = slice(start, stop), slice(stop - 1, stop)
        truncated = np.zeros(stop - start, bool)
        truncated[-1] = not log.terminated[stop - 1]
        observations = map_leaves(
            lambda *parts: np.concatenate(parts),
            take_rows(log.observation, rows),
            take_rows(log.next_observation, final),
        )
        steps: dict[str, Any] = {
            "actions": take_rows(log.action, rows),
            "rewards": log.reward[rows],
            "terminations": log.terminated[rows],
            "truncations": truncated,
        }
        yield EpisodeBuffer(observations=observations, infos={}, **steps)


def _metadata(log: Log, id: str, description: str) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "dataset_id": id,
        "minari_version": minari.__version__,
        "description": description,
    }
    if log.reference:
        metadata["ref_min_score"], metadata["ref_max_score"] = map(float, log.reference)
    if log.env and log.env.lstrip().startswith("{"):
        metadata["env_spec"] = log.env
    elif log.env:
        try:
            metadata["env_spec"] = gym.spec(log.env).to_json()
        except (gym.error.Error, TypeError, ValueError):  # not registered here, or registered as a callable
            metadata["env_id"] = log.env
    return metadata
