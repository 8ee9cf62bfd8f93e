"""The delimiter and the header of a table, found from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

DELIMITERS = (",", ";", "\t", "|", " ")
PADDING = " \t\r\n\u00a0\u202f\u200b\ufeff\x1a\0\"'"
SEARCHED_LINES = 400
_WORD = re.compile(r"[^\W\d_]")
_NOT_A_NAME = re.compile(r"[-+−]?[\d.,]+e[-+−]?\d+|true|false|nan|-?inf|.*[;\t|].*|.*,", re.IGNORECASE)
_VALUE = re.compile(r"\W*\d[\W\de]*|nan|n/?a|null|-?inf|true|false", re.IGNORECASE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass
class Header:
    delimiter: str
    names: list[str]
    line: int  # the header's last line, counting from 1
    above: int  # how many non-empty rows come before it
    score: int  # how many of its cells look like names
    units: list[str] = field(default_factory=list)  # when `line` is a row of units under the names
    first_rows: list[list[str]] = field(default_factory=list)


def find_header(lines: list[str], delimiter: str | None, line: int | None) -> Header | None:
    """Under the delimiter that gives rows of data, and the most names above them."""
    found = [_header(lines, candidate, line) for candidate in ((delimiter,) if delimiter else DELIMITERS)]
    return max(filter(None, found), key=lambda header: (bool(header.first_rows), header.score), default=None)


def _header(lines: list[str], delimiter: str, line: int | None) -> Header | None:
    """The row with the most names among those as wide as the data. Titles have fewer, and data has none."""
    numbered = list(_rows(lines, delimiter))
    rows = [row for _, row in numbered]
    widths = Counter(len(row) for row in rows if len(row) > 1 and not row[0].startswith("#"))
    width = widths.most_common(1)[0][0] if widths else 0
    best, place = None, 0
    for index, (number, row) in enumerate(numbered):
        if (line and number != line) or (best and len(row) <= best.score):
            continue
        names = [cell.strip(PADDING) for cell in row]
        if delimiter == " " and names[:1] == ["#"]:
            del names[0]
        # Either the header or the rows may end in a spare delimiter.
        fits = len(names) in (width, width - 1) or (len(names) > width and not any(names[width:]))
        count = len({name for name in names if _is_name(name, delimiter)}) if fits else 0
        if count > (best.score if best else 1) or (line and width and len(names) == width):
            above = sum(1 for row in rows[:index] if "".join(row).strip())
            best, place = Header(delimiter, [*names, ""][:width], number, above, count), index
    if best is None or not best.names:
        return None
    below = rows[place + 1 :]
    best.names[0] = best.names[0].removeprefix("#").strip()  # as numpy.savetxt writes it
    if len(below) > 1 and _are_units(below[0]) and not _are_units(below[1]):
        best.line, best.units = best.line + 1, [cell.strip(PADDING + "()[]") for cell in below[0]]
    best.first_rows = [row for row in below[bool(best.units) :] if len(row) >= len(best.names)][:50]
    if not best.names[0] and best.first_rows and _DATE.match(best.first_rows[0][0]) and "time" not in best.names:
        best.names[0] = "time"  # a data frame's index
    return best


def _is_name(cell: str, delimiter: str) -> bool:
    return bool(_WORD.search(cell)) and not _NOT_A_NAME.fullmatch(cell) and not (delimiter == " " and "," in cell)


def _are_units(row: list[str]) -> bool:
    cells = [cell.strip(PADDING) for cell in row]
    return any(cells) and not any(_VALUE.fullmatch(cell) or "\n" in cell for cell in cells)


def _rows(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error:  # under a wrong delimiter, a quote can seem to run on for ever
        return
