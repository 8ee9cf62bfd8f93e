"""A Minari dataset's folder, read into flat arrays."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import minari
import numpy as np
from gymnasium import Space, spaces
from minari.dataset.minari_storage import MinariStorage

from lightsac.core import lazy
from lightsac.core.errors import UserError, require_memory
from lightsac.core.messages import activity
from lightsac.core.spec import MASK_KEY
from lightsac.core.text import printable
from lightsac.core.tree import leaves, map_leaves
from lightsac.datasets import cache
from lightsac.datasets.log import Log
from lightsac.datasets.readers.minari_metadata import environment_of, unmet_requirements
from lightsac.datasets.readers.nested import first_non_finite, named_arrays
from lightsac.datasets.readers.sizes import INDEX_BYTES, bytes_beside_the_cache, bytes_in_memory


def read_minari(
    folder: Path,
    id: str | None = None,
    env_spaces: tuple[Space, Space] | None = None,
    episodes: Sequence[int] | None = None,
) -> Log:
    """Nothing that the metadata names is imported or called. `env_spaces` serve where it has no spaces, and
    `episodes` are the numbers of the stored ones that are wanted."""
    try:
        metadata = MinariStorage.read_raw_metadata(folder)
        id = id or metadata.get("dataset_id") or folder.resolve().parent.name
        if metadata["minari_version"] not in minari.supported_dataset_versions:
            raise UserError(
                f"{id} was written by Minari {metadata['minari_version']}, which the installed Minari "
                f"{minari.__version__} does not read. Run: pip install --upgrade minari"
            )
        log = _read(_storage(folder, id, metadata, env_spaces), id, episodes)
    except UserError:
        raise
    except (OSError, KeyError, ValueError, TypeError, AssertionError, ImportError) as error:
        raise UserError(
            f"The Minari dataset in {folder} cannot be read ({type(error).__name__}: {error}). "
            "Delete that folder, then download or record it again."
        ) from error
    log.env = environment_of(metadata, id, log.notes)
    log.unmet_requirements = unmet_requirements(metadata, id, log.notes)
    log.notes = list(map(printable, log.notes))
    low, high = metadata.get("ref_min_score"), metadata.get("ref_max_score")
    if low is not None and high is not None and low != high:
        log.reference = (float(low), float(high))
    return log


def _storage(folder: Path, id: str, metadata: dict, env_spaces: tuple[Space, Space] | None) -> MinariStorage:
    if "observation_space" in metadata and "action_space" in metadata:
        return MinariStorage.read(folder)
    # Minari would call the entry point in the metadata to learn the spaces.
    if env_spaces is None:
        raise UserError(
            f"{id} does not store its spaces, and lightsac runs no code that a dataset names. Name the environment "
            "that made it with env.id=ID."
        )
    from minari.dataset._storages import get_minari_storage

    storage = get_minari_storage(metadata["data_format"])
    return storage(folder, *env_spaces, jpeg_encoding=bool(metadata.get("jpeg_encoding", True)))


def _read(storage: MinariStorage, id: str, chosen: Sequence[int] | None) -> Log:
    numbers = range(storage.total_episodes) if chosen is None else list(map(int, chosen))
    steps = storage.total_steps
    if chosen is not None:
        steps = sum(int(about["total_steps"]) for about in storage.get_episode_metadata(numbers))
    if not steps:
        raise UserError(f"{id} holds no steps.")
    observation_space = _without_text(storage.observation_space, "observation", [])
    if observation_space is None or _without_text(storage.action_space, "action", []) != storage.action_space:
        raise UserError(f"{id} has text for its observations or actions; lightsac needs numbers.")
    parts = [part for _, part in leaves(_empty(observation_space, 1))]
    observation, pictures = (sum(part.nbytes for part in some) for some in (parts, filter(lazy.are_pictures, parts)))
    action = sum(part.nbytes for _, part in leaves(_empty(storage.action_space, 1)))
    if not cache.is_too_large(steps * bytes_in_memory(observation - pictures, pictures, action)):
        return _read_steps(storage, id, numbers, steps)

    require_memory(steps * bytes_beside_the_cache(action), f"Indexing the {steps:,} rows of {id}", cache.FEWER_ROWS)
    files = sorted(file for file in storage.data_path.rglob("*") if file.is_file())
    return cache.cached_log(
        printable(id),
        [cache.described((storage.observation_space, storage.action_space)), list(numbers)],
        lambda: cache.digest_of_files(printable(id), files),
        (steps + len(numbers)) * (observation + action + INDEX_BYTES),
        lambda: _read_steps(storage, id, numbers, steps),
    )


def _read_steps(storage: MinariStorage, id: str, numbers: Sequence[int], steps: int) -> Log:
    episodes: Iterator[dict] = iter(storage.get_episodes(numbers))
    first = next(episodes)
    notes: list[str] = []
    observation_space: Any = _without_text(storage.observation_space, "observation", notes)
    mask = _mask(first)
    masked = mask is not None and MASK_KEY not in getattr(observation_space, "keys", tuple)()
    if mask is not None and masked and len(mask) != len(first["rewards"]) + 1:
        masked = False
        notes.append(f"{id}: the {MASK_KEY} in its infos is not used, as it lacks one entry per observation.")
    if mask is not None and masked:
        flags = spaces.MultiBinary(mask.shape[1])
        observation_space = spaces.Dict({"observation": observation_space, MASK_KEY: flags})

    log = _without_observations(id, observation_space, storage.action_space, steps)
    log.notes = notes
    no_rows = _empty(observation_space, 0)
    seen = map_leaves(lambda _: lazy.Collector(), no_rows)  # each episode's observations, with its final one
    places = np.empty(steps, np.int64)
    start = inner_ends = stored = 0
    with activity(f"{'Caching' if lazy.is_on_disk() else 'Reading'} {printable(id)}") as work:
        for episode in chain([first], episodes):
            observation = _select(episode["observations"], storage.observation_space)
            if masked:
                observation = {"observation": observation, MASK_KEY: _mask(episode)}
            action = _select(episode["actions"], storage.action_space)
            rows = slice(start, start + len(episode["rewards"]))
            _check(f"{id}, episode {episode['id']}", observation, action, episode)
            if rows.stop == start:
                continue
            map_leaves(_collect, seen, no_rows, observation)
            places[rows] = np.arange(start, rows.stop) + stored
            _fill(log.action, rows, action)
            _fill(log.reward, rows, episode["rewards"])
            _fill(log.terminated, rows, episode["terminations"])
            _fill(log.last, rows, np.logical_or(episode["terminations"], episode["truncations"]))
            inner_ends += int(log.last[rows][:-1].sum())
            log.last[rows.stop - 1] = True
            start, stored, work.done = rows.stop, stored + 1, rows.stop / steps
    if start != len(log):
        raise ValueError(f"its episodes hold {start:,} steps and its metadata says {len(log):,}")
    if inner_ends:
        notes.append(f"{id}: {inner_ends:,} end flags lie inside stored episodes. Each ends an episode.")
    observations = map_leaves(lazy.Collector.array, seen)
    log.observation = map_leaves(lambda array: lazy.take(array, places), observations)
    log.next_observation = map_leaves(lambda array: lazy.take(array, places + 1), observations)
    return log


def _collect(collector: lazy.Collector, like: np.ndarray, values: np.ndarray) -> None:
    collector.add(np.asarray(values, like.dtype).reshape(len(values), *like.shape[1:]))


def _without_observations(id: str, observation_space: Space, action_space: Space, steps: int) -> Log:
    return Log(
        id=id,
        source="minari",
        observation_space=observation_space,
        action_space=action_space,
        observation=None,
        action=_empty(action_space, steps),
        reward=np.empty(steps, np.float32),
        next_observation=None,
        terminated=np.empty(steps, bool),
        last=np.empty(steps, bool),
    )


def _empty(space: Any, rows: int) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _empty(part, rows) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_empty(part, rows) for part in space)
    return np.empty((rows, *space.shape), np.float32 if space.dtype.kind == "f" else space.dtype)


def _fill(target: Any, rows: slice, values: Any) -> None:
    def fill(array: np.ndarray, part: np.ndarray) -> None:
        array[rows] = np.reshape(part, array[rows].shape)

    map_leaves(fill, target, values)


def _check(where: str, observation: Any, action: Any, episode: dict) -> None:
    steps = len(episode["rewards"])
    parts = {"observations": observation, "actions": action, "rewards": episode["rewards"]}
    for role, part in parts.items():
        for name, array in named_arrays(part, role):
            if len(array) != (expected := steps + (role == "observations")):
                raise UserError(f"{where}: {steps} steps need {expected} {name}, and it has {len(array)}.")
            with np.errstate(over="ignore"):
                bad = first_non_finite(array.astype(np.float32)) if array.dtype.kind == "f" else None
            if bad:
                raise UserError(
                    f"{where}, row {bad[0]}, column {name}[{bad[1]}]: {array[bad[0]].flat[bad[1]]} is not "
                    "a finite 32-bit number. Mend or remove that episode."
                )


def _without_text(space: Space, name: str, notes: list[str]) -> Space | None:
    if isinstance(space, spaces.Text):
        notes.append(f"{name} is text, and is left out.")
        return None
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return space
    parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    reduced = [(key, _without_text(part, f"{name}.{key}", notes)) for key, part in parts]
    kept: Any = [(key, part) for key, part in reduced if part is not None]
    if not kept:
        return None
    return spaces.Dict(kept) if isinstance(space, spaces.Dict) else spaces.Tuple(part for _, part in kept)


def _select(value: Any, space: Space) -> Any:
    """The parts of `value` that `_without_text` keeps."""
    if isinstance(space, spaces.Dict):
        parts = {key: _select(value[key], part) for key, part in space.items()}
        return {key: part for key, part in parts.items() if part is not None} or None
    if isinstance(space, spaces.Tuple):
        return tuple(part for part in map(_select, value, space) if part is not None) or None
    return None if isinstance(space, spaces.Text) else np.asarray(value)


def _mask(episode: dict) -> np.ndarray | None:
    infos = episode.get("infos") or {}
    if isinstance(infos, list):
        infos = {MASK_KEY: [info[MASK_KEY] for info in infos]} if MASK_KEY in infos[0] else {}
    mask = infos.get(MASK_KEY)
    if isinstance(mask, dict):  # a tuple with one mask per branch, stored as _index_0, _index_1, ...
        mask = np.concatenate([mask[key] for key in sorted(mask, key=lambda k: (len(k), k))], axis=1)
    return None if mask is None else np.reshape(mask, (len(mask), -1))
