"""Saving and restoring the filled part of a large tensor, without a second copy of it in memory."""

import torch
from torch import Tensor


def first_rows(tensor: Tensor, rows: int) -> Tensor:
    """torch.save writes the whole storage behind a view. One that comes from NumPy has a storage of its own size."""
    return torch.from_numpy(tensor.numpy()[:rows]) if tensor.is_cpu else tensor[:rows].cpu()


def restore_rows(tensor: Tensor, saved: Tensor) -> None:
    tensor[: len(saved)] = saved
