"""Where the shipped configs and the cache are, and how files are written safely."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds conf/ and sweeps/ inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "conf" / "config.yaml").exists() else _PACKAGE.parent
CONF = _ROOT / "conf"
SWEEPS = _ROOT / "sweeps"


def cache_root() -> Path:
    return Path(os.environ.get("LIGHTSAC_CACHE") or "~/.cache/lightsac").expanduser()


def config_options() -> dict[str, list[str]]:
    """Each shipped config group with its options."""
    folders = {name: CONF / name for name in ("algo", "env", "data", "net", "rewards", "callbacks", "experiment")}
    return {
        group: sorted(
            file.relative_to(folder).with_suffix("").as_posix()
            for file in folder.rglob("*.yaml")
            if not file.name.startswith("_")
        )
        for group, folder in folders.items()
    } | {"sweep": sorted(file.stem for file in SWEEPS.glob("*.yaml"))}


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """After a kill or a full disk at any moment, `path` holds the old content or the new, whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
