"""An observation's bytes as pictures: one tensor [batch, channel, height, width] for each size of camera."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from lightsac.core import randomness
from lightsac.core.batch import Batch, Observation
from lightsac.core.images import DEPTH_LEVELS
from lightsac.core.spec import Part, Spec

SIDE_PER_PIXEL = 21  # DrQ shifts images of 84 pixels by up to 4


def pictures(spec: Spec, image: Tensor, dtype: torch.dtype, channels_last: bool = False) -> list[Tensor]:
    """In [0, 1]. The channels are those of each camera, for one frame after another."""
    found = []
    for parts, block in zip(spec.images_by_size.values(), _blocks(spec, image.flatten(0, -4)), strict=True):
        if channels_last:
            block = block.contiguous(memory_format=torch.channels_last)
        found.append(_values(parts, block.to(dtype, copy=True)))
    return found


def shifted(spec: Spec, batch: Batch, pixels: int | None) -> Batch:
    """Random shifts (arXiv:2107.09645). An observation and the next get their own, except within a sequence."""

    def shift(observation: Observation) -> Tensor:
        assert observation.image is not None
        return _shift(spec, observation.image, randomness.uniform((*batch.action.shape[:2], 2), batch.action), pixels)

    now, later = batch.observation, batch.next_observation
    image = shift(now)
    next_image = shift(later) if now.history is None else image
    return batch._replace(
        observation=now._replace(image=image),
        next_observation=later._replace(image=next_image),
        second=batch.second and shifted(spec, batch.second, pixels),
    )


def _shift(spec: Spec, image: Tensor, draws: Tensor, pixels: int | None) -> Tensor:
    """One offset moves all of a row's channels, frames and steps. The edge repeats."""
    by_row = image.reshape(math.prod(image.shape[:2]), -1, *image.shape[-2:])
    rows, moved = torch.arange(len(by_row), device=image.device), []
    for block in _blocks(spec, by_row):
        height, width = block.shape[-2:]
        reach = pixels or max(round(min(height, width) / SIDE_PER_PIXEL), 1)
        down, right = (draws.flatten(0, 1) * (2 * reach + 1)).long().clamp(max=2 * reach).unbind(1)
        crops = F.pad(block, [reach] * 4, mode="replicate").unfold(2, height, 1).unfold(3, width, 1)
        moved.append(crops[rows, :, down, right].reshape(*by_row.shape[:2], -1))
    return (moved[0] if len(moved) == 1 else torch.cat(moved, 2)).reshape(image.shape)


def _blocks(spec: Spec, image: Tensor) -> list[Tensor]:
    """Undoes how `Spec.image_shape` lays out several sizes."""
    by_size = spec.images_by_size
    if len(by_size) == 1:
        return [image]
    lengths = [sum(part.planes for part in parts) * math.prod(size) for size, parts in by_size.items()]
    pieces = image.flatten(2).split(lengths, 2)
    return [x.unflatten(2, (-1, *size)).flatten(1, 2) for x, size in zip(pieces, by_size, strict=True)]


def _values(parts: list[Part], block: Tensor) -> Tensor:
    if all(not part.metre and part.brightest == parts[0].brightest for part in parts):
        return block.div_(parts[0].brightest)
    planes, values = [part.planes for part in parts], []
    for part, x in zip(parts, block.unflatten(1, (-1, sum(planes))).split(planes, 2), strict=True):
        if part.metre:
            high, low = x.chunk(2, 2)
            values.append((256 * high + low) / DEPTH_LEVELS)
        else:
            values.append(x / part.brightest)
    return torch.cat(values, 2).flatten(1, 2)
