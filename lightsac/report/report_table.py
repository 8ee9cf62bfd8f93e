"""A table as plain text cells, which each output escapes in its own way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

TEXT_COLUMNS = {"Task", "Tasks", "Method", "A", "B", "Set per task", "Settings", "Metric"}
TEXT_COLUMNS |= {"Score", "Source", "Reproduction", "Notes"}


@dataclass
class ReportTable:
    title: str
    caption: str
    rows: list[dict[str, str]]  # an empty cell has nothing to say, and a column of them is left out
    row_notes: list[list[str]] = field(default_factory=list)  # each row's footnotes, if the table has any

    def footnote_numbers(self) -> dict[str, int]:
        distinct = dict.fromkeys(note for notes in self.row_notes for note in notes)
        return {note: number for number, note in enumerate(distinct, 1)}

    def footnotes(self) -> list[str]:
        return [f"({number}) {note}" for note, number in self.footnote_numbers().items()]

    def columns(self) -> list[str]:
        filled = [name for name in self.rows[0] if any(row[name] for row in self.rows)]
        return [*filled, "Notes"] if self.row_notes else filled

    def cells(self) -> list[list[str]]:
        """The heading, then the rows."""
        columns, numbers = self.columns(), self.footnote_numbers()
        marks = [", ".join(map(str, sorted(numbers[note] for note in notes))) for notes in self.row_notes]
        rows = [row | {"Notes": mark} for row, mark in zip(self.rows, marks, strict=True)] if marks else self.rows
        return [columns, *([row[name] for name in columns] for row in rows)]

    def shown_rows(self) -> list[dict[str, str]]:
        heading, *rows = self.cells()
        return [dict(zip(heading, row, strict=True)) for row in rows]

    def alignments(self) -> list[str]:
        return ["left" if is_text else "right" for is_text in self.is_text()]

    def is_text(self) -> list[bool]:
        return [name in TEXT_COLUMNS for name in self.columns()]


def by_task(rows: Sequence[list[str]]) -> Iterator[tuple[str, list[list[str]]]]:
    """The rows under their first cell. A page is too narrow to repeat it in each."""
    for task, members in groupby(rows, key=lambda row: row[0]):
        yield task, [row[1:] for row in members]
