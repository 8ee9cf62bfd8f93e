"""Parquet."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from lightsac.datasets.readers import rllib
from lightsac.datasets.readers.shard import BLOCK_BYTES, CellBlock, Cells, Shard, flat_columns


class ParquetShard(Shard):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with parquet.ParquetFile(path) as file:
            self.columns = list(flat_columns(file.schema_arrow.empty_table()))
            self._rows = file.metadata.num_rows
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            self._row_bytes = 1 + sum(group.total_byte_size for group in groups) // max(self._rows, 1)

    def expected_rows(self, wanted: list[str]) -> int:
        return self._rows

    def blocks(self, wanted: list[str]) -> Iterator[CellBlock]:
        size = min(1 << 15, 1 + BLOCK_BYTES * (1 + len(wanted) // 256) // self._row_bytes)
        with parquet.ParquetFile(self.path, buffer_size=1 << 16, pre_buffer=False) as file:
            for batch in file.iter_batches(size, columns=wanted, use_threads=False):
                cells = flat_columns(pa.Table.from_batches([batch]))
                yield {name: self._unpacked(name, cells[name]) for name in wanted}

    def _unpacked(self, name: str, cells: pa.Array) -> Cells:
        return np.stack(rllib.unpack(cells, f"{self.path}, column {name}")) if rllib.is_packed(cells) else cells
