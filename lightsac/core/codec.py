"""The only place where a task's own units and layout meet lightsac's flat tensors."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightsac.core import images, tree
from lightsac.core.arrays import Array, cast, join, like, namespace
from lightsac.core.batch import Observation
from lightsac.core.errors import UserError
from lightsac.core.spec import MASK_KEY, Part, Spec, without_mask


class Codec:
    """`pack` and `unpack` take NumPy arrays or tensors with one leading row axis, and can be exported."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        boxes = [part for part in spec.actions if part.kind == "box"]
        low, high = (np.array([x for part in boxes for x in getattr(part, end)], np.float32) for end in ("low", "high"))
        self.middle, self.radius = (high + low) / 2, (high - low) / 2
        # In the action's own type: as a float32, a bound of 0.1 lies outside a float64 space.
        self.bounds = {part.path: np.array([part.low, part.high], _clipped_as(part)) for part in boxes}
        self.mask_order = _mask_order(spec)

    def pack(self, leaves: Sequence[Array], legal: Array | None) -> Observation:
        vectors, planes = [], {}
        for part, leaf in zip(self.spec.observations, leaves, strict=True):
            if part.kind == "image":
                planes[part.path] = _planes(part, leaf)
            else:
                vectors.append(_one_hot(part, leaf) if part.sizes else cast(leaf.reshape(-1, part.width), "float32"))
        if not planes:
            return Observation(join(vectors), None, legal)
        blocks = [join([planes[part.path] for part in parts]) for parts in self.spec.images_by_size.values()]
        if len(blocks) > 1:
            blocks = [block.reshape(-1, 1, 1, math.prod(block.shape[1:])) for block in blocks]
        image = join(blocks, 3)
        return Observation(join(vectors) if vectors else cast(image[:, :0, 0, 0], "float32"), image, legal)

    def unpack(self, action: Array) -> list[Array]:
        """One array for each part of the action, in the task's units and inside its space."""
        xp, box_at, branch_at, leaves = namespace(action), 0, self.spec.continuous, []
        if branch_at:
            continuous = cast(action[:, :branch_at], "float32") * like(self.radius, action) + like(self.middle, action)
        for part in self.spec.actions:
            if part.sizes:
                choices = []
                for size, first in zip(part.sizes, part.low, strict=True):
                    choices.append(action[:, branch_at : branch_at + size].argmax(1) + int(first))
                    branch_at += size
                leaf = cast(xp.stack(choices, 1), part.dtype or "int64")
            else:
                leaf = self._inside(part, continuous[:, box_at : box_at + part.width])
                box_at += part.width
            leaves.append(leaf.reshape(-1, *part.shape))
        return leaves

    def inside_the_space(self, leaves: Sequence[Array]) -> list[Array]:
        """Actions of a policy that was trained with other bounds, or in another type."""
        inside = []
        for part, leaf in zip(self.spec.actions, leaves, strict=True):
            if part.sizes:
                inside.append(cast(leaf, part.dtype or "int64"))
            else:
                inside.append(self._inside(part, leaf.reshape(-1, part.width)).reshape(leaf.shape))
        return inside

    def split(self, observation: Any, mask: Any = None) -> tuple[list[Array], Array | None]:
        """The arrays of an observation, or of a batch of them, in the spec's order, and the flat mask."""
        if isinstance(observation, Mapping) and MASK_KEY in observation:
            mask = observation[MASK_KEY] if mask is None else mask
            observation = without_mask(observation)
        leaves = [leaf_of(observation, part, "observation") for part in self.spec.observations]
        if mask is None or not self.spec.branches:
            return leaves, None
        flat = self._flat_mask(mask, ())
        if flat.shape[-1:] != (sum(self.spec.branches),):
            declared = [size for part in self.spec.as_declared("actions") for size in part.sizes]
            raise UserError(
                f"The action mask has shape {flat.shape}. Give one flag for each of the "
                f"{sum(self.spec.branches)} choices of the branches {declared}."
            )
        return leaves, self.mask_by_branch(flat)

    def mask_by_branch(self, mask: Array) -> Array:
        """From the order in which the action space declares its parts, to that of `spec.branches`."""
        return mask if self.mask_order is None else mask[..., self.mask_order]

    def mask_as_declared(self, mask: Array) -> Array:
        """The reverse."""
        return mask if self.mask_order is None else mask[..., np.argsort(self.mask_order).tolist()]

    def encode(self, leaves: Sequence[np.ndarray], mask: np.ndarray | None) -> Observation:
        legal = None if mask is None else _tensor(mask)
        return self.pack([_tensor(leaf) for leaf in leaves], legal)

    def encode_actions(self, action: Any) -> Tensor:
        """Logged actions. Values beyond the bounds come out beyond [-1, 1]."""
        leaves = [(part, _tensor(leaf_of(action, part, "action"))) for part in self.spec.actions]
        boxes = [leaf.reshape(-1, part.width).float() for part, leaf in leaves if not part.sizes]
        middle, radius = map(torch.from_numpy, (self.middle, np.where(self.radius > 0, self.radius, 1)))
        scaled = [(join(boxes) - middle).div_(radius)] if boxes else []
        return join(scaled + [_one_hot(part, leaf) for part, leaf in leaves if part.sizes])

    def require_a_legal_action(self, mask: Array) -> None:
        for branch, (size, end) in enumerate(zip(self.spec.branches, accumulate(self.spec.branches), strict=True)):
            if not mask[..., end - size : end].any(-1).all():
                raise UserError(f"The action mask leaves branch {branch} no legal action. Allow at least one.")

    def _flat_mask(self, mask: Any, path: tree.KeyPath) -> Array:
        """In the declared order."""
        if isinstance(mask, Mapping):
            paths = [part.path for part in self.spec.as_declared("actions") if part.path[: len(path)] == path]
            declared = dict.fromkeys(inner[len(path)] for inner in paths if len(inner) > len(path))
            keys = [key for key in declared if key in mask] + sorted(key for key in mask if key not in declared)
        elif isinstance(mask, tuple) and any(isinstance(x, tuple | Mapping) or np.ndim(x) for x in mask):
            keys = list(range(len(mask)))
        else:
            return mask != 0 if isinstance(mask, Tensor) else np.array(mask, dtype=bool)
        return join([self._flat_mask(mask[key], (*path, key)) for key in keys if mask[key] is not None], -1)

    def _inside(self, part: Part, amounts: Array) -> Array:
        xp, (low, high) = namespace(amounts), like(self.bounds[part.path], amounts)
        amounts = xp.minimum(xp.maximum(cast(amounts, _clipped_as(part)), low), high)
        return cast(amounts.round() if "int" in (part.dtype or "") else amounts, part.dtype or "float32")


def _clipped_as(part: Part) -> str:
    return "float32" if part.dtype in (None, "float16", "float32") else "float64"


def _tensor(array: Array) -> Tensor:
    return array.cpu() if isinstance(array, Tensor) else torch.from_numpy(np.require(array, requirements=("C", "W")))


def _planes(part: Part, leaf: Array) -> Array:
    """[row, plane, height, width], from either of the part's shapes."""
    if part.channels_last:
        leaf = namespace(leaf).moveaxis(leaf, leaf.ndim - 1, leaf.ndim - 3)
    channels, *size = part.image_shape
    frames = cast(leaf.reshape(-1, channels, *leaf.shape[-2:]), "float32" if part.metre else "uint8")
    frames = images.resized(frames, tuple(size))
    return images.depth_as_bytes(frames, part.metre) if part.metre else frames


def _one_hot(part: Part, leaf: Array) -> Array:
    columns, xp = cast(leaf.reshape(-1, len(part.sizes)), "int64"), namespace(leaf)
    blocks = [
        columns[:, entry, None] == xp.arange(int(first), int(first) + size, device=leaf.device)
        for entry, (first, size) in enumerate(zip(part.low, part.sizes, strict=True))
    ]
    return cast(join(blocks), "float32")


def leaf_of(value: Any, part: Part, whole: str) -> Array:
    try:
        for key in part.path:
            value = value[key]
    except (KeyError, IndexError, TypeError):
        raise UserError(f"The {whole} lacks {part.name(whole)}, which should be {part}.") from None
    return value if isinstance(value, Tensor) else np.asarray(value)


def _mask_order(spec: Spec) -> list[int] | None:
    """For each choice, where its flag lies in a mask that is given by position. None if the two orders agree."""
    flags, start = {}, 0
    for part in spec.as_declared("actions"):
        flags[part.path] = range(start, start + sum(part.sizes))
        start += sum(part.sizes)
    order = [flag for part in spec.actions for flag in flags[part.path]]
    return None if order == sorted(order) else order


def nest(parts: Sequence[Part], leaves: Sequence[Any]) -> Any:
    """Arrays in the task's own dicts and tuples."""
    return tree.from_leaves(zip((part.path for part in parts), leaves, strict=True))
