"""`data.cameras` and `data.resize`, for a log that is already read."""

import math
from collections.abc import Container
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lightsac.core import lazy, tree
from lightsac.core.errors import UserError, require_memory
from lightsac.core.file_array import FileArray
from lightsac.core.messages import activity
from lightsac.core.spec import MASK_KEY, Part, Spec
from lightsac.datasets import cache, log_file
from lightsac.datasets.feature_names import camera_named, dotted
from lightsac.datasets.log import Log


def resized_frames(frames: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Rows of pictures, with their channels where they were."""
    from lightsac.core import images  # with PyTorch

    if not Part((), "image", frames.shape[1:]).channels_last:
        return images.resized(frames, size)
    return np.ascontiguousarray(np.moveaxis(images.resized(np.moveaxis(frames, -1, -3), size), -3, -1))


def millimetres(metres: np.ndarray) -> np.ndarray:
    return np.rint(1000 * np.nan_to_num(metres, posinf=0)).clip(0, np.iinfo(np.uint16).max).astype(np.uint16)


def with_shapes(space: Space, shapes: dict[tree.KeyPath, tuple[int, ...]]) -> Space:
    """`space`, in which these cameras give frames of other shapes."""
    if not shapes:
        return space
    leaves = dict(tree.leaves(space))
    for path in shapes.keys() & leaves.keys():
        camera = leaves[path]
        leaves[path] = spaces.Box(camera.low.min(), camera.high.max(), shapes[path], camera.dtype)
    return tree.space_of(list(leaves.items()))


def with_cameras(log: Log, wanted: list[str] | None) -> Log:
    if wanted is None:
        return log
    cameras = {dotted(path) or "image": path for path in _cameras(log)}
    chosen = [camera_named(name, cameras, log.id) for name in wanted]
    unused = [path for name, path in cameras.items() if name not in chosen]
    if not unused:
        return log

    def rest(nested: Any) -> list[tuple[tree.KeyPath, Any]]:
        return [(path, leaf) for path, leaf in tree.leaves(nested) if path not in unused]

    if not rest(log.observation):
        raise UserError(f"{log.id} observes nothing but its cameras. Leave out data.cameras.")
    return replace(
        log,
        observation_space=tree.space_of(rest(log.observation_space)),
        observation=tree.from_leaves(rest(log.observation)),
        next_observation=tree.from_leaves(rest(log.next_observation)),
    )


def resized_log(log: Log, size: tuple[int, int] | None) -> Log:
    """Frames that a reader has resized already stay as they are."""
    if size is None:
        return log
    cameras = _cameras(log)
    if not cameras:
        raise UserError(f"data.resize has no effect, since {log.id} is read without images. Leave it out.")
    larger = {path: part for path, part in cameras.items() if part.sides != size}
    if not larger:
        return log
    row_bytes = sum(math.prod(size) * part.planes for part in larger.values())
    if log_file.files_of(log):
        content, disk_bytes = partial(cache.digest_of_log, log), len(log) * row_bytes
        small = cache.cached_log(log.id, size, content, disk_bytes, lambda: _resized(log, larger, size))
    else:
        require_memory(len(log) * row_bytes, f"Resizing the images of {log.id}", "Lower data.resize.")
        small = _resized(log, larger, size)
    shapes = {path: frames.shape[1:] for path, frames in tree.leaves(small.observation) if path in larger}
    return replace(
        log,
        observation_space=with_shapes(log.observation_space, shapes),
        observation=small.observation,
        next_observation=small.next_observation,
        full_sizes={part.path: (part.sides[0], part.sides[1]) for part in larger.values()} | log.full_sizes,
    )


def _resized(log: Log, cameras: Container[tree.KeyPath], size: tuple[int, int]) -> Log:
    """Only its arrays."""
    made: dict[Any, Any] = {}  # observations and their successors share frames

    def resized_part(frames: Any) -> Any:
        key = frames if isinstance(frames, FileArray) else id(frames)
        if key not in made:
            small = lazy.converted(partial(resized_frames, size=size), lazy.as_lazy(frames))
            made[key] = lazy.as_lazy(small).parts[0]
        return made[key]

    def resized(frames: Any) -> Any:
        if not isinstance(frames, lazy.LazyArray) and not lazy.is_on_disk():
            return resized_part(frames)
        frames = lazy.as_lazy(frames)
        return lazy.LazyArray(list(map(resized_part, frames.parts)), frames.index)

    with activity(f"Resizing the images of {log.id}"):
        now, then = (
            tree.from_leaves((path, resized(x) if path in cameras else x) for path, x in tree.leaves(nested))
            for nested in (log.observation, log.next_observation)
        )
    return replace(log, observation=now, next_observation=then)


def _cameras(log: Log) -> dict[tree.KeyPath, Part]:
    """By their places in the log, which beside a mask are not those in the spec."""
    space = log.observation_space
    prefix = ("observation",) if isinstance(space, spaces.Dict) and set(space) == {"observation", MASK_KEY} else ()
    return {(*prefix, *part.path): part for part in Spec.from_spaces(space, log.action_space).images}
