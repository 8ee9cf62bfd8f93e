"""A task's observations and actions as plain data, so that a policy loads without its environment."""

import math
import unicodedata
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from lightsac.core import tree
from lightsac.core.errors import UserError
from lightsac.core.tree import KeyPath

MASK_KEY = "action_mask"
LARGEST = float(np.finfo(np.float32).max)
SMALLEST_IMAGE = 20  # pixels a side, unless the values go up to 255


@dataclass(frozen=True)
class Part:
    """One array within an observation or an action."""

    path: KeyPath
    kind: str  # "box", "discrete" or "image"
    shape: tuple[int, ...]
    sizes: tuple[int, ...] = ()  # discrete: the number of choices of each entry
    low: tuple[float, ...] = ()  # discrete: each entry's first value; box action: its bounds
    high: tuple[float, ...] = ()
    dtype: str | None = None  # of an action; None: float32, or int64 for choices
    brightest: int = 255  # the highest value that an image can hold
    metre: float = 0.0  # of a depth image: one metre in its units
    resized: tuple[int, ...] = ()  # the height and width that networks see, if they are not the camera's

    @property
    def width(self) -> int:
        """Columns that it takes in a network's input, where choices are one-hot."""
        return sum(self.sizes) if self.kind == "discrete" else math.prod(self.shape)

    @property
    def channels_last(self) -> bool:
        return len(self.shape) >= 3 and self.shape[-1] < self.shape[-3]

    @property
    def sides(self) -> tuple[int, ...]:
        return self.shape[-3:-1] if self.channels_last else self.shape[-2:]

    @property
    def image_shape(self) -> tuple[int, ...]:
        """As networks see it. Stacked frames become channels."""
        return math.prod(self.shape) // math.prod(self.sides), *(self.resized or self.sides)

    @property
    def planes(self) -> int:
        """The bytes of each pixel."""
        return self.image_shape[0] * (2 if self.metre else 1)

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """Those in which it can be given."""
        return (self.shape, self.as_seen.shape) if self.resized else (self.shape,)

    @property
    def as_seen(self) -> "Part":
        return replace(self.with_sides(self.resized), resized=()) if self.resized else self

    def with_sides(self, sides: tuple[int, ...]) -> "Part":
        shape = (*self.shape[:-3], *sides, self.shape[-1]) if self.channels_last else (*self.shape[:-2], *sides)
        return replace(self, shape=shape)

    def name(self, whole: str) -> str:
        keys = list(map(str, self.path))
        says_it = bool(keys) and keys[0].startswith(f"{whole}.")  # as LeRobot's keys do
        return ".".join(keys if says_it else [whole, *keys])

    def __str__(self) -> str:
        bounds = f" from {list(self.low)} to {list(self.high)}" if self.high else ""
        what = f"choices {list(self.sizes)}" if self.sizes else f"{self.kind} of shape {self.shape}{bounds}"
        if self.resized:
            what += f" with data.resize={list(self.resized)}"
        return f"{'.'.join(map(str, self.path))}: {what}" if self.path else what


@dataclass(frozen=True)
class Spec:
    """The shapes of a task's observations and actions, from which an algorithm builds its networks."""

    observations: tuple[Part, ...]
    actions: tuple[Part, ...]
    masked: bool = False
    normalize: bool = False  # the policy standardises observations, in place of the task's NormalizeObservation
    # Of a log: `Log.names`, and the lowest and the highest value of each entry of the observation's vector.
    names: dict[str, Any] | None = field(default=None, compare=False, repr=False)
    logged_range: list[list[float]] | None = field(default=None, compare=False, repr=False)
    logged_clusters: dict[str, Any] | None = field(default=None, compare=False, repr=False)  # see policy/support.py
    # Parts are sorted by name. For "observations" and "actions", these are their indices as the space declares them.
    declared_order: dict[str, list[int]] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def from_spaces(cls, observation: spaces.Space, action: spaces.Space, masked: bool = False) -> "Spec":
        if isinstance(observation, spaces.Dict) and MASK_KEY in observation.spaces:
            masked = True
        declared = {"observations": _declared_inputs(observation), "actions": list(tree.leaves(action))}
        spec = cls(
            tuple(_observation_part(path, space) for path, space in _by_name(declared["observations"])),
            tuple(_action_part(path, space) for path, space in _by_name(declared["actions"])),
        )
        if not spec.observations or not spec.actions:
            raise UserError("The observation or the action holds no numbers. Convert it with a wrapper.")
        order = {}
        for side, leaves in declared.items():
            paths = [part.path for part in getattr(spec, side)]
            order[side] = [paths.index(path) for path, _ in leaves]
        return replace(spec, masked=masked and bool(spec.branches), declared_order=order)

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> "Spec":
        def part(fields: dict[str, Any]) -> Part:
            values: Any = {key: tuple(x) if isinstance(x, list) else x for key, x in fields.items()}
            return Part(**values)

        parts: dict[str, Any] = {side: tuple(map(part, plain[side])) for side in ("observations", "actions")}
        return cls(**plain | parts)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @cached_property
    def images(self) -> tuple[Part, ...]:
        return tuple(part for part in self.observations if part.kind == "image")

    @cached_property
    def images_by_size(self) -> dict[tuple[int, ...], list[Part]]:
        found: dict[tuple[int, ...], list[Part]] = {}
        for part in self.images:
            found.setdefault(part.image_shape[1:], []).append(part)
        return found

    @cached_property
    def image_shape(self) -> tuple[int, ...]:
        """The bytes of all images together: planes, height and width. With several sizes, those of each size follow
        each other in one row. It is empty when there is no image."""
        blocks = [(sum(part.planes for part in parts), *size) for size, parts in self.images_by_size.items()]
        if len(blocks) > 1:
            return 1, 1, sum(map(math.prod, blocks))
        return blocks[0] if blocks else ()

    @cached_property
    def vector_size(self) -> int:
        return sum(part.width for part in self.observations if part.kind != "image")

    @cached_property
    def continuous(self) -> int:
        return sum(part.width for part in self.actions if part.kind == "box")

    @cached_property
    def branches(self) -> tuple[int, ...]:
        return tuple(size for part in self.actions for size in part.sizes)

    @cached_property
    def action_size(self) -> int:
        """Inside lightsac an action is its continuous part in [-1, 1], then one one-hot block per branch."""
        return self.continuous + sum(self.branches)

    def as_declared(self, side: str) -> tuple[Part, ...]:
        """The "observations" or the "actions", in the order that holds for anything that is given by position."""
        parts = getattr(self, side)
        return tuple(parts[index] for index in self.declared_order[side]) if self.declared_order else parts

    def read_as(self, trained: "Spec") -> "Spec":
        """This task, with its observations read the way in which a policy was trained on them."""
        task = self.with_images_of(trained)
        cameras = {part.path: part for part in task.images}  # at the size in which this task gives them
        observations = tuple(cameras.get(part.path, part) for part in trained.observations)
        return replace(task, observations=observations, normalize=trained.normalize)

    def with_images_of(self, trained: "Spec | None") -> "Spec":
        """A run keeps to what it took for an image, and to reading positions in sorted order if it began so."""
        if trained is None:
            return self
        before = {part.path: part for part in trained.observations}
        observations = tuple(_as_before(now, before.get(now.path, now)) for now in self.observations)
        return replace(self, observations=observations, declared_order=trained.declared_order and self.declared_order)

    def resized_from(self, full_sizes: Mapping[KeyPath, tuple[int, ...]]) -> "Spec":
        """Of a log that holds smaller frames than its cameras give, whose heights and widths these are."""
        observations = []
        for part in self.observations:
            full = tuple(full_sizes.get(part.path, part.sides))
            if full != part.sides and part.kind != "image":
                raise UserError(f"{part.name('observation')} is too small for an image. Raise data.resize.")
            observations.append(part if full == part.sides else replace(part.with_sides(full), resized=part.sides))
        return replace(self, observations=tuple(observations))

    def with_record_of(self, log: "Spec") -> "Spec":
        """This task, with all that is known about a log of it."""
        return replace(self, names=log.names, logged_range=log.logged_range, logged_clusters=log.logged_clusters)

    def describe_observations(self) -> str:
        parts = [_describe_image(part) for part in self.images]
        if self.vector_size:
            parts.append(f"a vector of {self.vector_size}")
        return "; ".join(parts)

    def require_same(self, other: "Spec", mine: str, theirs: str, fix: str, bounds: bool = True) -> None:
        """`bounds=False` where actions travel in the task's own units."""
        for name in ("observations", "actions"):
            ours, others = getattr(self, name), getattr(other, name)
            if len(ours) != len(others) or not all(_alike(a, b, bounds) for a, b in zip(ours, others, strict=True)):
                raise UserError(
                    f"{mine} does not fit {theirs}: its {name} are [{'; '.join(map(str, ours))}], "
                    f"against [{'; '.join(map(str, others))}]. {fix}"
                )
        if not self.names or not other.names:
            return
        my_columns, their_columns = _columns(self.names), _columns(other.names)
        if unmatched := sorted(my_columns.keys() ^ their_columns.keys()):
            name = (my_columns | their_columns)[unmatched[0]]["name"]
            raise UserError(
                f"{mine} does not fit {theirs}: only one of them has the column {name}. data.derive can give a "
                "column its earlier name."
            )
        if moved := [x["name"] for key, x in their_columns.items() if _meaning(x) != _meaning(my_columns[key])]:
            raise UserError(
                f"{mine} does not fit {theirs}: {moved[0]} has another place, or other categories. List the columns "
                "and the categories in the same order, in data.columns and data.categories."
            )


def without_mask(observation: Any) -> Any:
    """So that a mask in the observation and a mask in `info` describe the same task."""
    rest = {key: value for key, value in observation.items() if key != MASK_KEY}
    return rest["observation"] if list(rest) == ["observation"] else rest


def _as_before(now: Part, old: Part) -> Part:
    """A camera that was resized may now give either size, and depth may come in other units."""
    if "image" not in (old.kind, now.kind) or not {*old.shapes} & {*now.shapes}:
        return now
    if now.resized and old.kind == "image" and now.image_shape != old.image_shape:
        return now  # the small frames of a log cannot serve for larger ones
    kept = now if now.resized or now.shape != old.shape else old
    if now.metre and old.metre:
        return replace(kept, metre=now.metre)
    return replace(kept, brightest=old.brightest)


def _describe_image(part: Part) -> str:
    resized = " resized to {} × {},".format(*part.resized) if part.resized else ""
    unit = "metres" if part.metre == 1 else "millimetres"
    values = f"as depth in {unit}" if part.metre else f"divided by {part.brightest}"
    return f"{part}{resized} {values}, through a CNN"


def _alike(a: Part, b: Part, bounds: bool) -> bool:
    same_layout = (a.path, a.sizes) == (b.path, b.sizes) and (a.shape == b.shape or a.as_seen.shape == b.as_seen.shape)
    if a.resized and b.resized:
        same_layout &= a.resized == b.resized
    if not same_layout or not (bounds or a.sizes):
        return same_layout
    tolerance = 1e-5 * np.tile(np.subtract(a.high, a.low), 2) if a.high else 0
    return bool(np.isclose(a.low + a.high, b.low + b.high, atol=tolerance).all())


def _columns(names: dict[str, Any]) -> dict[tuple[str, str], dict[str, Any]]:
    """By their roles and their names, without units where that leaves them distinct."""
    found = {}
    for role in ("observation", "action"):
        entries = [entry for entry in names[role] if entry["tensor"] != MASK_KEY]
        labels = [entry["short"] or entry["name"] for entry in entries]
        if len(set(labels)) < len(labels):
            labels = [entry["name"] for entry in entries]
        for label, entry in zip(labels, entries, strict=True):
            found[role, " ".join(unicodedata.normalize("NFKC", label).casefold().split())] = entry
    return found


def _meaning(column: dict[str, Any]) -> tuple:
    return column["tensor"], column["index"], [text.casefold() for text in column["categories"] or ()]


def _by_name(leaves: list[tuple[KeyPath, spaces.Space]]) -> list[tuple[KeyPath, spaces.Space]]:
    return sorted(leaves, key=lambda leaf: leaf[0])


def _declared_inputs(space: Any) -> list[tuple[KeyPath, spaces.Space]]:
    """A mission sentence is not an input, and a mask is read apart."""
    if isinstance(space, spaces.Dict) and MASK_KEY in space.spaces:
        space = without_mask(space.spaces)
    return [(path, leaf) for path, leaf in tree.leaves(space) if not isinstance(leaf, spaces.Text)]


def observation_leaves(space: Any) -> list[tuple[KeyPath, spaces.Space]]:
    """In the order of `Spec.observations`."""
    return _by_name(_declared_inputs(space))


def _discrete_part(path: KeyPath, space: spaces.Space, role: str) -> Part:
    sizes: Any
    first: Any
    if isinstance(space, spaces.Discrete):
        sizes, first = np.array(space.n), np.array(space.start)
    elif isinstance(space, spaces.MultiDiscrete):
        sizes, first = space.nvec, space.start
    elif isinstance(space, spaces.MultiBinary) or (isinstance(space, spaces.Box) and space.dtype == bool):
        sizes, first = np.full(space.shape, 2), np.zeros(space.shape, int)
    else:
        raise UserError(
            f"The {role} space {space} is not supported, because networks need a fixed number of values. "
            "Convert it to Box, Discrete, MultiDiscrete or MultiBinary spaces with a wrapper in env.wrappers."
        )
    sizes, first, shape = tuple(sizes.ravel().tolist()), tuple(first.ravel().tolist()), sizes.shape
    return Part(path, "discrete", shape, sizes, first, dtype=str(space.dtype) if role == "action" else None)


def _observation_part(path: KeyPath, space: spaces.Space) -> Part:
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        return _discrete_part(path, space, "observation")
    shape = tuple(map(int, space.shape))
    if isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(shape) >= 2:
        brightest = max(int(space.high.max()), 1)
        # A small board of a few values is read cell by cell, which a CNN's strides would blur.
        if brightest == 255 or sorted(shape)[-2] >= SMALLEST_IMAGE:
            return Part(path, "image", shape, brightest=brightest)
    is_depth = space.dtype == np.uint16 or any("depth" in str(key).lower() for key in path)
    if isinstance(space, spaces.Box) and is_depth and len(shape) >= 2 and sorted(shape)[-2] >= SMALLEST_IMAGE:
        # As in ROS, whole numbers are millimetres and fractions are metres. No camera sees for a kilometre.
        in_millimetres = space.dtype.kind in "iu" or 1000 < float(space.high.max()) < 1e6
        return Part(path, "image", shape, metre=1000.0 if in_millimetres else 1.0)
    return Part(path, "box", shape)


def _action_part(path: KeyPath, space: spaces.Space) -> Part:
    if not isinstance(space, spaces.Box) or space.dtype == bool:
        return _discrete_part(path, space, "action")
    low, high = space.low.ravel(), space.high.ravel()
    part = Part(
        path, "box", tuple(map(int, space.shape)), (), tuple(low.tolist()), tuple(high.tolist()), str(space.dtype)
    )
    bounded = (space.bounded_below & space.bounded_above).ravel() & (high / 2 - low / 2 < np.float64(LARGEST / 2))
    if not bounded.all():
        at = bounded.argmin()
        raise UserError(
            f"Dimension {at} of the {part.name('action')} is unbounded ({low[at]} to {high[at]}). "
            "Give the environment's action_space finite bounds."
        )
    return part
