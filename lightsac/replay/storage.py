"""Transitions in flat tensors on the training device: a ring for online runs, filled once for offline ones."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from lightsac.core.batch import Steps
from lightsac.core.errors import require_memory
from lightsac.core.spec import Spec
from lightsac.replay.frames import Frames

NONE = -1  # as a link; it indexes a spare last entry, so that writing through it is harmless


class Replay:
    """Everything but images lies in one table, so that a batch is one gather.

    `following` and `preceding` link the rows of one episode of one environment. A link never leads to a row
    that has been overwritten, so whatever walks along them stays inside real, consecutive experience.
    """

    def __init__(self, spec: Spec, capacity: int, device: torch.device, memory_size: int = 0, fix: str = "") -> None:
        legal = sum(spec.branches) * spec.masked
        self.widths = {
            "vector": spec.vector_size,
            "legal": legal,
            "action": spec.action_size,
            "reward": 1,
            "next_vector": spec.vector_size,
            "next_legal": legal,
            "terminated": 1,
            "memory": memory_size,
        }
        width = sum(self.widths.values())
        size = capacity * (4 * width + 16 + (math.prod(spec.image_shape) + 8) * bool(spec.images))
        free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else None
        require_memory(size, f"Holding {capacity:,} steps", fix, free)
        self.spec, self.capacity, self.device = spec, capacity, device
        self.table = torch.empty(capacity, width, dtype=torch.float32, device=device)
        self.following = torch.full((capacity + 1,), NONE, device=device)
        self.preceding = torch.full((capacity + 1,), NONE, device=device)
        self.frames = Frames(spec.image_shape, capacity, device) if spec.images else None
        self.added = 0
        self.open_rows: dict[Hashable, int] = {}  # per lane: the number, counted like `added`, of its newest row

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def read(self, rows: Tensor) -> dict[str, Tensor]:
        gathered = self.table.index_select(0, rows.reshape(-1)).view(*rows.shape, -1)
        return dict(zip(self.widths, gathered.split_with_sizes([*self.widths.values()], -1), strict=True))

    def column(self, name: str) -> Tensor:
        return self.table[: len(self)].split([*self.widths.values()], -1)[list(self.widths).index(name)]

    def add(self, steps: Steps, lanes: Sequence[Hashable]) -> Tensor:
        """One step of each of `lanes`. Returns the rows that they were given."""
        numbers = range(self.added, self.added + len(lanes))
        earlier = [self.open_rows.get(lane, NONE) for lane in lanes]
        oldest = max(numbers.stop - self.capacity, 0)
        previous = [number % self.capacity if number >= oldest else NONE for number in earlier]
        for lane, number, last in zip(lanes, numbers, steps.last.tolist(), strict=True):
            self.open_rows[lane] = NONE if last else number
        return self._write(steps, previous)

    def extend(self, steps: Steps) -> None:
        """Consecutive steps of a log."""
        before = torch.arange(self.added - 1, self.added + len(steps.last) - 1)
        before[1:].masked_fill_(steps.last[:-1], NONE)
        before[0] = self.open_rows.get("log", NONE)
        self.open_rows["log"] = NONE if steps.last[-1] else self.added + len(before) - 1
        self._write(steps, before.tolist())

    def clear(self) -> None:
        self.added, self.open_rows = 0, {}

    def state_dict(self) -> dict[str, Any]:
        held = len(self)
        tensors = {name: owned(getattr(self, name), held) for name in ("table", "following", "preceding")}
        frames = self.frames.state_dict(held) if self.frames else None
        return {**tensors, "frames": frames, "added": self.added, "open_rows": dict(self.open_rows)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.added, self.open_rows = state["added"], dict(state["open_rows"])
        for name in ("table", "following", "preceding"):
            getattr(self, name)[: len(self)] = state[name]
        if self.frames:
            self.frames.load_state_dict(state["frames"])

    def _write(self, steps: Steps, previous: list[int]) -> Tensor:
        now, then = steps.observation, steps.next_observation
        numbers = [number % self.capacity for number in range(self.added, self.added + len(previous))]
        rows, before = torch.tensor([numbers, previous], device=self.device)
        columns = [now.vector, now.legal, steps.action, steps.reward[:, None], then.vector, then.legal]
        columns += [steps.terminated[:, None], None if steps.memory is None else steps.memory.cpu().float()]
        self.added += len(previous)
        if self.added > self.capacity:
            self.preceding[self.following[rows]] = NONE
        self.table[rows] = torch.cat([x for x in columns if x is not None], 1).to(self.device)
        self.following[rows] = NONE
        self.following[before] = rows
        self.preceding[rows] = before
        if self.frames:
            assert now.image is not None and then.image is not None
            self.frames.write(numbers, previous, now.image, then.image)
        return rows


def owned(tensor: Tensor, rows: int) -> Tensor:
    """The first rows, without the rest: torch.save writes the whole storage behind a view."""
    return tensor if rows == len(tensor) else tensor[:rows].to("cpu", copy=True)
