"""Tables as LaTeX that fits a page. Names from users' runs stay text."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lightsac.core.text import printable
from lightsac.report.report_table import ReportTable, by_task

NEEDS = r"% Needs \usepackage{booktabs,graphicx}"
LINES_PER_FLOAT, CHARACTERS_PER_LINE = 40, 80
# pdfLaTeX stops at Greek letters, which the names of methods often hold.
GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
MATH_SYMBOLS = (
    GREEK
    | {letter: GREEK[letter.lower()].capitalize() for letter in "ΓΔΘΛΞΠΣΦΨΩ"}
    | {"±": "pm", "≤": "leq", "≥": "geq", "≈": "approx", "∞": "infty"}
)
ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\, these would be its arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "−": "$-$"}
    | {character: f"$\\{command}$" for character, command in MATH_SYMBOLS.items()}
)


def escape_latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", printable(text).translate(ESCAPES))


def latex_row(cells: Sequence[str], is_text: Sequence[bool]) -> str:
    signed = (
        cell if text else re.sub(r"(?<![^ \[])-(?=\d)", "−", cell) for cell, text in zip(cells, is_text, strict=True)
    )
    return " & ".join(map(escape_latex, signed)) + r" \\"


def tabular(heading: Sequence[str], is_text: Sequence[bool], body: Sequence[str]) -> list[str]:
    columns = "".join("l" if text else "r" for text in is_text)
    top = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", latex_row(heading, is_text)]
    return [*top, *body, r"\bottomrule", r"\end{tabular}%"]


def fitted(lines: Sequence[str]) -> list[str]:
    """Scaled down if it is wider than the line. That takes graphicx, and without it the table keeps its size."""
    return [
        r"{\footnotesize\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}%",
        r"\sbox0{%",
        *lines,
        r"}\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi}",
    ]


def table_with_footnotes(table: ReportTable) -> list[str]:
    heading, *rows = table.cells()
    is_text = table.is_text()[1:]
    body = []
    for task, members in by_task(rows):
        body += [r"\midrule", rf"\multicolumn{{{len(is_text)}}}{{l}}{{\textit{{{escape_latex(task)}}}}} \\"]
        body += [latex_row(cells, is_text) for cells in members]
    lines = fitted(tabular(heading[1:], is_text, body))
    if notes := [escape_latex(note).replace("/", r"/\allowbreak{}") + r"\par" for note in table.footnotes()]:
        lines += [r"\par\smallskip{\footnotesize\raggedright", *notes, "}"]
    return lines


def page_sized_parts(table: ReportTable) -> Iterator[ReportTable]:
    """A float cannot break across pages."""
    start, lines = 0, 0
    seen: set[str] = set()
    for end, row in enumerate(table.rows, 1):
        task, notes = next(iter(row.values())), table.row_notes[end - 1] if table.row_notes else []
        lines += 1 + sum(1 + len(text) // CHARACTERS_PER_LINE for text in {task, *notes} - seen)
        seen |= {task, *notes}
        if lines >= LINES_PER_FLOAT or end == len(table.rows):
            yield replace(table, rows=table.rows[start:end], row_notes=table.row_notes[start:end])
            start, lines, seen = end, 0, set()


def as_latex_floats(tables: Sequence[ReportTable]) -> str:
    """Each table with its caption, across both columns of a two-column page."""
    lines = [NEEDS]
    for table in tables:
        for index, part in enumerate(page_sized_parts(table)):
            caption = f"{table.title}, continued." if index else f"{table.title}. {table.caption}"
            lines += ["", r"\begin{table*}", r"\centering", rf"\caption{{{escape_latex(caption)}}}\smallskip"]
            lines += [*table_with_footnotes(part), r"\end{table*}"]
            if index % 10 == 9:  # LaTeX holds only a few dozen floats at a time
                lines.append(r"\clearpage")
    return "\n".join(lines) + "\n"


def as_latex_table(table: ReportTable) -> str:
    """For the user's own float and caption."""
    return "\n".join([NEEDS, *table_with_footnotes(table)]) + "\n"


def as_latex_grid(cells: Sequence[Sequence[str]]) -> str:
    heading, *rows = cells
    is_text = [index == 0 for index in range(len(heading))]
    body = [r"\midrule", *(latex_row(row, is_text) for row in rows)]
    return "\n".join([NEEDS, *fitted(tabular(heading, is_text, body))]) + "\n"
