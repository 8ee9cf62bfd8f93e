"""Agreement between the processes of a DDP run. With one process each function does nothing.

Only tensors cross between them, and nothing is pickled.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from lightsac.core import message
from lightsac.core.errors import UserError

T = TypeVar("T")


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def index() -> int:
    return dist.get_rank() if count() > 1 else 0


def mean(x: Tensor) -> Tensor:
    return x if count() == 1 else _reduce(x.detach(), "SUM") / count()


def minimum(x: Tensor) -> Tensor:
    return x if count() == 1 else _reduce(x.detach(), "MIN")


def anyone(flag: bool) -> bool:
    return flag if count() == 1 else bool(_reduce(torch.tensor([int(flag)], device=_device()), "MAX"))


class Vote:
    """Whether any rank raises the flag. Ranks compare only on one call in many, which all of them make."""

    EVERY = 20

    def __init__(self) -> None:
        self.calls, self.alone = 0, count() == 1

    def __call__(self, flag: bool) -> bool:
        self.calls += 1
        return flag if self.alone else self.calls % self.EVERY == 0 and anyone(flag)


def mean_of_each(tensors: list[Tensor]) -> list[Tensor]:
    """In one message."""
    if count() == 1:
        return tensors
    pieces = mean(torch.cat([x.flatten() for x in tensors])).split([x.numel() for x in tensors])
    return [piece.view_as(x) for piece, x in zip(pieces, tensors, strict=True)]


def broadcast(item: Any, source: int = 0) -> Any:
    """The `source` rank's item, on every rank. It holds tensors, numbers, text and plain containers."""
    return scatter([item] * count(), source)


def scatter(items: list[Any], source: int = 0) -> Any:
    """This rank's entry in the `source` rank's list."""
    if index() != source:
        return _receive(source)
    for rank in set(range(count())) - {source}:
        _send(items[rank], rank)
    return items[source]


def gather(item: Any) -> list[Any]:
    """Every rank's item, on the first rank."""
    if index() > 0:
        _send(item, 0)
        return [None] * count()
    return [item, *map(_receive, range(1, count()))]


def from_first(find: Callable[[], T]) -> T:
    """What the first rank finds, or its refusal, on every rank. The others may not see its files."""
    found = refusal = None
    if index() == 0:
        try:
            found = find()
        except UserError as error:
            broadcast((None, str(error)))
            raise
    found, refusal = broadcast((found, None))
    if refusal is not None:
        raise UserError(f"The first process refuses this run. {refusal}")
    return found


@torch.library.custom_op("lightsac::all_reduce", mutates_args=())
def _reduce(x: Tensor, operation: str) -> Tensor:
    """An operator of its own, so that a compiled update can hold it."""
    x = x.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(x, getattr(dist.ReduceOp, operation))
    return x


_reduce.register_fake(lambda x, operation: x.new_empty(x.shape))


def _device() -> str:
    return "cuda" if dist.get_backend() == "nccl" else "cpu"


def _send(item: Any, rank: int) -> None:
    for piece in message.encode(item):
        dist.send(piece.to(_device()), rank)


def _receive(rank: int) -> Any:
    def read(size: int) -> Tensor:
        dist.recv(piece := torch.empty(size, dtype=torch.uint8, device=_device()), rank)
        return piece.cpu()

    return message.decode(read)
