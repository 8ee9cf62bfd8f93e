"""Resizing frames, and depth as bytes. NumPy, PyTorch and an exported policy give the same bits."""

import numpy as np

from lightsac.core.arrays import Array, cast, join, like, namespace

DEPTH_LEVELS = 65535


def resized(frames: Array, size: tuple[int, ...]) -> Array:
    """[..., height, width]. Bytes are averaged. Depths are picked, since a mean across an edge lies on no surface."""
    if tuple(frames.shape[-2:]) == tuple(size):
        return frames
    if frames.dtype != namespace(frames).uint8:
        rows, columns = (like(_centres(old, new), frames) for old, new in zip(frames.shape[-2:], size, strict=True))
        return frames[..., rows, :][..., columns]
    narrow = _averaged(cast(frames, "float32"), size[1])
    return cast(_averaged(narrow.swapaxes(-1, -2), size[0]).swapaxes(-1, -2), "uint8")


def depth_as_bytes(depth: Array, metre: float) -> Array:
    """[row, channel, ...] -> the high bytes, then the low bytes, of d / (d + 1 m). That needs no upper bound, and is
    finest near the camera. NaN, like 0, says that there is no reading."""
    xp = namespace(depth)
    distance = xp.where(depth > 0, depth, 0)
    level = xp.floor((1 - metre / (distance + metre)) * DEPTH_LEVELS + 0.5)
    high = xp.floor(level / 256)
    return cast(join([high, level - 256 * high]), "uint8")


def _centres(old: int, new: int) -> np.ndarray:
    return (2 * np.arange(new) + 1) * old // (2 * new)


def _averaged(x: Array, new: int) -> Array:
    """Along the last axis. The sums are of whole numbers, so their order does not matter."""
    old = x.shape[-1]
    before, after = np.arange(old)[:, None] * new, np.arange(new) * old  # where each pixel starts, in a common unit
    overlap = (np.minimum(before + new, after + old) - np.maximum(before, after)).clip(0).astype(np.float32)
    sums = (x.reshape(-1, old) @ like(overlap, x)).reshape(*x.shape[:-1], new)
    return namespace(x).floor((sums + (old // 2 + 0.5)) / old)
