"""`lightsac.make_report`, which the command calls too."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from lightsac.core.errors import UserError, notice
from lightsac.core.text import printable
from lightsac.report.figures import render_charts
from lightsac.report.folder import write_files
from lightsac.report.learning_curves import X_COLUMNS
from lightsac.report.naming import Renames
from lightsac.report.report import ReportContents
from lightsac.report.runs import Folders, as_paths
from lightsac.report.text_output import as_terminal_text


@dataclass(frozen=True, repr=False)
class Report:
    """Shows its tables when it is printed, and its curves too in a notebook."""

    tables: dict[str, list[dict[str, str]]]  # by title, each row as it is shown
    summary: list[dict[str, Any]]  # the rows of report.csv, with numbers as numbers
    notes: list[str]
    paths: dict[str, Path]  # the files that were written, by their names within `out`
    text: str
    html: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.html


def make_report(
    runs: Folders,
    out: str | PathLike[str] | None = "report",
    *,
    metrics: str | Sequence[str] = (),
    x: Literal["steps", "updates", "seconds"] = "steps",
    methods: Mapping[str, str] | Renames = (),
    tasks: Mapping[str, str] | Renames = (),
    axes: Mapping[str, str] | Renames = (),
    width: float = 3.25,
    reach: float | None = None,
    ignore: str | Sequence[str] = (),
) -> Report:
    """Compare `runs`: a run or a folder that holds runs, or several of either. With `out=None` nothing is written.

    `methods`, `tasks` and `axes` give labels other names, in the order wanted. `width` is each figure's, in inches.
    """
    if x not in ("steps", *X_COLUMNS):
        raise UserError(f"x={x!r} is no axis. Give steps, updates or seconds.")
    if reach is not None and not math.isfinite(reach):
        raise UserError(f"A reach of {reach} is no return. Give a finite number.")
    if not 2 <= width <= 12:
        raise UserError(f"A width of {width:g} does not suit a figure. Give inches, from 2 to 12.")
    contents = ReportContents(
        as_paths(runs), reach, _names(ignore), _names(metrics), x, _pairs(methods), _pairs(tasks), _pairs(axes)
    )
    for note in contents.notes:
        notice(printable(note))
    charts = render_charts(contents.charts, width)
    paths = {}
    if out is not None:
        folder, files = Path(out).expanduser(), contents.files(charts)
        write_files(folder, files)
        paths = {name: folder / name for name in files}
    heading, *rows = contents.summary_rows()
    return Report(
        tables={table.title: table.shown_rows() for table in contents.tables},
        summary=[dict(zip(heading, row, strict=True)) for row in rows],
        notes=contents.notes,
        paths=paths,
        text=as_terminal_text(contents.tables),
        html=contents.html(charts, is_whole=False),
    )


def _names(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


def _pairs(given: Mapping[str, str] | Renames) -> Renames:
    return list(given.items()) if isinstance(given, Mapping) else given
