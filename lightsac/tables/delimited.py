"""CSV and TSV. Arrow splits the text, and this tells the data from the titles, remarks and totals around it."""

import csv
import re
from abc import abstractmethod
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from lightsac.core.errors import UserError
from lightsac.settings.data import DELIMITER_NAMES, FileSettings
from lightsac.tables.column_names import Undecided
from lightsac.tables.header import PADDING, SEARCHED_LINES, Row, find_header, usual_width
from lightsac.tables.number_text import find_decimal
from lightsac.tables.table import Cells, Table, mask_of
from lightsac.tables.text_file import TextFile

DELIMITERS = (",", ";", "\t", "|", " ")
_EMPTY = "with no value in any column that is used"
_TOTAL = r"(?i)^\W*((grand |sub)?totals?|sum|summe|gesamt|average|avg|mean|mittelwert|m(in|ax)(imum)?|count)\W*$"
_BLOCK_BYTES = 1 << 25  # with smaller ones, a column's memory is not given back once it has been read
_DECIMAL_CELLS = 1 << 19  # so many are searched for a decimal mark at a time


class NoHeader(Undecided):
    width: int  # of the rows


class TextTable(Table):
    """Rows of text under a header. No type is guessed from the first of them."""

    def __init__(self, path: Path, rows: dict[str, list[Row]], settings: FileSettings) -> None:
        header = find_header(rows, settings.header_line, settings.header)
        if header is None and settings.header:
            raise UserError(f"data.header has {len(settings.header)} names, and the rows of {path} have another count.")
        if header is None:
            error = NoHeader(
                f"{path} has no header: a line of column names, as many as its rows have cells. Name its columns "
                "with 'data.header=[NAME,...]', or show the header with data.delimiter and data.header_line."
            )
            error.width = next((usual_width(rows[one]) for one in ";\t|, " if usual_width(rows.get(one, []))), 1)
            raise error
        super().__init__(path, [name for name in header.names if name])
        self.header, self.decimal = header, settings.decimal
        self.units = {name: unit for name, unit in zip(header.names, header.units, strict=False) if unit.strip("-")}
        self._dropped: list[np.ndarray] = []  # each time that rows were left out: their places before that

    @abstractmethod
    def _columns(self, places: list[int]) -> dict[int, pa.ChunkedArray]:
        """The cells below the header."""

    def read(self, wanted: list[str]) -> dict[str, Cells]:
        self.skipped = Counter({"above the header": self.header.above, "of units": int(bool(self.header.units))})
        self._dropped = []
        place_of = {name: place for place, name in enumerate(self.header.names)}
        columns = self._columns(sorted({0, *(place_of[name] for name in wanted)}))
        first = columns[0]
        cells = {name: columns.pop(place_of[name]) for name in wanted}
        drop = self._not_data(first, cells)
        if drop.any():
            self._dropped.append(np.flatnonzero(drop))
            for name in wanted:
                cells[name] = cells[name].filter(~drop)
        self.decimal = self.decimal or self._find_decimal(list(cells.values()))
        return cells

    def sample(self, name: str) -> Cells:
        place = self.header.names.index(name)
        return pa.array([row[place] for row in self.header.first_rows], pa.string())

    def record_of(self, row: int) -> int:
        """Its place among all rows below the header."""
        for dropped in reversed(self._dropped):
            row += int(np.count_nonzero(dropped - np.arange(len(dropped)) <= row))
        return row

    def _not_data(self, first: pa.ChunkedArray, cells: dict[str, pa.ChunkedArray]) -> np.ndarray:
        drop = np.zeros(len(first), bool)
        for why in (_EMPTY, "that repeat the header"):
            alike = np.ones(len(first), bool)
            for name, column in cells.items():
                if alike.any():
                    trimmed = pc.utf8_trim(column if alike.all() else column.filter(alike), PADDING)
                    alike[alike] = mask_of(pc.equal(trimmed, "" if why == _EMPTY else name.strip(PADDING)))
            self.skipped[why] += int(alike.sum())
            drop |= alike
        # Among numbers or dates such a word is no value. Among other words it can be one.
        if self.header.first_rows and re.search(r"\d|^$", self.header.first_rows[0][0]):
            totals = mask_of(pc.match_substring_regex(first, _TOTAL)) & ~drop
            self.skipped["of totals"] += int(totals.sum())
            drop |= totals
        return drop

    def _find_decimal(self, columns: list[pa.ChunkedArray]) -> str | None:
        rows = 1 + _DECIMAL_CELLS // len(columns)
        for start in range(0, len(columns[0]), rows):
            chunks = [chunk for column in columns for chunk in column[start : start + rows].chunks]
            decimal, doubtful = find_decimal(pa.concat_arrays(chunks))
            if doubtful and self.header.delimiter == ";":
                raise UserError(
                    f"{self.path}: {doubtful} can be a decimal or have a thousands separator, and no other "
                    "number tells which. Set data.decimal=point or data.decimal=comma."
                )
            if decimal or "." in (doubtful or ""):
                return decimal or "point"
        return None


class DelimitedTable(TextTable):
    def __init__(self, path: Path, settings: FileSettings) -> None:
        self.file = TextFile(path, settings.encoding)
        lines, size = [], 0
        with self.file.open() as text:
            for line in islice(text, (settings.header_line or 0) + SEARCHED_LINES):
                lines.append(line)
                size += len(line)
                if size > 1 << 20 and len(lines) > (settings.header_line or 0) + 10:
                    break
        given = DELIMITER_NAMES.get(settings.delimiter or "", settings.delimiter)
        super().__init__(path, {one: _rows(lines, one) for one in given or DELIMITERS}, settings)
        self._lines: list[int] | None = None  # of each record, if one runs over several

    def expected_rows(self, wanted: list[str]) -> int:
        return self.file.lines

    def locate(self, row: int) -> str:
        return f"line {self._line_of(self.record_of(row))}"

    def _line_of(self, record: int) -> int:
        return self._lines[record] if self._lines else self.header.line + record + 1

    def _columns(self, places: list[int]) -> dict[int, pa.ChunkedArray]:
        if self.file.lines <= self.header.line:
            return dict.fromkeys(places, pa.chunked_array([], pa.string()))
        misfits: dict[int, str] = {}

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            misfits[row.number - self.header.line - 1] = row.text
            return "skip"

        names = [str(place) for place in range(len(self.header.names))]
        table = arrow_csv.read_csv(
            pa.input_stream(self.path),
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=max(self.file.longest_line, _BLOCK_BYTES),
                skip_rows=self.header.line,
                column_names=names,
                encoding="utf8" if self.file.encoding == "utf_8" else self.file.encoding,
            ),
            arrow_csv.ParseOptions(
                delimiter=self.header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[place] for place in places],
                check_utf8=False,
            ),
        )
        try:
            table.validate(full=True)
        except pa.ArrowInvalid:
            raise self.file.not_text() from None
        if self.header.line + len(table) + len(misfits) < self.file.lines or any('"' in x for x in misfits.values()):
            self._lines = self._check_quotes()
        columns = dict(zip(places, table.columns, strict=True))
        del table
        self._settle(misfits, columns)
        return columns

    def _settle(self, misfits: dict[int, str], columns: dict[int, pa.ChunkedArray]) -> None:
        """Rows of another width are remarks, have spare delimiters at their end, or are refused."""
        width, kept = len(self.header.names), {}
        for record, line in misfits.items():
            cells = next(csv.reader([line], delimiter=self.header.delimiter), [])
            text = line.strip(PADDING + self.header.delimiter)
            if len(cells) > width and not any(cells[width:]):
                kept[record] = cells
            elif not text:
                self.skipped[_EMPTY] += 1
            elif text.startswith(("#", "```")) or (len(cells) == 1 and text[0].isalpha() and " " in text):
                self.skipped["of remarks"] += 1
            else:
                raise UserError(
                    f"{self.path}, line {self._line_of(record)}: {line[:60]!r} has {len(cells)} cells where the other "
                    f"rows have {width}. Mend or remove that line, or set data.delimiter."
                )
        self._dropped.append(np.array([record for record in misfits if record not in kept], int))
        if kept:
            fitting = np.setdiff1d(np.arange(len(columns[0]) + len(misfits)), list(misfits), assume_unique=True)
            order = np.argsort(np.append(fitting, list(kept)))
            for place, column in columns.items():
                added = pa.array([cells[place] for cells in kept.values()], pa.string())
                columns[place] = pa.chunked_array([*column.chunks, added]).take(order)

    def _check_quotes(self) -> list[int]:
        """A quote that is left open would swallow the rows below it. Returns the line of each record."""
        lines = [self.header.line]
        with self.file.open() as text:
            records = csv.reader(islice(text, self.header.line, None), delimiter=self.header.delimiter, strict=True)
            while True:
                try:
                    next(records)
                except StopIteration:
                    return lines[1:]
                except csv.Error:
                    line = self.header.line + records.line_num
                    if line > lines[-1] + 1 or line >= self.file.lines:  # and not just text after a closing quote
                        raise UserError(
                            f"{self.path}, line {lines[-1] + 1}: a quote is never closed. Close it."
                        ) from None
                lines.append(self.header.line + records.line_num)


def _rows(lines: list[str], delimiter: str) -> list[Row]:
    rows, reader = [], csv.reader(lines, delimiter=delimiter)
    with suppress(csv.Error):  # under a wrong delimiter, a quote can seem to run on for ever
        for row in reader:
            rows.append((reader.line_num, row))
    return rows
