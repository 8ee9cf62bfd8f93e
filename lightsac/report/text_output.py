"""Tables as terminal text, Markdown and CSV. Names from users' runs stay text in each."""

import csv
import io
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lightsac.report.report_table import ReportTable, by_task


def printable(text: str) -> str:
    """Spells out line breaks and control codes, which would break a row or steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def first_few(names: Sequence[str], most: int = 5) -> str:
    return "; ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def escape_markdown(text: str) -> str:
    # An underscore inside a word and a bracket that starts no link are already text, and read better bare.
    return re.sub(r"[\\`*|<>&$~]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])", r"\\\g<0>", printable(text))


def aligned(table: ReportTable, escape: Callable[[str], str]) -> list[list[str]]:
    cells = [[escape(cell) for cell in row] for row in table.cells()]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.ljust if text else str.rjust for text in table.is_text()]
    return [[pad(cell, width) for cell, width, pad in zip(row, widths, pads, strict=True)] for row in cells]


def as_terminal_text(tables: Sequence[ReportTable]) -> str:
    parts = []
    for table in tables:
        heading, *rows = aligned(table, printable)
        lines = [table.title, "  ".join(["", *heading[1:]])]
        for task, members in by_task(rows):
            lines += [task.rstrip(), *("  ".join(["", *row]) for row in members)]
        lines += [textwrap.fill(printable(note), 100, subsequent_indent="    ") for note in table.footnotes()]
        parts.append("\n".join(map(str.rstrip, lines)))
    return "\n\n".join(parts)


def as_markdown(tables: Sequence[ReportTable], notes: Sequence[str]) -> str:
    parts = ["# Report"]
    for table in tables:
        heading, *rows = aligned(table, escape_markdown)
        ends = ["-" if text else ":" for text in table.is_text()]
        rule = [end.rjust(len(cell), "-") for cell, end in zip(heading, ends, strict=True)]
        lines = [f"| {' | '.join(row)} |" for row in [heading, rule, *rows]]
        parts += [f"## {table.title}", table.caption, "\n".join(lines), *map(escape_markdown, table.footnotes())]
    parts += ["## Learning curves", "![Mean and SD over seeds](curves.png)"]
    if notes:
        parts += ["## Notes", "\n".join(f"- {escape_markdown(note)}" for note in notes)]
    return "\n\n".join(parts) + "\n"


def csv_cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet would run text that starts like a formula
        return re.sub(r"^(?=\s*[=+\-@])", "'", printable(value))
    return f"{value:.10g}" if isinstance(value, float) else value


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(csv_cell, row) for row in rows)
    return text.getvalue()
