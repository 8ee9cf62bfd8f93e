"""Tables as terminal text, Markdown and CSV. Names from users' runs stay text in each."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from tabulate import tabulate

from lightsac.core.text import printable, text_table
from lightsac.report.report_table import ReportTable, by_task


def first_few(names: Sequence[str], most: int = 5) -> str:
    return "; ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def escape_markdown(text: str) -> str:
    # An underscore inside a word and a bracket that starts no link are already text, and read better bare.
    return re.sub(r"[\\`*|<>&$~]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])", r"\\\g<0>", printable(text))


def as_terminal_text(tables: Sequence[ReportTable]) -> str:
    parts = []
    for table in tables:
        heading, *rows = table.cells()
        top, *body = text_table([row[1:] for row in rows], heading[1:], table.alignments()[1:]).split("\n")
        lines = [table.title, f"  {top}"]
        for task, members in by_task([[row[0], line] for row, line in zip(rows, body, strict=True)]):
            lines += [printable(task), *(f"  {line}" for (line,) in members)]
        lines += [textwrap.fill(printable(note), 100, subsequent_indent="    ") for note in table.footnotes()]
        parts.append("\n".join(map(str.rstrip, lines)))
    return "\n\n".join(parts)


def as_markdown(tables: Sequence[ReportTable], notes: Sequence[str]) -> str:
    parts = ["# Report"]
    for table in tables:
        heading, *rows = ([escape_markdown(cell) for cell in row] for row in table.cells())
        grid = tabulate(rows, heading, "pipe", disable_numparse=True, colalign=table.alignments())
        parts += [f"## {table.title}", table.caption, grid, *map(escape_markdown, table.footnotes())]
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
