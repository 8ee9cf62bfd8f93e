"""Which of a table's first rows names its columns."""

import re
from collections import Counter
from dataclasses import dataclass, field

from lightsac.tables.table import SAMPLE_ROWS

SPACES = " \t\r\n\u00a0\u202f\u200b\ufeff\x1a\0"
PADDING = SPACES + "\"'"
SEARCHED_LINES = 400
Row = tuple[int, list[str]]  # the line on which it ends, counting from 1, and its cells
_WORD = re.compile(r"[^\W\d_]")
_NOT_A_NAME = re.compile(r"[-+−]?[\d.,]+e[-+−]?\d+|true|false|nan|-?inf|.*[;\t|].*|.*,", re.IGNORECASE)
_VALUE = re.compile(r"\W*\d[\W\de]*|nan|n/?a|null|-?inf|true|false", re.IGNORECASE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass
class Header:
    delimiter: str
    names: list[str]
    line: int  # the header's last line, or 0 if the file has none
    above: int  # how many non-empty rows come before it
    score: int  # how many of its cells look like names
    units: list[str] = field(default_factory=list)  # when `line` is a row of units under the names
    first_rows: list[list[str]] = field(default_factory=list)
    is_data: bool = False  # it has numbers wherever the row below has them


def find_header(rows: dict[str, list[Row]], line: int | None, given: list[str] | None) -> Header | None:
    """`rows` are the first ones under each delimiter. The one is taken that gives data, and the most names above it."""
    if given and not line:
        found = [_given_header(some, delimiter, given) for delimiter, some in rows.items()]
    else:
        found = [_header(some, delimiter, line) for delimiter, some in rows.items()]
    best = max(filter(None, found), key=lambda header: (bool(header.first_rows), header.score), default=None)
    if best is None or (best.is_data and not line):
        return None
    if given:
        if len(best.names) < len(given) or any(best.names[len(given) :]):
            return None
        best.names[: len(given)] = given
    return best


def _given_header(numbered: list[Row], delimiter: str, names: list[str]) -> Header | None:
    width = usual_width(numbered) or 1
    rows = [(line, row) for line, row in numbered if len(row) == width and not any(row[len(names) :])]
    if not rows:
        return None
    first_rows = [row for _, row in rows[:SAMPLE_ROWS]]
    above = sum(1 for line, row in numbered if line < rows[0][0] and "".join(row).strip())
    return Header(delimiter, [""] * width, rows[0][0] - 1, above, width, first_rows=first_rows)


def _header(numbered: list[Row], delimiter: str, line: int | None) -> Header | None:
    """The row with the most names among those as wide as the data. Titles have fewer, and data has none."""
    rows, width = [row for _, row in numbered], usual_width(numbered)
    best, place = None, 0
    for index, (number, row) in enumerate(numbered):
        if (line and number != line) or (best and len(row) <= best.score):
            continue
        names = list(map(_name, row))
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
        best.line, best.units = best.line + 1, [cell.strip(PADDING + "()[]") for cell in below.pop(0)]
    best.first_rows = [row for row in below if len(row) >= len(best.names)][:SAMPLE_ROWS]
    if best.first_rows:
        best.is_data = any(_values(best.names)) and _values(best.names) == _values(best.first_rows[0][:width])
        if not best.names[0] and _DATE.match(best.first_rows[0][0]) and "time" not in best.names:
            best.names[0] = "time"  # a data frame's index
    return best


def usual_width(numbered: list[Row]) -> int:
    widths = Counter(len(row) for _, row in numbered if len(row) > 1 and not row[0].startswith("#"))
    return widths.most_common(1)[0][0] if widths else 0


def _name(cell: str) -> str:
    """Quotes around a name are no part of it, and others are."""
    name = cell.strip(SPACES)
    inner = name.strip(PADDING)
    return name if name[:1] not in "\"'" and name[-1] in inner else inner


def _is_name(cell: str, delimiter: str) -> bool:
    return bool(_WORD.search(cell)) and not _NOT_A_NAME.fullmatch(cell) and not (delimiter == " " and "," in cell)


def _values(row: list[str]) -> list[bool]:
    return [bool(_VALUE.fullmatch(cell.strip(PADDING))) for cell in row]


def _are_units(row: list[str]) -> bool:
    cells = [cell.strip(PADDING) for cell in row]
    return any(cells) and not any(_values(row)) and not any("\n" in cell for cell in cells)
