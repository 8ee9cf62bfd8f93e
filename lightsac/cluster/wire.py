"""How an Ape-X learner and its workers talk: tensors under keys of a torch.distributed store."""

import socket
from datetime import timedelta
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch.distributed import TCPStore

from lightsac.core.batch import Observation, Steps
from lightsac.core.errors import UserError

IN_FLIGHT = 2  # chunks that a worker may be ahead of the learner
PART_BYTES = 1 << 22  # the store limits the size of one value


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdigit() or int(port) > 65535:
        raise UserError(f"{address!r} is not an address. Write HOST:PORT, such as 127.0.0.1:29600.")
    return host, int(port)


def serve(address: str, key: str) -> tuple[TCPStore, str]:
    """Listens on that address only; left to itself, the store would listen on every interface."""
    host, port = split_address(address)
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        raise UserError(f"Cannot listen on {key}={address}: {error}. Pick another.") from error
    port = listener.getsockname()[1]
    store = TCPStore(host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
    return store, f"{host}:{port}"


def connect(address: str, seconds_to_connect: float, seconds_to_answer: float) -> TCPStore:
    store = TCPStore(*split_address(address), timeout=timedelta(seconds=seconds_to_connect))
    store.set_timeout(timedelta(seconds=seconds_to_answer))
    return store


def send(store: TCPStore, key: str, tensors: dict[str, Tensor]) -> None:
    # Copies, because safetensors refuses tensors that share their memory.
    data = safetensors.torch.save({name: x.clone(memory_format=torch.contiguous_format) for name, x in tensors.items()})
    parts = [data[start : start + PART_BYTES] for start in range(0, len(data), PART_BYTES)]
    for index, part in enumerate(parts):
        store.set(f"{key}/{index}", part)  # type: ignore[arg-type]
    store.set(key, str(len(parts)))


def receive(store: TCPStore, key: str) -> dict[str, Tensor]:
    """Waits for the key, and removes it."""
    keys = [f"{key}/{index}" for index in range(int(store.get(key)))]
    tensors = safetensors.torch.load(b"".join(store.get(part) for part in keys))
    for used in (*keys, key):
        store.delete_key(used)
    return tensors


def flatten(steps: Steps) -> dict[str, Tensor]:
    named: dict[str, Any] = steps._asdict()
    for side in ("observation", "next_observation"):
        named |= {f"{side}.{name}": x for name, x in named.pop(side)._asdict().items()}
    return {name: x for name, x in named.items() if x is not None}


def unflatten(named: dict[str, Any]) -> Steps:
    fields: Any = dict(named)
    for side in ("observation", "next_observation"):
        fields[side] = Observation(*(fields.get(f"{side}.{name}") for name in Observation._fields))
    return Steps(*(fields.get(name) for name in Steps._fields))
