"""Data that a run was given in Python, as it was read. The run keeps it, so that commands can take the run later."""

from functools import wraps
from pathlib import Path
from typing import Any

from lightsac.core.errors import UserError
from lightsac.datasets import log_file
from lightsac.datasets.log import Log
from lightsac.datasets.sources import file as files


def write(log: Log, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    log_file.write(log, path)


@wraps(files.load, assigned=("__annotations__",))  # it takes the same keys
def load(path: str, **how_it_was_read: Any) -> Log:
    try:
        return log_file.read(Path(path).expanduser())
    except log_file.DAMAGE as error:
        raise UserError(f"The run's copy of its data, {path}, is gone or damaged ({error}). Restore it.") from error
