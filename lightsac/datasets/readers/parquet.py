"""Parquet."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from lightsac.datasets.readers.table import CHUNK_BYTES, Chunk, Table, flat_columns


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with parquet.ParquetFile(path) as file:
            self.columns = flat_columns(file.schema_arrow.empty_table()).column_names
            self._rows = file.metadata.num_rows
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            self._row_bytes = 1 + sum(group.total_byte_size for group in groups) // max(self._rows, 1)

    def expected_rows(self, wanted: list[str]) -> int:
        return self._rows

    def chunks(self, wanted: list[str]) -> Iterator[Chunk]:
        size = min(1 << 15, 1 + 4 * CHUNK_BYTES // self._row_bytes)
        with parquet.ParquetFile(self.path, buffer_size=CHUNK_BYTES // 16, pre_buffer=False) as file:
            for batch in file.iter_batches(size, columns=wanted, use_threads=False):
                table = flat_columns(pa.Table.from_batches([batch]))
                yield {name: table[name].chunk(0) for name in wanted}
