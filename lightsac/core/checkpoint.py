"""The checkpoint format: a Lightning checkpoint with a `lightsac` entry, read without unpickling."""

import os
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from lightsac.core import migration, secrets
from lightsac.core.errors import UserError
from lightsac.core.paths import atomic_write


def find(path: str | os.PathLike) -> Path:
    """A checkpoint file, or a run folder's last one."""
    path = Path(path).expanduser()
    file = path / "checkpoints" / "last.ckpt" if path.is_dir() else path
    if not file.is_file():
        raise UserError(f"There is no checkpoint at {file}. Give a run's folder or a .ckpt file.")
    return file


def read(path: str | os.PathLike) -> dict[str, Any]:
    file = find(path)
    try:
        with zipfile.ZipFile(file) as archive:
            damaged = archive.testzip()
        # Mapped, so that loading a policy does not hold the replay buffer.
        checkpoint = None if damaged else torch.load(file, map_location="cpu", weights_only=True, mmap=True)
        version = checkpoint and checkpoint["lightsac"]["format_version"]
    except Exception as error:
        raise UserError(
            f"{file} is damaged or is not a lightsac checkpoint ({type(error).__name__}). Restore it from a copy."
        ) from error
    if not checkpoint or not isinstance(version, int):
        raise UserError(f"{file} is damaged: its content does not match its checksum. Restore it from a copy.")
    checkpoint = migration.current_checkpoint(checkpoint)
    checkpoint["hyper_parameters"] = secrets.revealed(checkpoint["hyper_parameters"])
    checkpoint["lightsac"]["policy"] = secrets.revealed(checkpoint["lightsac"]["policy"])
    return checkpoint


def of_weights(weights: dict[str, torch.Tensor]) -> dict[str, Any]:
    return {"state_dict": weights, "pytorch-lightning_version": metadata.version("lightning")}


def read_one_run(path: str | os.PathLike) -> dict[str, Any]:
    checkpoint = read(path)
    if checkpoint["lightsac"]["runs"] > 1:
        raise UserError(f"{path} holds several seeds. Give one of the seed-N folders in it.")
    return checkpoint


def write(checkpoint: dict[str, Any], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        try:
            torch.save(checkpoint, file)
        except RuntimeError as error:  # how torch reports a failed write
            raise OSError(f"could not write {path}: {error.__context__ or error}") from error
