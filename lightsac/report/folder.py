"""A report's folder, in which only what a report wrote, and nobody has changed since, is ever replaced."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from lightsac.core.errors import UserError
from lightsac.core.migration.reports import is_from_an_unlisted_report
from lightsac.core.paths import atomic_write
from lightsac.core.text import listed

LIST = ".lightsac-report.json"  # each file's name, with the hashes that it may have


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """All of them, or none if one would replace the user's work."""
    try:
        written = _read_list(folder)
        new = {name: _hash(content) for name, content in files.items()}
        old = {name: _hash_of(folder / name) for name in files if os.path.lexists(folder / name)}
        foreign = [name for name, found in old.items() if found not in (new[name], *written.get(name, ()))]
        if foreign:
            raise UserError(
                f"The report would replace {listed(foreign, 6)} in {folder}, which lightsac did not write, or which "
                "changed since. Nothing was written. Give another folder with --out, or move those files away."
            )
        (folder / "paper").mkdir(parents=True, exist_ok=True)
        # Both at first, so that a report that is killed halfway still knows its files.
        _write_list(folder, written | {name: [new[name], old.get(name, new[name])] for name in files})
        for name, content in files.items():
            with atomic_write(folder / name) as file:
                file.write(content)
        _write_list(folder, written | {name: [new[name]] for name in files})
    except OSError as error:
        raise UserError(
            f"Cannot write the report to {folder}: {error.strerror}. Give another folder with --out."
        ) from error


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _hash_of(path: Path) -> str:
    """Empty for a link or a folder, which no report makes."""
    return _hash(path.read_bytes()) if path.is_file() and not path.is_symlink() else ""


def _read_list(folder: Path) -> dict[str, list[str]]:
    try:
        return dict(json.loads((folder / LIST).read_bytes()))
    except (ValueError, TypeError):
        return {}
    except FileNotFoundError:
        earlier = [path for pattern in ("report.*", "curves.*", "paper/*") for path in folder.glob(pattern)]
        return {
            path.relative_to(folder).as_posix(): [_hash_of(path)]
            for path in earlier
            if not path.is_symlink() and is_from_an_unlisted_report(path, folder)
        }


def _write_list(folder: Path, written: dict[str, list[str]]) -> None:
    with atomic_write(folder / LIST) as file:
        file.write(json.dumps(written, indent=1, sort_keys=True).encode())
