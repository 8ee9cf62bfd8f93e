"""Agreement between the processes of a DDP run. With one process each function does nothing.

Only tensors cross between them, and nothing that arrives is unpickled.
"""

import io
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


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
    if count() == 1:
        return item
    mine = index() == source
    message = _encoded(item) if mine else None
    size = torch.tensor([0 if message is None else len(message)], device=_device())
    dist.broadcast(size, source)
    message = torch.empty(int(size), dtype=torch.uint8, device=_device()) if message is None else message
    dist.broadcast(message, source)
    return item if mine else _decoded(message)


def gather(item: Any) -> list[Any]:
    """Every rank's item, on the first rank."""
    if index() > 0:
        message = _encoded(item)
        dist.send(torch.tensor([len(message)], device=_device()), 0)
        dist.send(message, 0)
        return [None] * count()
    items = [item]
    for rank in range(1, count()):
        dist.recv(size := torch.zeros(1, dtype=torch.long, device=_device()), rank)
        dist.recv(message := torch.empty(int(size), dtype=torch.uint8, device=_device()), rank)
        items.append(_decoded(message))
    return items


@torch.library.custom_op("lightsac::all_reduce", mutates_args=())
def _reduce(x: Tensor, operation: str) -> Tensor:
    """An operator of its own, so that a compiled update can hold it."""
    x = x.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(x, getattr(dist.ReduceOp, operation))
    return x


_reduce.register_fake(lambda x, operation: x.new_empty(x.shape))


def _device() -> str:
    return "cuda" if dist.get_backend() == "nccl" else "cpu"


def _encoded(item: Any) -> Tensor:
    torch.save([item], buffer := io.BytesIO())
    return torch.frombuffer(buffer.getbuffer(), dtype=torch.uint8).to(_device())


def _decoded(message: Tensor) -> Any:
    return torch.load(io.BytesIO(message.cpu().numpy().tobytes()), map_location="cpu", weights_only=True)[0]
