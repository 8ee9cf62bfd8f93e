"""How the command line's Trainer saves and loads: atomically, with no copy in memory, and without pickled objects."""

import io
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import CheckpointIO

from lightsac.core import checkpoint as checkpoints
from lightsac.core.errors import notice


class AtomicCheckpointIO(CheckpointIO):
    def __init__(self) -> None:
        self.after_saving: dict[Path, Callable[[], None]] = {}
        self.without_secrets: Callable[[dict[str, Any]], dict[str, Any]] = dict

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        for name, state in list(checkpoint.get("callbacks", {}).items()):
            if not _loads_safely(state):
                notice(f"The state of {name} is not saved. Its state_dict may hold tensors, numbers, text and lists.")
                del checkpoint["callbacks"][name]
        checkpoints.write(self.without_secrets(checkpoint), Path(path))
        if after := self.after_saving.get(Path(path)):
            after()

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        return checkpoints.read(path)

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)


def _loads_safely(state: Any) -> bool:
    try:
        torch.serialization.save(state, buffer := io.BytesIO())
        torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
    except (pickle.PickleError, TypeError, AttributeError):
        return False
    return True
