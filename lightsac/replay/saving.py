"""Saving and restoring the filled part of a large tensor, without a second copy of it in memory."""

import ctypes
import mmap
import sys

import torch
from torch import Tensor

PIECE_BYTES = 16 << 20
MADV_PAGEOUT = 21  # from Linux's mman-common.h


def first_rows(tensor: Tensor, rows: int) -> Tensor:
    """torch.save writes the whole storage behind a view. One that comes from NumPy has a storage of its own size."""
    return torch.from_numpy(tensor.numpy()[:rows]) if tensor.is_cpu else tensor[:rows].cpu()


def restore_rows(tensor: Tensor, saved: Tensor) -> None:
    rows = max(PIECE_BYTES // max(saved[:1].nbytes, 1), 1)
    for into, piece in zip(tensor[: len(saved)].split(rows), saved.split(rows), strict=True):
        into.copy_(piece)
        if sys.platform == "linux" and piece.is_cpu and saved.nbytes > PIECE_BYTES:
            # A checkpoint is mapped from its file. What has been read may leave memory, and keeps its content.
            start = piece.data_ptr() // mmap.PAGESIZE * mmap.PAGESIZE
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(piece.nbytes), MADV_PAGEOUT)
