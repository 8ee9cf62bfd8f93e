"""Process-wide settings for a training run. A caller in Python gets its own back afterwards."""

import ctypes
import logging
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from lightsac.core import randomness

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@contextmanager
def prepared() -> Iterator[None]:
    if platform.libc_ver()[0] == "glibc":
        # Keep freed activations for the next update, instead of returning and faulting in their pages each time.
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 512 << 20)
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels, threads, random_state = [x.level for x in loggers], torch.get_num_threads(), randomness.global_state()
    is_deterministic = torch.are_deterministic_algorithms_enabled()
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    torch.set_flush_denormal(True)  # Adam's moments of unused units decay into numbers that are slow to handle
    try:
        with warnings.catch_warnings(), torch.enable_grad():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
        if torch.are_deterministic_algorithms_enabled() != is_deterministic:
            torch.use_deterministic_algorithms(is_deterministic)
        randomness.restore_global_state(random_state)
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
