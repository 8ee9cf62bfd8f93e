"""Transitions as samplers read them, and as one table on the training device: a ring online, filled once offline."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from lightsac.core import memory
from lightsac.core.arrays import Array, cast, join, like, namespace, on_host_if_cpu
from lightsac.core.batch import Steps
from lightsac.core.errors import require_memory
from lightsac.core.spec import Spec
from lightsac.replay.frames import Frames
from lightsac.replay.packing import Packing
from lightsac.replay.saving import PIECE_BYTES, first_rows, restore_rows

NONE = -1  # as a link; it indexes a spare last entry, so that writing through it is harmless


class Storage(ABC):
    """Everything but images forms the rows of one table.

    `following` and `preceding` link the rows of one episode of one environment. A link never leads to a row
    that has been overwritten, so whatever walks along them stays inside real, consecutive experience.
    """

    following: Tensor
    preceding: Tensor

    def __init__(self, spec: Spec, capacity: int, device: torch.device, memory_size: int = 0) -> None:
        self.spec, self.capacity, self.device = spec, capacity, device
        self.packings = _packings(spec)
        self._unpacked_widths = _widths(spec, memory_size)
        self.widths = _packed_widths(spec, memory_size)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def packed_rows(self, rows: Tensor) -> Tensor:
        """[row] -> [row, all widths]"""

    @abstractmethod
    def packed_column(self, name: str, rows: Tensor | slice) -> Tensor: ...

    @abstractmethod
    def images(self, rows: Tensor) -> Tensor:
        """What these rows saw."""

    @abstractmethod
    def next_images(self, rows: Tensor) -> Tensor: ...

    def read(self, rows: Tensor) -> dict[str, Tensor]:
        columns = self.split(self.packed_rows(rows.reshape(-1)).view(*rows.shape, -1))
        for name, packing in self.packings.items():
            columns[name] = packing.unpack(columns[name])
        return columns

    def column(self, name: str, rows: Tensor | slice = slice(None)) -> Tensor:
        held = self.packed_column(name, rows)
        return self.packings[name].unpack(held) if name in self.packings else held

    def pieces(self, name: str) -> Iterator[Tensor]:
        """A whole column, with little of it unpacked at a time."""
        rows = min(1 << 16, max(PIECE_BYTES // max(4 * self._unpacked_widths[name], 1), 1))
        for start in range(0, len(self), rows):
            yield self.column(name, slice(start, start + rows))

    def split(self, packed_rows: Tensor) -> dict[str, Tensor]:
        return dict(zip(self.widths, packed_rows.split_with_sizes([*self.widths.values()], -1), strict=True))


class Replay(Storage):
    """The table is one tensor, so that a batch is one gather."""

    def __init__(
        self, spec: Spec, capacity: int, device: torch.device, memory_size: int = 0, fix: str = "", envs: int = 1
    ) -> None:
        super().__init__(spec, capacity, device, memory_size)
        require_memory(capacity * row_bytes(spec, memory_size), f"Holding {capacity:,} steps", fix, free_bytes(device))
        self.table = torch.empty(capacity, sum(self.widths.values()), dtype=torch.float32, device=device)
        self.following = torch.full((capacity + 1,), NONE, device=device)
        self.preceding = torch.full((capacity + 1,), NONE, device=device)
        self._writable = [on_host_if_cpu(x) for x in (self.table, self.following, self.preceding)]
        self.frames = Frames(spec.image_shape, capacity, device) if spec.images else None
        self.added = 0
        # For each environment: the number, counted like `added`, of the newest row of its open episode.
        self.open_rows = on_host_if_cpu(torch.full((envs,), NONE, device=device))

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def packed_rows(self, rows: Tensor) -> Tensor:
        return self.table.index_select(0, rows)

    def packed_column(self, name: str, rows: Tensor | slice) -> Tensor:
        return self.split(self.table[: len(self)])[name][rows]

    def images(self, rows: Tensor) -> Tensor:
        assert self.frames is not None
        return self.frames.seen[rows]

    def next_images(self, rows: Tensor) -> Tensor:
        assert self.frames is not None
        return self.frames.after(rows, self.following[rows])

    def add(self, steps: Steps, envs: slice | Array = slice(None)) -> Array:
        """One step of each of these environments. Returns the rows that they were given."""
        xp, numbers = namespace(self.open_rows), self._next_numbers(steps)
        earlier, oldest = self.open_rows[envs], max(self.added + len(numbers) - self.capacity, 0)
        previous = xp.where(earlier >= oldest, earlier % self.capacity, NONE)
        self.open_rows[envs] = xp.where(like(steps.last, numbers), NONE, numbers)
        return self._write(steps, numbers % self.capacity, previous)

    def extend(self, steps: Steps) -> None:
        """Consecutive steps of a log."""
        xp, numbers = namespace(self.open_rows), self._next_numbers(steps)
        onward = xp.where(like(steps.last, numbers), NONE, numbers)
        previous = xp.concatenate([self.open_rows, onward[:-1]])
        self.open_rows[:] = onward[-1:]
        self._write(steps, numbers, previous)

    def end_episodes(self, envs: slice | Array = slice(None)) -> None:
        """The next steps of these environments do not follow from their last ones."""
        self.open_rows[envs] = NONE

    def clear(self) -> None:
        self.added = 0
        self.end_episodes()

    def state_dict(self) -> dict[str, Any]:
        held = len(self)
        tensors = {name: first_rows(getattr(self, name), held) for name in ("table", "following", "preceding")}
        frames = self.frames.state_dict(held) if self.frames else None
        return {**tensors, "frames": frames, "added": self.added, "open_rows": self.open_rows.tolist()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.clear()
        self.added = state["added"]
        self.open_rows[: len(state["open_rows"])] = like(torch.tensor(state["open_rows"]), self.open_rows)
        table = state["table"]
        if table.shape[1] != self.table.shape[1]:  # it was saved unpacked
            table = torch.cat([self._packed(piece) for piece in table.split(256)])
        for name, saved in (("table", table), ("following", state["following"]), ("preceding", state["preceding"])):
            restore_rows(getattr(self, name), saved)
        if self.frames:
            self.frames.load_state_dict(state["frames"])

    def _packed(self, rows: Tensor) -> Tensor:
        columns = zip(self.widths, rows.split([*self._unpacked_widths.values()], -1), strict=True)
        return torch.cat([self.packings[name].pack(x) if name in self.packings else x for name, x in columns], -1)

    def _next_numbers(self, steps: Steps) -> Array:
        like_rows = self.open_rows
        return namespace(like_rows).arange(self.added, self.added + len(steps.last), device=like_rows.device)

    def _write(self, steps: Steps, rows: Array, previous: Array) -> Array:
        table, following, preceding = self._writable
        now, then = steps.observation, steps.next_observation
        columns = [now.vector, now.legal, steps.action, steps.reward[:, None], then.vector, then.legal]
        columns += [steps.terminated[:, None], steps.memory]
        if self.packings:
            for index, name in enumerate(self.widths):
                if name in self.packings:
                    columns[index] = like(self.packings[name].pack(torch.as_tensor(columns[index])), steps.reward)
        self.added += len(rows)
        if self.added > self.capacity:
            preceding[following[rows]] = NONE
        table[rows] = like(join([cast(x, "float32") for x in columns if x is not None]), table)
        following[rows] = NONE
        following[previous] = rows
        preceding[rows] = previous
        if self.frames:
            images = (torch.as_tensor(x.image) for x in (now, then))
            self.frames.write(rows.tolist(), previous.tolist(), *images)
        return rows


def row_bytes(spec: Spec, memory_size: int = 0) -> int:
    """In a `Replay`, with its links."""
    frame = math.prod(spec.image_shape) + 8 if spec.images else 0
    return 4 * sum(_packed_widths(spec, memory_size).values()) + 16 + frame


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return memory.available()
    # The driver counts the blocks that PyTorch only keeps for reuse as taken.
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def _packings(spec: Spec) -> dict[str, Packing]:
    """Of the columns that have a wide one-hot block."""
    vector = Packing([part for part in spec.observations if part.kind != "image"])
    action = Packing(sorted(spec.actions, key=lambda part: bool(part.sizes)))
    packings = {"vector": vector, "action": action, "next_vector": vector}
    return {name: packing for name, packing in packings.items() if any(packing.is_packed)}


def _widths(spec: Spec, memory_size: int) -> dict[str, int]:
    legal = sum(spec.branches) * spec.masked
    return {
        "vector": spec.vector_size,
        "legal": legal,
        "action": spec.action_size,
        "reward": 1,
        "next_vector": spec.vector_size,
        "next_legal": legal,
        "terminated": 1,
        "memory": memory_size,
    }


def _packed_widths(spec: Spec, memory_size: int) -> dict[str, int]:
    return _widths(spec, memory_size) | {name: sum(one.packed_widths) for name, one in _packings(spec).items()}
