"""The report as HTML that needs no other file, no script and no network."""

from base64 import b64encode
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from lightsac.core.text import printable
from lightsac.report.figures import RenderedChart
from lightsac.report.report_table import ReportTable, by_task

TEMPLATES = Environment(
    loader=PackageLoader("lightsac.report", ""),
    autoescape=True,
    trim_blocks=True,
    undefined=StrictUndefined,
    finalize=lambda value: printable(value) if type(value) is str else value,  # a macro's Markup has its line breaks
)
TEMPLATES.globals.update(by_task=by_task, base64=b64encode)


def as_html(
    tables: Sequence[ReportTable],
    charts: Sequence[RenderedChart],
    settings: ReportTable,
    notes: Sequence[str],
    is_whole: bool,
) -> str:
    """A whole page, or the part that a notebook shows."""
    template = TEMPLATES.get_template("page.html.jinja")
    return template.render(tables=tables, charts=charts, settings=settings, notes=notes, is_whole=is_whole)
