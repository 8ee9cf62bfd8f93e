"""The report as one HTML page that needs no other file, no script and no network."""

import base64
import html
from collections.abc import Sequence

from lightsac.report.figures import RenderedChart
from lightsac.report.report_table import ReportTable, by_task
from lightsac.report.text_output import printable

HEAD = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>lightsac report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: white; max-width: 78rem;
       margin: 2rem auto; padding: 0 1rem }
h2, summary { font-size: 1.15rem; font-weight: 600; margin: 2rem 0 .2rem }
p { color: #57606a; margin: 0 0 .7rem }
li { overflow-wrap: anywhere }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .35rem .6rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #d8dee4 }
thead th { border-bottom: 2px solid #57606a }
tbody th { text-align: left; white-space: normal; background: #f3f5f7 }
.text { text-align: left; white-space: normal; min-width: 6rem }
.footnote { font-size: 13px; margin: .4rem 0 0; overflow-wrap: anywhere }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)); gap: 1.5rem }
img { width: 100%; max-width: 36rem }
/* A phone would show the names and hide the scores, so each row becomes a short list. */
@media (max-width: 44rem) {
  table, tbody, th { display: block }
  thead, td:empty { display: none }
  tr { display: flex; flex-wrap: wrap; gap: 0 1rem; padding: .4rem 0; border-bottom: 1px solid #d8dee4 }
  th, td, .text { padding: 0; border: 0; min-width: 0; text-align: left; overflow-wrap: anywhere }
  tbody th { width: 100%; padding: .35rem }
  td:first-child { width: 100%; font-weight: 600 }
  td::before { content: attr(data-column) ": "; color: #57606a; font-weight: 400 }
}
</style>
</head>
<body>
<h1>lightsac report</h1>"""


def escape(text: str) -> str:
    return html.escape(printable(text))


def table_body(table: ReportTable) -> str:
    heading, *rows = table.cells()
    classes = [' class="text"' if text else "" for text in table.is_text()[1:]]
    attributes = [f'{kind} data-column="{escape(name)}"' for kind, name in zip(classes, heading[1:], strict=True)]

    def row(tag: str, cells: list[str]) -> str:
        return "".join(f"<{tag}{own}>{escape(cell)}</{tag}>" for cell, own in zip(cells, attributes, strict=True))

    lines = [f"<thead><tr>{row('th', heading[1:])}</tr></thead>"]
    for task, members in by_task(rows):
        lines.append(f'<tbody><tr><th scope="rowgroup" colspan="{len(classes)}">{escape(task)}</th></tr>')
        lines += [*(f"<tr>{row('td', cells)}</tr>" for cells in members), "</tbody>"]
    lines += ["</table></div>", *(f'<p class="footnote">{escape(note)}</p>' for note in table.footnotes())]
    return "\n".join([f"<p>{escape(table.caption)}</p>", '<div class="scroll"><table>', *lines])


def image_tag(rendered: RenderedChart) -> str:
    chart, svg = rendered.chart, base64.b64encode(rendered.svg).decode()
    description = f"{chart.metric_name} on {chart.title}: {', '.join(line.name for line in chart.lines)}"
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{svg}">'


def as_page(
    tables: Sequence[ReportTable], charts: Sequence[RenderedChart], settings: ReportTable, notes: Sequence[str]
) -> str:
    sections = [f"<h2>{table.title}</h2>\n{table_body(table)}" for table in tables]
    if charts:
        images = "\n".join(['<div class="charts">', *map(image_tag, charts), "</div>"])
        caption = "Mean ± SD over the finished seeds. The folder paper holds each chart as PDF and SVG."
        sections.insert(1, f"<h2>Learning curves</h2>\n<p>{caption}</p>\n{images}")
    if notes:
        items = "".join(f"<li>{escape(note)}</li>" for note in notes)
        sections.insert(0, f'<p>Read the <a href="#notes">notes on these runs</a> ({len(notes)}) as well.</p>')
        sections.append(f'<h2 id="notes">Notes</h2>\n<ul>{items}</ul>')
    if settings.rows:
        sections.append(f"<details><summary>{settings.title}</summary>\n{table_body(settings)}</details>")
    return "\n".join([HEAD, *sections, "</body>\n</html>\n"])
