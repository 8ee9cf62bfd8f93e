"""Undoing an update, and whether a graph did what the eager update did from the same start."""

import torch
from torch import Tensor

from lightsac.core import randomness
from lightsac.engine.metrics import UpdateResult

TOLERANCE = 0.1  # of how far the update moves the state. Rounding gives 1e-3 or less, and a wrong graph about 1
PIECE = 1 << 16  # entries. Copies of whole weights in float64 would set a large model's peak memory


class Snapshot:
    def __init__(self, tensors: list[Tensor]) -> None:
        self.tensors, self.random = tensors, randomness.global_state()
        self.values = [x.detach().clone() for x in tensors]

    def restore(self) -> None:
        for tensor, value in zip(self.tensors, self.values, strict=True):
            tensor.detach().copy_(value)
        randomness.restore_global_state(self.random)


def matches(before: Snapshot, after: Snapshot, found: UpdateResult, expected: UpdateResult) -> bool:
    """Whether the tensors now hold `after`. Weights and optimiser moments are each judged together, since Adam
    amplifies rounding in a single one."""
    errors = {kind: torch.zeros(2, dtype=torch.float64) for kind in (True, False)}
    for tensor, start, right in zip(before.tensors, before.values, after.values, strict=True):
        for pieces in zip(*(x.detach().flatten().split(PIECE) for x in (tensor, start, right)), strict=True):
            squares = _squared_distances(*pieces)
            errors[isinstance(tensor, torch.nn.Parameter)] += squares if tensor.dim() else squares[0]
    close = torch.isclose(found.values, expected.values, TOLERANCE, 1e-2) | ~expected.values.isfinite()
    return bool(close.all()) and all(wrong <= TOLERANCE**2 * moved + 1e-12 for wrong, moved in errors.values())


def _squared_distances(ours: Tensor, start: Tensor, right: Tensor) -> Tensor:
    """Of the first two from `right`."""
    known = right.isfinite() & start.isfinite()  # one seed may have diverged
    return torch.stack([(x.double() - right.double())[known].square().sum() for x in (ours, start)]).cpu()
