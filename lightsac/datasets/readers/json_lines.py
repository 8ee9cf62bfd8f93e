"""JSON, parsed by DuckDB: one object for each step, or RLlib's one for each batch of steps."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from lightsac.core.errors import UserError
from lightsac.datasets.readers import rllib
from lightsac.datasets.readers.shard import BLOCK_BYTES, CellBlock, Shard, flat_columns
from lightsac.datasets.readers.text import LONGEST_LINE, TextFile
from lightsac.tables.sql import literal, query, scalar

_BLANK = " \t\r\n\x1a\0\ufeff"
_REMARKS = ("#", "//", "```")
_SAMPLE_SIZE = 1 << 20  # the keys in this much text are the columns
Leaf = tuple[tuple[str, ...], Any]  # the keys that lead to a value, and its type with every scalar as text


class JsonShard(Shard):
    def __init__(self, file: TextFile) -> None:
        super().__init__(file.path)
        self.file = file
        self._seen_keys: set[str] = set()
        with file.open() as text:
            self._is_array = next(filter(None, map(_content, file.lines(text))), "").startswith("[")
        sample = next(self._records(_SAMPLE_SIZE), pa.array(["{}"]))
        structure = json.loads(query("SELECT json_group_structure(line::JSON) FROM t", _table(sample))[0][0].as_py())
        self._first_keys = set(self._seen_keys)
        self._leaves = {".".join(keys): (keys, kind) for keys, kind in _leaves(structure, ())}
        self._batched = scalar("line ->> 'type'", line=sample[0].as_py()) in rllib.BATCH_TYPES
        if self._batched:
            self._leaves = rllib.step_columns(self._leaves, self.path)
            self.roles = rllib.roles(list(self._leaves))
        self.columns = list(self._leaves)

    def expected_rows(self, wanted: list[str]) -> int:
        return self.file.expected_lines

    def blocks(self, wanted: list[str]) -> Iterator[CellBlock]:
        self.skipped.clear()
        for lines in self._records(BLOCK_BYTES * (1 + len(self.columns) // 256)):
            block = self._extract(lines, wanted)
            yield rllib.unbatch(block, self.path) if self._batched else block
        if late := sorted(self._seen_keys - self._first_keys):
            self.format_notes = [
                f"Keys that first appear far down in {self.path.name} are not used: "
                f"{', '.join(late)}. To use one, put it on the first line too."
            ]

    def locate(self, row: int) -> str:
        return super().locate(row) if self._batched else self._place(row)

    def _place(self, record: int) -> str:
        if self._is_array:
            return f"item {record} (counting from 0)"
        with self.file.open() as text:
            filled = (number for number, line in enumerate(text, 1) if _content(line))
            return f"line {next(islice(filled, record, None))}"

    def _records(self, size: int) -> Iterator[pa.Array]:
        """The text of whole objects, checked."""
        count = 0
        with self.file.open() as text:
            while piece := self.file.piece(text, LONGEST_LINE if self._is_array else size):
                every = piece.removesuffix("\n").split("\n")
                lines = pa.array(filter(None, map(_content, every)), pa.string())
                self.skipped["empty or of remarks"] += len(every) - len(lines)
                if self._is_array:
                    lines = self._items("\n".join(lines.to_pylist()))
                if len(lines):
                    self._check(lines, count)
                    yield lines
                count += len(lines)

    def _items(self, array: str) -> pa.Array:
        if len(array) >= LONGEST_LINE or not scalar("json_valid(text)", text=array):
            raise UserError(
                f"{self.path} cannot be read: it begins as a JSON array, but is not a whole one of at most "
                f"{LONGEST_LINE >> 20} MB, the limit. Save it as JSON Lines, with one object on each line."
            )
        return query("SELECT unnest(line ->> '$[*]') FROM t", _table(pa.array([array])))[0].combine_chunks()

    def _check(self, lines: pa.Array, first: int) -> None:
        sql = """SELECT CASE WHEN line ^@ '{' AND json_valid(line) THEN json_keys(line) END, min(row)
            FROM t GROUP BY 1 ORDER BY 2"""
        found = query(sql, _table(lines).append_column("row", pa.array(np.arange(len(lines)))))
        for keys, row in zip(found[0].to_pylist(), found[1].to_pylist(), strict=True):
            if keys is None or len(set(keys)) < len(keys):
                raise UserError(
                    f"{self.path}, {self._place(first + row)}: {str(lines[row])[:60]!r} cannot be read"
                    f"{', as a key appears twice' if keys else ''}. JSON Lines holds one whole object per line."
                )
            self._seen_keys.update(keys)

    def _extract(self, lines: pa.Array, wanted: list[str]) -> CellBlock:
        # Keys that differ only in case, such as t and T, cannot share one of DuckDB's records.
        seen: Counter[str] = Counter()
        structures: dict[int, dict] = {}
        for name in wanted:
            (*parents, key), kind = self._leaves[name]
            level = structures.setdefault(seen[name.lower()], {})
            for parent in parents:
                level = level.setdefault(parent, {})
            level[key] = kind
            seen[name.lower()] += 1
        cells: CellBlock = {}
        for structure in structures.values():
            found = query(f"SELECT json_transform(line, {literal(json.dumps(structure))}) AS r FROM t", _table(lines))
            cells |= flat_columns(found)
        return {name: cells[".".join(("r", *self._leaves[name][0]))] for name in wanted}


def _table(lines: pa.Array) -> pa.Table:
    return pa.table({"line": lines})


def _content(line: str) -> str:
    line = line.strip(_BLANK)
    return "" if line.startswith(_REMARKS) else line


def _leaves(structure: Any, keys: tuple[str, ...]) -> Iterator[Leaf]:
    def as_text(kind: Any) -> Any:
        return [as_text(kind[0])] if isinstance(kind, list) else "VARCHAR"

    for key, kind in structure.items() if isinstance(structure, dict) else ():
        if isinstance(kind, dict):
            yield from _leaves(kind, (*keys, key))
        elif key:
            yield (*keys, key), as_text(kind)
