"""Excel and OpenDocument workbooks. A sheet's cells are read as the text that they would be saved as."""

from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import pyarrow as pa

from lightsac.core.errors import UserError, did_you_mean, require
from lightsac.core.text import listed
from lightsac.settings.data import FileSettings
from lightsac.tables.delimited import TextTable
from lightsac.tables.header import SEARCHED_LINES
from lightsac.tables.number_text import find_decimal
from lightsac.tables.table import Table

LARGEST_WORKBOOK = 1 << 30


class Sheet(TextTable):
    def __init__(self, path: Path, title: str, rows: list[list[Any]], settings: FileSettings) -> None:
        self.title, self._rows = title, rows
        self.size = sum(isinstance(cell, float) for row in rows for cell in row), len(rows)
        texts = pa.array([cell for row in rows for cell in row if isinstance(cell, str)], pa.string())
        self._decimal = settings.decimal or find_decimal(texts)[0]
        first = rows[: (settings.header_line or 0) + SEARCHED_LINES]
        super().__init__(path, {",": [(at, list(map(self._text, row))) for at, row in enumerate(first, 1)]}, settings)
        self.decimal = self._decimal

    def expected_rows(self, wanted: list[str]) -> int:
        return len(self._rows)

    def locate(self, row: int) -> str:
        return f"sheet {self.title}, row {self.header.line + self.record_of(row) + 1}"

    def _columns(self, places: list[int]) -> dict[int, pa.ChunkedArray]:
        rows = self._rows[self.header.line :]
        return {place: pa.chunked_array([[self._text(row[place]) for row in rows]], pa.string()) for place in places}

    def _text(self, cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", "," if self._decimal == "comma" else ".")
        return " ".join(str(cell).splitlines())


def open_workbook(path: Path, settings: FileSettings) -> list[Table]:
    """The sheet with the most numbers, and all others with the same columns, as when each month has its own."""
    calamine = require("python_calamine", "excel")
    if is_zipfile(path):
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_WORKBOOK:
                raise UserError(f"{path} unpacks to more than {LARGEST_WORKBOOK >> 30} GB, the limit. Save it as CSV.")
    sheets, problems = [], []
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            titles = book.sheet_names
            if settings.sheet is not None and settings.sheet not in titles:
                close = did_you_mean(settings.sheet, titles)
                raise UserError(f"{path} has no sheet {settings.sheet!r}.{close} It has: {listed(titles)}.")
            visible = [one.name for one in book.sheets_metadata if one.visible == calamine.SheetVisibleEnum.Visible]
            usual = visible if visible and settings.follows("hidden_sheets") else titles
            for title in usual if settings.sheet is None else [settings.sheet]:
                rows = book.get_sheet_by_name(title).to_python(skip_empty_area=False)
                try:
                    sheets.append(Sheet(path, title, rows, settings))
                except UserError as error:
                    problems.append(error)
    except calamine.CalamineError as error:
        raise OSError(error) from error
    if not sheets:
        raise problems[0]
    largest = max(sheets, key=lambda sheet: sheet.size)
    chosen = {sheet.title: sheet for sheet in sheets if sheet.names == largest.names}
    left = [title if title in visible else f"{title} (hidden)" for title in titles if title not in chosen]
    if left and settings.sheet is None:
        largest.notes.append(f"Sheets not used in {path.name}: {listed(left)}. data.sheet chooses another.")
    return list(chosen.values())
