"""JSON Lines: one object per step."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json

from lightsac.core.errors import UserError
from lightsac.datasets.readers.table import CHUNK_BYTES, Chunk, Table, flat_columns
from lightsac.datasets.readers.text import TextFile

_BLANK = " \t\r\n\x1a\0\ufeff"


class JsonLinesTable(Table):
    def __init__(self, path: Path, encoding: str | None = None) -> None:
        super().__init__(path)
        self.file = TextFile(path, encoding)
        self.columns = next((block.column_names for block in self._blocks()), [])

    def expected_rows(self, wanted: list[str]) -> int:
        return self.file.expected_lines

    def chunks(self, wanted: list[str]) -> Iterator[Chunk]:
        late: set[str] = set()
        for block in self._blocks():
            names = set(block.column_names)
            late |= names.difference(self.columns)
            yield {name: block[name].combine_chunks() if name in names else pa.nulls(len(block)) for name in wanted}
        if self._skipped:
            self.notes.append(f"Lines skipped in {self.path.name}: {self._skipped:,} empty or of remarks.")
        if late:
            self.notes.append(
                f"Keys that first appear far down in {self.path.name} are not used: "
                f"{', '.join(sorted(late))}. To use one, put it on the first line too."
            )

    def locate(self, row: int) -> str:
        with self.file.open() as text:
            filled = (number for number, line in enumerate(text, 1) if _content(line))
            return f"line {next(islice(filled, row, None))}"

    def _blocks(self) -> Iterator[pa.Table]:
        """Types are found block by block, so a column may hold 0 at first and 0.5 later."""
        rows = self._skipped = 0
        with self.file.open() as text:
            while block := text.readlines(CHUNK_BYTES):
                if lines := [stripped for line in block if (stripped := _content(line))]:
                    yield self._parse(lines, rows)
                    rows += len(lines)
                self._skipped += len(block) - len(lines)

    def _parse(self, lines: list[str], first_row: int) -> pa.Table:
        data = "\n".join(lines).encode()
        options = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        try:
            table = flat_columns(arrow_json.read_json(pa.py_buffer(data), options))
            if len(table) == len(lines):
                return table
        except pa.ArrowException:
            pass
        # Line by line, to name a broken line, or to read a column that mixes true with 1 as text.
        records = [self._record(line, row) for row, line in enumerate(lines, first_row)]
        names = dict.fromkeys(name for record in records for name in record)
        return pa.table({name: pa.array([row.get(name) for row in records], pa.string()) for name in names})

    def _record(self, line: str, row: int) -> dict[str, str | None]:
        def without_repeats(pairs: list[tuple[str, Any]]) -> dict:
            if len(dict(pairs)) < len(pairs):
                raise ValueError("a key appears twice")
            return dict(pairs)

        try:
            record = json.loads(line, object_pairs_hook=without_repeats)
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
        except ValueError as error:
            raise UserError(
                f"{self.path}, {self.locate(row)}: {line[:60]!r} cannot be read "
                f"({getattr(error, 'msg', error)}). JSON Lines holds one whole object per line."
            ) from error
        return dict(_as_text(record))


def _content(line: str) -> str:
    line = line.strip(_BLANK)
    return "" if line.startswith(("#", "//")) else line


def _as_text(record: dict, prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _as_text(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if value is None or isinstance(value, str) else json.dumps(value)
