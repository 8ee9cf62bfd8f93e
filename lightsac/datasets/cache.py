"""Logs that are too large for memory or slow to decode: each is read once into a folder of the cache."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space

from lightsac.core import lazy, memory
from lightsac.core.errors import UserError
from lightsac.core.file_array import FileArray
from lightsac.core.locking import exclusive
from lightsac.core.messages import activity, say
from lightsac.core.paths import atomic_write, cache_root
from lightsac.core.tree import leaves, map_leaves
from lightsac.datasets import log_file
from lightsac.datasets.log import Log

FEWER_ROWS = "Use a part of the data, or a machine with more memory."
_LOG = "log.npz"
_SPARE_BYTES = 1 << 28  # left on the disk, for checkpoints


def is_too_large(size: int) -> bool:
    """The other half of the memory is for training."""
    return size > memory.available() // 2


def cached_log(id: str, settings: Any, content: Callable[[], str], disk_bytes: int, read: Callable[[], Log]) -> Log:
    """What `read` gives, with its observations in files. `settings` are all that it depends on but the source's
    `content`, which is a digest."""
    prefix = _digest([_reading_code(), id, settings, disk_bytes])

    def entry() -> Path:
        return _root() / f"{prefix}-{content()}"

    def stored() -> Log | None:
        if not any(_root().glob(f"{prefix}-*")):  # then a full disk is found before the source is read
            return None
        try:
            return log_file.read(entry() / _LOG)
        except log_file.DAMAGE:
            return None

    log = stored()
    if log is None:
        with exclusive(_root() / "lock", "a cache of data"):
            log = stored()
            if log is None:
                log = log_file.read(_build(id, entry, disk_bytes, read) / _LOG)
    return log


def in_memory(log: Log) -> Log:
    """As if it had not been cached."""
    parts = {part: part.read([0], [len(part)]) for part in set(log_file.files_of(log))}

    def loaded(array: lazy.Array) -> lazy.Array:
        if not isinstance(array, lazy.LazyArray):
            return array
        held = lazy.LazyArray([parts[x] if isinstance(x, FileArray) else x for x in array.parts], array.index)
        return held if lazy.are_pictures(held) else np.asarray(held)

    now, then = map_leaves(loaded, (log.observation, log.next_observation))
    return replace(log, observation=now, next_observation=then)


def described(spaces: tuple[Space, Space] | None) -> list[str]:
    """In full, which their printed form is not."""
    from minari.serialization import serialize_space

    return [f"{path} {serialize_space(space)}" for path, space in leaves(spaces)]


def digest_of_files(id: str, files: Iterable[Path]) -> str:
    """They are read again only once one of them has been touched."""
    states = {file: file.stat() for file in files}
    total = sum(state.st_size for state in states.values())

    def read_them() -> str:
        digest = hashlib.sha256()
        with activity(f"Identifying {id}") as work:
            for file, state in states.items():
                digest.update(os.fsencode(f"{file.name} {state.st_size}"))
                with file.open("rb") as stream:
                    while block := stream.read(lazy.BLOCK_BYTES):
                        digest.update(block)
                        work.done += len(block) / total
        return digest.hexdigest()[:16]

    key = [(file.resolve(), x.st_ino, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for file, x in states.items()]
    return remembered(id, key, read_them)


def digest_of_log(log: Log) -> str:
    """Of all its arrays. A file of the cache never changes, and has a name of its own."""
    digest = hashlib.sha256()
    for place, array in log_file.arrays_of(log).items():
        rows = lazy.as_lazy(array if isinstance(array, lazy.LazyArray) else np.asarray(array))
        digest.update(repr((place, rows)).encode())
        digest.update(b"" if rows.index is None else rows.index.tobytes())
        for part in rows.parts:
            digest.update(part.path.name.encode() if isinstance(part, FileArray) else np.ravel(part).data)
    return digest.hexdigest()


def remembered(id: str, key: Any, compute: Callable[[], Any]) -> Any:
    """The JSON data that a pass over a large log gives. One process makes the pass, once."""
    path = _root() / "facts" / f"{_digest([_reading_code(), key])}.json"
    if not path.exists():
        with exclusive(path.with_suffix(".lock"), id):
            if not path.exists():
                text = json.dumps(compute())
                with atomic_write(path) as file:
                    file.write(text.encode())
    return json.loads(path.read_bytes())


def _build(id: str, entry: Callable[[], Path], disk_bytes: int, read: Callable[[], Log]) -> Path:
    """Under the lock. The folder gets its name only when all of it is on the disk."""
    partial = _root() / "partial"
    shutil.rmtree(partial, ignore_errors=True)  # of a process that was killed
    if disk_bytes + _SPARE_BYTES > shutil.disk_usage(_root()).free:
        raise _no_room(id, disk_bytes) from OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    say(f"{id} is cached once, in {_root()} (about {disk_bytes / 1e6:,.0f} MB).")
    folder = entry()
    shutil.rmtree(folder, ignore_errors=True)  # a damaged one
    partial.mkdir()
    try:
        with lazy.on_disk(partial):
            log = read()
        with activity(f"Writing the cache of {id}"):
            log_file.write(log, partial / _LOG)
            used = {part.path for part in log_file.files_of(log)}
            for path in partial.glob("*.bin"):
                if path in used:
                    with path.open("ab") as file:
                        os.fsync(file.fileno())
                else:
                    path.unlink(missing_ok=True)
        if entry() != folder:
            raise UserError(f"{id} changed while it was read. Repeat the command once it has been written.")
        partial.rename(folder)
    except (OSError, UserError) as error:  # a reader takes any OSError for damage to its file
        if {getattr(x, "errno", None) for x in (error, error.__cause__)} & {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}:
            raise _no_room(id, disk_bytes) from error
        raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return folder


def _no_room(id: str, disk_bytes: int) -> UserError:
    return UserError(
        f"{id} is too large for memory, and the disk has no room for its cache of about "
        f"{(disk_bytes + _SPARE_BYTES) / 1e9:,.1f} GB: {shutil.disk_usage(_root()).free / 1e9:,.1f} GB is free in "
        f"{_root()}. Point LIGHTSAC_CACHE at a larger disk, or make room. What no run is using in that folder can be "
        "deleted."
    )


def _root() -> Path:
    return cache_root().absolute() / "logs"


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]


@cache
def _reading_code() -> str:
    """What another version of lightsac has read is not trusted."""
    package = Path(__file__).parents[1]
    files = sorted(file for name in ("datasets", "tables") for file in (package / name).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
