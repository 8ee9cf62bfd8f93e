"""Excel and OpenDocument workbooks. A sheet is read as the delimited text that it would be saved as."""

import csv
import io
from pathlib import Path
from typing import Any, TextIO
from zipfile import ZipFile, is_zipfile

import pyarrow as pa

from lightsac.core.errors import UserError, did_you_mean, require
from lightsac.core.text import listed
from lightsac.datasets.readers.delimited import DelimitedShard
from lightsac.datasets.readers.shard import Shard
from lightsac.datasets.readers.text import TextFile
from lightsac.tables.number_text import find_decimal

LARGEST_WORKBOOK = 1 << 30


class SheetText(TextFile):
    def __init__(self, path: Path, rows: list[list[Any]], decimal: str | None) -> None:
        self.path, self.expected_lines = path, len(rows)
        self.numbers = sum(isinstance(cell, float) for row in rows for cell in row)
        texts = pa.array([cell for row in rows for cell in row if isinstance(cell, str)], pa.string())
        self.decimal = decimal or find_decimal(texts)[0]
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(self._spell, row) for row in rows)
        self._text = text.getvalue()

    def open(self) -> TextIO:
        return io.StringIO(self._text)

    def _spell(self, cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", "," if self.decimal == "comma" else ".")
        return " ".join(str(cell).splitlines())  # so that line numbers are row numbers


class SheetShard(DelimitedShard):
    is_sheet = True

    def __init__(self, text: SheetText, name: str, header_line: int | None) -> None:
        super().__init__(text, ",", text.decimal, header_line)
        self.name, self.size = name, (text.numbers, text.expected_lines)

    def locate(self, row: int) -> str:
        return f"sheet {self.name}, {super().locate(row).replace('line', 'row')}"


def open_workbook(
    path: Path, sheet: str | None = None, decimal: str | None = None, header_line: int | None = None
) -> list[Shard]:
    """The sheet with the most numbers, and all others with the same columns, as when each month has its own."""
    calamine = require("python_calamine", "excel")
    if is_zipfile(path):
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_WORKBOOK:
                raise UserError(f"{path} unpacks to more than {LARGEST_WORKBOOK >> 30} GB, the limit. Save it as CSV.")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if sheet is not None and sheet not in names:
                raise UserError(f"{path} has no sheet {sheet!r}.{did_you_mean(sheet, names)} It has: {listed(names)}.")
            texts = {
                name: SheetText(path, book.get_sheet_by_name(name).to_python(skip_empty_area=False), decimal)
                for name in names
                if sheet in (None, name)
            }
    except calamine.CalamineError as error:
        raise OSError(error) from error
    sheets, problems = [], []
    for name, text in texts.items():
        try:
            sheets.append(SheetShard(text, name, header_line))
        except UserError as error:
            problems.append(error)
    if not sheets:
        raise problems[0]
    largest = max(sheets, key=lambda found: found.size)
    chosen = [found for found in sheets if found.columns == largest.columns]
    if left := [name for name in texts if name not in [found.name for found in chosen]]:
        largest.format_notes.append(f"Sheets not used in {path.name}: {listed(left)}. data.sheet chooses another.")
    return list(chosen)
