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
from lightsac.datasets.readers.source import Source
from lightsac.settings.data import FileSettings
from lightsac.tables.arrays import ParquetTable
from lightsac.tables.json_records import JsonTable
from lightsac.tables.table import Cells, Table, is_text

LARGEST_ARRAY = 1 << 30
_BATCH_TYPES = ("SampleBatch", "MultiAgentBatch")
_PACKED = "BCJNG"  # how an LZ4 frame begins in base64


class PackedParquet(ParquetTable):
    """Any Parquet file. RLlib's has one step in a row, and may pack its arrays."""

    def read(self, wanted: list[str]) -> dict[str, Cells]:
        cells = super().read(wanted)
        return {
            name: np.stack(_unpack(column, f"{self.path}, column {name}")) if _is_packed(column) else column
            for name, column in cells.items()
        }


class BatchTable(Table):
    """The steps within each line."""

    def __init__(self, lines: JsonTable) -> None:
        policies = sorted({keys[1] for keys, _ in lines.leaves.values() if keys[0] == "policy_batches"})
        if len(policies) > 1:
            raise UserError(
                f"{lines.path} holds the steps of several policies ({listed(policies)}). Write one to each file."
            )
        self._lines, prefix = lines, f"policy_batches.{policies[0]}." if policies else ""
        self._keys = {name.removeprefix(prefix): name for name in lines.names if name not in ("type", "count")}
        super().__init__(lines.path, list(self._keys))

    def expected_rows(self, wanted: list[str]) -> int:
        return self._lines.expected_rows(wanted)

    def sample(self, name: str) -> Cells:
        return np.zeros(0)  # RLlib stores no dates

    def read(self, wanted: list[str]) -> dict[str, Cells]:
        batches: Any = self._lines.read([self._keys[name] for name in wanted])
        steps: dict[str, Cells] = {}
        lengths = {}
        for name in wanted:
            cells = batches.pop(self._keys[name])
            if _is_packed(cells):
                arrays = _unpack(cells, f"{self.path}, column {name}")
                steps[name], lengths[name] = np.concatenate(arrays), [len(array) for array in arrays]
            elif pa.types.is_list(cells.type):
                steps[name], lengths[name] = pc.list_flatten(cells), pc.list_value_length(cells).to_pylist()
            if name not in steps or lengths[name] != lengths[wanted[0]]:
                raise UserError(
                    f"{self.path}: in each batch, {name} needs one entry for each step. Mend or remove that line."
                )
        return steps


def open_json(path: Path, settings: FileSettings) -> Source:
    """Any JSON file. RLlib's says so in each line's `type`."""
    lines = JsonTable(path, settings)
    if "type" not in lines.names or str(lines.sample("type")[0]) not in _BATCH_TYPES:
        return Source([lines])
    source = Source([BatchTable(lines)])
    if {"eps_id", "agent_index"} <= set(source.names):  # agents that share a policy also share the episode's id
        source.roles["episode"] = ["eps_id", "agent_index"]
    return source


def _is_packed(cells: Cells) -> bool:
    return is_text(cells) and len(cells) > 0 and str(cells[0]).startswith(_PACKED)


def _unpack(cells: Any, where: str) -> list[np.ndarray]:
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
