"""The signals that ask a run to stop, and how a sweep passes one on to its jobs."""

import os
import signal
from pathlib import Path

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)]
STOP_FILE_VARIABLE = "LIGHTSAC_STOP_FILE"


def sweep_is_stopping() -> bool:
    return STOP_FILE_VARIABLE in os.environ and Path(os.environ[STOP_FILE_VARIABLE]).exists()
