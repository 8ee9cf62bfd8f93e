"""What DDP's processes send each other: a layout in JSON, then each tensor's bytes. Nothing is pickled.

A checkpoint's replay crosses this way, so the bytes are views. safetensors would hold three copies of them.
"""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, bytes)}
DTYPES = {str(x): x for x in vars(torch).values() if isinstance(x, torch.dtype)}


def encode(item: Any) -> list[Tensor]:
    """The pieces to send, as bytes. Those of large tensors are views, not copies."""
    tensors: list[Tensor] = []

    def describe(x: Any) -> Any:
        if x is None or isinstance(x, int | float | str):
            return x
        if isinstance(x, Tensor):
            tensors.append(x)
            return [str(x.dtype), list(x.shape)]
        if isinstance(x, Mapping):
            return ["dict", [[describe(key), describe(value)] for key, value in x.items()]]
        for name, kind in SEQUENCES.items():
            if isinstance(x, kind):
                return [name, [describe(value) for value in x]]
        raise TypeError(f"Processes exchange tensors, numbers, text and plain containers, not {type(x).__name__}.")

    layout = torch.frombuffer(bytearray(json.dumps(describe(item)).encode()), dtype=torch.uint8)
    return [_bytes_of(x) for x in (torch.tensor(len(layout)), layout, *tensors) if x.numel()]


def decode(read: Callable[[int], Tensor]) -> Any:
    """`read` returns the next piece, given its size in bytes."""

    def build(x: Any) -> Any:
        if not isinstance(x, list):
            return x
        kind, content = x
        if kind == "dict":
            return {build(key): build(value) for key, value in content}
        if kind in SEQUENCES:
            return SEQUENCES[kind](map(build, content))
        size = math.prod(content) * DTYPES[kind].itemsize
        return read(size).view(DTYPES[kind]).view(content) if size else torch.empty(content, dtype=DTYPES[kind])

    return build(json.loads(read(int(read(8).view(torch.int64))).numpy().tobytes()))


def _bytes_of(x: Tensor) -> Tensor:
    flat = x.detach().contiguous().view(-1)
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8)  # a single element may have any stride
