"""Users' text on its way to a terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from tabulate import tabulate


def listed(names: list[str], most: int = 40) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def amount(x: float) -> str:
    """A return, which stays readable in any unit of reward."""
    return f"{x:.3g}" if 0 < abs(x) < 1 else f"{x:,.1f}"


def printable(text: str) -> str:
    """Control codes as their escapes, so that a file's text cannot steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda code: ascii(code[0])[1:-1], text)


def print_safely(*lines: str) -> None:
    """Column names can hold what the terminal cannot show."""
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(map(printable, lines)).encode(encoding, "backslashreplace").decode(encoding))


def text_table(rows: Iterable[Sequence[Any]], headers: Sequence[str] = (), align: Sequence[str] | None = None) -> str:
    """Cells are shown as they are given. `align` holds "left" or "right" for each column."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    return tabulate(cells, list(map(printable, headers)), "plain", disable_numparse=True, colalign=align)
