"""One process at a time downloads or generates a dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from lightsac.core.errors import UserError
from lightsac.core.messages import activity


@contextmanager
def exclusive(lock_file: Path, what: str) -> Iterator[None]:
    """The system frees the lock when its holder dies, so a killed job never blocks the next."""
    lock = FileLock(lock_file, is_singleton=True)
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        with activity(f"Waiting for another process, which is preparing {what}"):
            lock.acquire()
    except OSError as error:
        raise UserError(
            f"{what} cannot be stored ({error}). Point MINARI_DATASETS_PATH and LIGHTSAC_CACHE at "
            "folders that you can write to."
        ) from error
    try:
        yield
    finally:
        lock.release()
