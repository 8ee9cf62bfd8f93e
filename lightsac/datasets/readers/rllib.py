"""RLlib's offline data: a batch of steps on each line, with observations packed as compressed pickles."""

import base64
import math
import pickletools
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightsac.core.errors import UserError
from lightsac.core.text import listed
from lightsac.datasets.readers.shard import CellBlock, Cells

BATCH_TYPES = ("SampleBatch", "MultiAgentBatch")
LARGEST_ARRAY = 1 << 30
_PACKED = "BCJNG"  # how an LZ4 frame begins in base64


def step_columns(leaves: dict[str, Any], path: Path) -> dict[str, Any]:
    """A line's columns, without the keys that describe the batch."""
    policies = sorted({keys[1] for keys, _ in leaves.values() if keys[0] == "policy_batches"})
    if len(policies) > 1:
        raise UserError(f"{path} holds the steps of several policies ({listed(policies)}). Write one to each file.")
    prefix = f"policy_batches.{policies[0]}." if policies else ""
    return {name.removeprefix(prefix): leaf for name, leaf in leaves.items() if name not in ("type", "count")}


def roles(columns: list[str]) -> dict[str, Any]:
    """Agents that share a policy also share the episode's id."""
    return {"episode": ["eps_id", "agent_index"]} if {"eps_id", "agent_index"} <= set(columns) else {}


def unbatch(block: CellBlock, path: Path) -> CellBlock:
    steps: CellBlock = {}
    lengths = {}
    for name, cells in block.items():
        if is_packed(cells):
            arrays = unpack(cells, f"{path}, column {name}")
            steps[name], lengths[name] = np.concatenate(arrays), [len(array) for array in arrays]
        elif isinstance(cells, pa.ListArray):
            steps[name], lengths[name] = cells.flatten(), pc.list_value_length(cells).to_pylist()
        if name not in steps or lengths[name] != next(iter(lengths.values())):
            raise UserError(f"{path}: in each batch, {name} needs one entry for each step. Mend or remove that line.")
    return steps


def is_packed(cells: Cells) -> bool:
    return isinstance(cells, pa.StringArray) and len(cells) > 0 and str(cells[0]).startswith(_PACKED)


def unpack(cells: Any, where: str) -> list[np.ndarray]:
    try:
        return [_array_in(text or "") for text in cells.to_pylist()]
    except (ValueError, OSError) as error:
        raise UserError(
            f"{where} holds pickled objects other than plain arrays of up to {LARGEST_ARRAY >> 30} GB, and loading "
            "those can run code. Write the data again with RLlib's output_compress_columns=[]."
        ) from error


def _array_in(text: str) -> np.ndarray:
    """Nothing is unpickled. The pickle is only listed, and an array's type, shape and bytes are picked from it."""
    with pa.input_stream(pa.py_buffer(base64.b64decode(text)), compression="lz4") as stream:
        pickled = bytearray()
        while len(pickled) < LARGEST_ARRAY and (part := stream.read(1 << 20)):
            pickled += part
    operations: list[tuple[str, Any]] = [(code.name, value) for code, value, _ in pickletools.genops(bytes(pickled))]
    words = [value for _, value in operations if isinstance(value, str)]
    types = [word for word in words if re.fullmatch(r"[biuf][1248]", word)]
    buffers = [value for _, value in operations if isinstance(value, bytes | bytearray) and value != b"b"]
    shapes: list[list[int]] = []
    whole_numbers: list[int] = []
    for name, value in operations:
        if name in ("TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"):
            shapes.append(whole_numbers[-int(name[5:] or 0) :])
        whole_numbers = [*whole_numbers, value] if name.startswith("BININT") else []
    by_column = "F" in words or "K" in words or [name for name, _ in operations].count("NEWTRUE") > 1
    if (
        len(types) != 1
        or len(buffers) != 1
        or by_column
        or ">" in words
        or {"EMPTY_DICT", "EMPTY_LIST"} & dict(operations).keys()
    ):
        raise ValueError("not one plain array")
    values = np.frombuffer(buffers[0], types[0])
    return values.reshape(next((shape for shape in shapes if shape and math.prod(shape) == len(values)), (0,)))
