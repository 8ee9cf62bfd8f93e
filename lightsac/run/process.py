"""Process-wide settings for a training run. The Python API leaves all of them alone."""

import ctypes
import logging
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@contextmanager
def prepared() -> Iterator[None]:
    if platform.libc_ver()[0] == "glibc":
        # Keep freed activations for the next update, instead of returning and faulting in their pages each time.
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 512 << 20)
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    threads = torch.get_num_threads()
    torch.set_flush_denormal(True)  # Adam's moments of unused units decay into numbers that are slow to handle
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
