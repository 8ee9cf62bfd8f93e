"""JSON with one object for each row: one on each line, or one array of them. DuckDB parses it."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from lightsac.core.errors import UserError
from lightsac.settings.data import FileSettings
from lightsac.tables.sql import literal, query, scalar
from lightsac.tables.table import SAMPLE_ROWS, Cells, Table, flat_columns
from lightsac.tables.text_file import LONGEST_LINE, TextFile

BATCH_BYTES = 1 << 20
_IS_RECORD = """CASE WHEN line ^@ '{' AND json_valid(line)
    THEN list_unique(json_keys(line)) = len(json_keys(line)) ELSE false END"""
Leaf = tuple[tuple[str, ...], Any]  # the keys that lead to a value, and its type with every scalar as text


class JsonTable(Table):
    def __init__(self, path: Path, settings: FileSettings) -> None:
        self.path, self.file = path, TextFile(path, settings.encoding)
        with self.file.open() as text:
            self._is_array = next(filter(None, map(_content, text)), "").startswith("[")
        self.leaves: dict[str, Leaf] = {}
        self._first, self._count = pa.array([], pa.string()), 0
        for records in self._batches():
            self._check(records)
            if not self._count:
                self._first = records[:SAMPLE_ROWS]
            if not self._count or settings.follows("late_keys"):
                structure = query("SELECT json_group_structure(line::JSON) FROM t", pa.table({"line": records}))
                for keys, kind in _leaves(json.loads(structure[0][0].as_py()), ()):
                    self.leaves.setdefault(".".join(keys), (keys, kind))
            self._count += len(records)
        super().__init__(path, list(self.leaves))
        if not self._is_array:
            self.skipped["empty or of remarks"] = max(self._lines - self._count, 0)

    def expected_rows(self, wanted: list[str]) -> int:
        return self._count

    def read(self, wanted: list[str]) -> dict[str, Cells]:
        batches = [self._extract(records, wanted) for records in self._batches()]
        return {name: pa.chunked_array([part for one in batches for part in one[name].chunks]) for name in wanted}

    def sample(self, name: str) -> Cells:
        return self._extract(self._first, [name])[name]

    def locate(self, row: int) -> str:
        if self._is_array:
            return f"item {row} (counting from 0)"
        with self.file.open() as text:
            filled = (number for number, line in enumerate(text, 1) if _content(line))
            return f"line {next(islice(filled, row, None))}"

    def _batches(self) -> Iterator[pa.Array]:
        """The text of each record."""
        self._lines = 0
        with self.file.open() as text:
            while lines := text.readlines(LONGEST_LINE if self._is_array else BATCH_BYTES):
                self._lines += len(lines)
                records = list(filter(None, map(_content, lines)))
                batch = self._items("\n".join(records)) if self._is_array else pa.array(records, pa.string())
                if len(batch):
                    yield batch

    def _items(self, array: str) -> pa.Array:
        if len(array) >= LONGEST_LINE or not scalar("json_valid(text)", text=array):
            raise UserError(
                f"{self.path} cannot be read: it begins as a JSON array, but is not a whole one of at most "
                f"{LONGEST_LINE >> 20} MB, the limit. Save it as JSON Lines, with one object on each line."
            )
        return query("SELECT unnest(line ->> '$[*]') FROM t", pa.table({"line": [array]}))[0].combine_chunks()

    def _check(self, records: pa.Array) -> None:
        row = query(f"SELECT {_IS_RECORD} FROM t", pa.table({"line": records}))[0].index(False).as_py()
        if row >= 0:
            raise UserError(
                f"{self.path}, {self.locate(self._count + row)}: {str(records[row])[:60]!r} cannot be read. "
                "JSON Lines holds one whole object on each line, in which no key appears twice."
            )

    def _extract(self, records: pa.Array, wanted: list[str]) -> dict[str, Any]:
        # Keys that differ only in case, such as t and T, cannot share one of DuckDB's records.
        seen: Counter[str] = Counter()
        structures: dict[int, dict] = {}
        for name in wanted:
            (*parents, key), kind = self.leaves[name]
            level = structures.setdefault(seen[name.lower()], {})
            for parent in parents:
                level = level.setdefault(parent, {})
            level[key] = kind
            seen[name.lower()] += 1
        cells: dict[str, Cells] = {}
        for structure in structures.values():
            sql = f"SELECT json_transform(line, {literal(json.dumps(structure))}) AS r FROM t"
            cells |= flat_columns(query(sql, pa.table({"line": records})))
        return {name: cells[f"r.{name}"] for name in wanted}


def _content(line: str) -> str:
    line = line.strip(" \t\r\n\x1a\0\ufeff")
    return "" if line.startswith(("#", "//", "```")) else line


def _leaves(structure: dict[str, Any], keys: tuple[str, ...]) -> Iterator[Leaf]:
    def as_text(kind: Any) -> Any:
        return [as_text(kind[0])] if isinstance(kind, list) else "VARCHAR"

    if not isinstance(structure, dict):  # of objects without keys
        return
    for key, kind in structure.items():
        if isinstance(kind, dict):
            yield from _leaves(kind, (*keys, key))
        elif key:
            yield (*keys, key), as_text(kind)
