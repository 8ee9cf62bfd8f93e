"""Images in replay, as uint8, each stored once."""

from typing import Any

import torch
from torch import Tensor

from lightsac.replay.saving import first_rows, restore_rows


class Frames:
    """A row holds the frame that it saw. Its next frame is the following row's, or, while there is no such row
    (the episode ended, or the step is the newest), a spare one."""

    def __init__(self, shape: tuple[int, ...], capacity: int, device: torch.device) -> None:
        self.seen = torch.empty(capacity, *shape, dtype=torch.uint8, device=device)
        self.spare = torch.zeros(1, *shape, dtype=torch.uint8, device=device)
        self.slot = torch.zeros(capacity, dtype=torch.long, device=device)
        self.slot_of: dict[int, int] = {}  # the same on the host, for the rows that use a spare frame
        self.free = [0]

    def write(self, rows: list[int], previous: list[int], images: Tensor, next_images: Tensor) -> None:
        self.free += [self.slot_of.pop(row) for row in rows + previous if row in self.slot_of]
        self.seen[rows] = images.to(self.seen.device)
        followed = set(previous)
        ends = [i for i, row in enumerate(rows) if row not in followed]
        while len(self.free) < len(ends):
            self.free += range(len(self.spare), 2 * len(self.spare))
            self.spare = torch.cat([self.spare, torch.zeros_like(self.spare)])
        taken = {rows[i]: self.free.pop() for i in ends}
        self.slot_of |= taken
        self.spare[list(taken.values())] = next_images[ends].to(self.seen.device)
        self.slot[list(taken)] = torch.tensor(list(taken.values()), dtype=torch.long, device=self.slot.device)

    def after(self, rows: Tensor, following: Tensor) -> Tensor:
        return self.seen[following].where((following >= 0)[..., None, None, None], self.spare[self.slot[rows]])

    def state_dict(self, held: int) -> dict[str, Any]:
        seen = first_rows(self.seen, held)
        return {"seen": seen, "rows": list(self.slot_of), "spare": self.spare[list(self.slot_of.values())]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_rows(self.seen, state["seen"])
        self.slot_of = {row: slot for slot, row in enumerate(state["rows"])}
        self.spare = torch.cat([state["spare"].to(self.spare.device), self.spare[:1]])
        self.free = [len(self.slot_of)]
        self.slot[state["rows"]] = torch.arange(len(self.slot_of), device=self.slot.device)
