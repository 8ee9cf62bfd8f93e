"""CSV and TSV, as programs and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from lightsac.core.errors import UserError
from lightsac.datasets.readers.csv_header import PADDING, find_header
from lightsac.datasets.readers.number_text import find_decimal
from lightsac.datasets.readers.table import CHUNK_BYTES, Chunk, Table
from lightsac.datasets.readers.text import TextFile


class CsvTable(Table):
    """Every cell is read as text, so that no type is guessed from the first rows."""

    def __init__(
        self,
        path: Path,
        encoding: str | None = None,
        delimiter: str | None = None,
        decimal: str | None = None,
        header_line: int | None = None,
    ) -> None:
        super().__init__(path)
        self.file = TextFile(path, encoding)
        self.header = find_header(self.file, delimiter, header_line)
        self.columns = [name for name in self.header.names if name]
        self.decimal = decimal
        self._skipped = Counter({"above the header": self.header.above, "of units": int(self.header.units)})
        self._dropped_records: list[int] = []
        self._ragged: Any = None

    def expected_rows(self, wanted: list[str]) -> int:
        return self.file.expected_lines

    def chunks(self, wanted: list[str]) -> Iterator[Chunk]:
        places = [self.header.names.index(name) for name in wanted]
        records = 0
        for batch in self._batches(places):
            cells = [pc.utf8_trim(column, PADDING) for column in batch.columns]
            empty = _all(pc.equal(column, "") for column in cells)
            repeated = _all(map(pc.equal, cells, wanted))
            self._skipped["with no value in any column that is used"] += int(empty.sum())
            self._skipped["that repeat the header"] += int(repeated.sum())
            if (drop := empty | repeated).any():
                self._dropped_records += (records + np.flatnonzero(drop)).tolist()
                cells = [column.filter(~drop) for column in cells]
            records += len(batch)
            self.decimal = self.decimal or self._find_decimal(cells)
            yield dict(zip(wanted, cells, strict=True))
        if skipped := ", ".join(f"{count:,} {why}" for why, count in self._skipped.items() if count):
            self.notes.append(f"Lines skipped in {self.path.name}: {skipped}.")

    def locate(self, row: int) -> str:
        for dropped in self._dropped_records:
            row += dropped <= row
        width = len(self.header.names)
        lines = (line for line, cells in self._records() if len(cells) in (0, width))
        return f"line {next(islice(lines, row, None), self.header.line + row + 1)}"

    def _find_decimal(self, cells: list[pa.Array]) -> str | None:
        decimal, doubtful = find_decimal(pa.concat_arrays(cells))
        if doubtful and self.header.delimiter == ";":
            raise UserError(
                f"{self.path}: {doubtful} can be a decimal or have a thousands separator, and no other "
                "number tells which. Set data.decimal=point or data.decimal=comma."
            )
        return "point" if doubtful and "." in doubtful else decimal

    def _batches(self, places: list[int]) -> Iterator[pa.RecordBatch]:
        names = [str(place) for place in range(len(self.header.names))]
        # Python decodes, so that a stray byte far down in a column of remarks stops nothing.
        with self.file.open() as text:
            for _ in range(self.header.line):
                text.readline()
            options = {
                "read_options": arrow_csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=64 * CHUNK_BYTES
                ),
                "parse_options": arrow_csv.ParseOptions(
                    delimiter=self.header.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=self._on_ragged_row,
                ),
                "convert_options": arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[names[place] for place in places],
                ),
            }
            while block := self._next_block(text):
                try:
                    yield from arrow_csv.read_csv(pa.py_buffer(block.encode()), **options).to_batches()
                except pa.ArrowInvalid:
                    if self._ragged is None:
                        raise
                    raise self._ragged_error() from None

    def _next_block(self, text: Any) -> str:
        """Whole records. Arrow's own streaming reads far ahead, which would hold much of the file."""
        block = text.read(CHUNK_BYTES) + text.readline()
        # A quote opens a cell only at its start, so an inch sign inside a cell opens nothing.
        quoted = re.compile(rf'(?<![^{re.escape(self.header.delimiter)}\r\n])"(?:[^"]+|"")*+("?)')
        while '"' in block and "" in quoted.findall(block)[-1:]:
            more = text.read(CHUNK_BYTES // 16) + text.readline()
            if not more or len(block) > 4 * CHUNK_BYTES:
                start = block[list(quoted.finditer(block))[-1].start() :][:40]
                raise UserError(f"{self.path}: the quote that opens {start!r} is never closed. Close it.")
            block += more
        return block

    def _on_ragged_row(self, row: Any) -> str:
        text = row.text.strip(PADDING + self.header.delimiter)
        is_remark = row.actual_columns == 1 and text[:1].isalpha() and " " in text
        if text and not text.startswith("#") and not is_remark:
            self._ragged = row
            return "error"
        self._skipped["of remarks" if text else "with no value in any column that is used"] += 1
        return "skip"

    def _ragged_error(self) -> UserError:
        cells = next(csv.reader([self._ragged.text], delimiter=self.header.delimiter))
        line = next((line for line, record in self._records() if record == cells), "?")
        return UserError(
            f"{self.path}, line {line}: {self._ragged.text[:60]!r} has {len(cells)} cells where the other "
            f"rows have {len(self.header.names)}. Mend or remove that line, or set data.delimiter."
        )

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """A slow second pass that knows line numbers, made only to report a fault."""
        with self.file.open() as text:
            reader = csv.reader(text, delimiter=self.header.delimiter)
            yield from ((reader.line_num, cells) for cells in reader if reader.line_num > self.header.line)


def _all(masks: Any) -> np.ndarray:
    return reduce(pc.and_, masks).to_numpy(zero_copy_only=False)
