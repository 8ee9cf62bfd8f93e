"""Reading back what W&B has logged offline. It has no call of its own for that."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lightsac.core.errors import require

BLOCK, HEADER = 32 * 1024, 7
WHOLE, LAST = 1, 4  # the kinds of chunk that end a record


def records(folder: Path, run_id: str = "*") -> Iterator[Any]:
    """Of every part of the run. A file is a log of chunks that never straddle a block, and a kill may cut it short."""
    record = require("wandb.proto.wandb_internal_pb2", "wandb").Record
    for file in sorted(folder.glob(f"wandb/offline-*/run-{run_id}.wandb")):
        with file.open("rb") as log:
            log.seek(HEADER)
            message = b""
            while len(header := log.read(HEADER)) == HEADER:
                _, length, kind = struct.unpack("<IHB", header)
                chunk = log.read(length)
                message += chunk
                if kind in (WHOLE, LAST) and len(chunk) == length:
                    yield record.FromString(message)
                    message = b""
                if (room := -log.tell() % BLOCK) < HEADER:
                    log.read(room)


def history(folder: Path, run_id: str = "*") -> Iterator[dict[str, str]]:
    """Each logged row, with its values in JSON."""
    for record in records(folder, run_id):
        if record.history.item:
            yield {item.key or item.nested_key[0]: item.value_json for item in record.history.item}
