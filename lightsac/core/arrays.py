"""Code that runs on NumPy arrays and on tensors alike.

One environment step is a few small operations, and NumPy starts each several times faster than PyTorch. Batched
simulators, GPUs and exports need tensors. So acting and storing are written once, in what the two have in common.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

Array = Any  # np.ndarray or Tensor
HOST = np.empty(0)  # `like(x, HOST)` is a NumPy array


def namespace(x: Array) -> Any:
    return torch if isinstance(x, Tensor) else np


def cast(x: Array, dtype: str) -> Array:
    return x.to(getattr(torch, dtype)) if isinstance(x, Tensor) else x.astype(dtype, copy=False)


def copied(x: Array) -> Array:
    return x.detach().clone() if isinstance(x, Tensor) else np.array(x)


def like(x: Array, other: Array) -> Array:
    """`x` as the kind of array that `other` is, and where it lies. On a CPU nothing is copied."""
    if isinstance(other, Tensor):
        return torch.as_tensor(x, device=other.device)
    return x.numpy(force=True) if isinstance(x, Tensor) else x


def join(arrays: list[Array], axis: int = 1) -> Array:
    return arrays[0] if len(arrays) == 1 else namespace(arrays[0]).concatenate(arrays, axis)


def on_host_if_cpu(x: Tensor) -> Array:
    """The same memory, as the kind of array that is fastest for small operations."""
    return x.numpy() if x.is_cpu else x
