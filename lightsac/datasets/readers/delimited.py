"""CSV and TSV. DuckDB splits the text; this tells the data from the titles, remarks and totals around it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightsac.core.errors import UserError
from lightsac.datasets.readers.header import PADDING, SEARCHED_LINES, find_header
from lightsac.datasets.readers.shard import BLOCK_BYTES, CellBlock, Cells, Shard
from lightsac.datasets.readers.text import TextFile
from lightsac.tables.number_text import find_decimal
from lightsac.tables.sql import split_records

_EMPTY = "with no value in any column that is used"
_TOTAL = r"(?i)^\W*((grand |sub)?totals?|sum|summe|gesamt|average|avg|mean|mittelwert|m(in|ax)(imum)?|count)\W*$"


class DelimitedShard(Shard):
    """Every cell is read as text, so that no type is guessed from the first rows."""

    def __init__(
        self, file: TextFile, delimiter: str | None = None, decimal: str | None = None, header_line: int | None = None
    ) -> None:
        super().__init__(file.path)
        self.file, self.decimal = file, decimal
        header = find_header(self._first_lines(header_line or 0), delimiter, header_line)
        if header is None:
            raise UserError(
                f"{file.path} has no header: a line of column names, as many as its rows have cells. Add one "
                "such as obs_0,obs_1,action,reward,done or set data.delimiter and data.header_line."
            )
        self.header = header
        self.columns = [name for name in header.names if name]
        self.units = {name: unit for name, unit in zip(header.names, header.units, strict=False) if unit.strip("-")}

    def expected_rows(self, wanted: list[str]) -> int:
        return self.file.expected_lines

    def blocks(self, wanted: list[str]) -> Iterator[CellBlock]:
        place_of = {name: place for place, name in enumerate(self.header.names)}
        self.skipped = Counter({"above the header": self.header.above, "of units": int(bool(self.header.units))})
        self._dropped_records: list[int] = []
        records = 0
        for piece in self._pieces():
            first, *cells = self._split(piece, [0, *(place_of[name] for name in wanted)])
            if (drop := self._not_data(first, cells, wanted)).any():
                self._dropped_records += (records + np.flatnonzero(drop)).tolist()
                cells = [column.filter(~drop) for column in cells]
            records += len(first)
            self.decimal = self.decimal or self._find_decimal(cells)
            yield dict(zip(wanted, cells, strict=True))

    def first_cells(self, name: str) -> Cells:
        place = self.header.names.index(name)
        return pa.array([row[place] for row in self.header.first_rows if place < len(row)], pa.string())

    def locate(self, row: int) -> str:
        for dropped in self._dropped_records:
            row += dropped <= row
        width = len(self.header.names)
        lines = (line for line, cells in self._records() if len(cells) >= width and not any(cells[width:]))
        return f"line {next(islice(lines, row, None), self.header.line + row + 1)}"

    def _first_lines(self, skipped: int) -> list[str]:
        lines, size = [], 0
        with self.file.open() as text:
            for line in islice(self.file.lines(text), skipped + SEARCHED_LINES):
                lines.append(line)
                if (size := size + len(line)) > 1 << 20 and len(lines) > skipped + 10:
                    break
        return lines

    def _pieces(self) -> Iterator[str]:
        """Whole records. DuckDB cannot open the file itself: it knows few encodings and refuses mixed line ends."""
        size = BLOCK_BYTES * (1 + len(self.columns) // 256)  # so that the cost per column stays small beside its rows
        with self.file.open() as text:
            for _ in islice(self.file.lines(text), self.header.line):
                pass
            while piece := self.file.piece(text, size):
                more, quotes = [], piece.count('"') if '"' in piece else 0
                for line in islice(self.file.lines(text), SEARCHED_LINES * (quotes % 2)):  # a cell over several lines
                    more.append(line)
                    if (quotes := quotes + line.count('"')) % 2 == 0:
                        break
                yield piece + "".join(more)

    def _split(self, piece: str, places: list[int]) -> list[pa.Array]:
        table, misfits = split_records(piece, self.header.delimiter, len(self.header.names), places)
        loose = {line.strip("\n") for line, why in misfits if why == "UNQUOTED VALUE"}
        if loose and not any("\n" in line or line.count('"') % 2 for line in loose):  # as in: "Main" valve
            piece = "\n".join(self._requoted(line) if line in loose else line for line in piece.split("\n"))
            table, misfits = split_records(piece, self.header.delimiter, len(self.header.names), places)
        for line, why in misfits:
            self._skip(line.strip("\n"), why)
        if piece.startswith("\n") or "\n\n" in piece:
            self.skipped[_EMPTY] += piece.split("\n")[:-1].count("")
        return [
            (column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()).fill_null("")
            for column in table.columns
        ]

    def _requoted(self, line: str) -> str:
        writer = csv.writer(text := io.StringIO(), delimiter=self.header.delimiter, lineterminator="")
        writer.writerow(self._cells(line))
        return text.getvalue()

    def _cells(self, line: str) -> list[str]:
        return next(csv.reader([line], delimiter=self.header.delimiter), [])

    def _skip(self, line: str, why: str) -> None:
        if why == "UNQUOTED VALUE":
            raise UserError(f"{self.path}: a quote in the row that begins {line[:40]!r} is never closed. Close it.")
        text, cells = line.strip(PADDING + self.header.delimiter), self._cells(line)
        is_remark = text.startswith(("#", "```")) or (len(cells) == 1 and text[:1].isalpha() and " " in text)
        if text and not is_remark:
            number = next((number for number, record in self._records() if record == cells), "?")
            raise UserError(
                f"{self.path}, line {number}: {line[:60]!r} has {len(cells)} cells where the other "
                f"rows have {len(self.header.names)}. Mend or remove that line, or set data.delimiter."
            )
        self.skipped["of remarks" if text else _EMPTY] += 1

    def _not_data(self, first: pa.Array, cells: list[pa.Array], wanted: list[str]) -> np.ndarray:
        drop = np.zeros(len(first), bool)
        for why, texts in {_EMPTY: [""] * len(wanted), "that repeat the header": wanted}.items():
            rows = np.arange(len(first))
            for column, text in zip(cells, texts, strict=True):
                if len(rows):
                    rows = rows[_mask(pc.equal(pc.utf8_trim(column.take(rows), PADDING), text))]
            self.skipped[why] += len(rows)
            drop[rows] = True
        # Among numbers or dates such a word is no value. Among other words it can be one.
        if any(re.search(r"\d|^$", row[0]) for row in self.header.first_rows[:1]):
            totals = _mask(pc.match_substring_regex(first, _TOTAL)) & ~drop
            self.skipped["of totals"] += int(totals.sum())
            drop |= totals
        return drop

    def _find_decimal(self, cells: list[pa.Array]) -> str | None:
        decimal, doubtful = find_decimal(pa.concat_arrays(cells))
        if doubtful and self.header.delimiter == ";":
            raise UserError(
                f"{self.path}: {doubtful} can be a decimal or have a thousands separator, and no other "
                "number tells which. Set data.decimal=point or data.decimal=comma."
            )
        return "point" if doubtful and "." in doubtful else decimal

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """A slow second pass that knows line numbers, made only to report a fault."""
        with self.file.open() as text:
            reader = csv.reader(text, delimiter=self.header.delimiter)
            try:
                yield from ((reader.line_num, cells) for cells in reader if reader.line_num > self.header.line)
            except csv.Error:
                return


def _mask(flags: pa.Array) -> np.ndarray:
    return flags.to_numpy(zero_copy_only=False)
