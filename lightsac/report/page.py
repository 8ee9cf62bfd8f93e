"""The report as one HTML page that needs no other file, no script and no network."""

import base64
import html
from collections.abc import Sequence

from lightsac.report.charts import AXIS_NAMES, Chart, colours, picture
from lightsac.report.tables import ReportTable, by_task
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
img { width: 37rem; max-width: 100%; vertical-align: top; margin-bottom: 1rem }
</style>
</head>
<body>
<h1>lightsac report</h1>"""


def escape(text: str) -> str:
    return html.escape(printable(text))


def table_body(table: ReportTable) -> str:
    classes = [' class="text"' if text else "" for text in table.is_text()[1:]]

    def row(tag: str, cells: list[str]) -> str:
        return "".join(f"<{tag}{kind}>{escape(cell)}</{tag}>" for cell, kind in zip(cells, classes, strict=True))

    heading, *rows = table.cells()
    lines = [f"<thead><tr>{row('th', heading[1:])}</tr></thead>"]
    for task, members in by_task(rows):
        lines.append(f'<tbody><tr><th scope="rowgroup" colspan="{len(classes)}">{escape(task)}</th></tr>')
        lines += [*(f"<tr>{row('td', cells)}</tr>" for cells in members), "</tbody>"]
    return "\n".join([f"<p>{escape(table.caption)}</p>", '<div class="scroll"><table>', *lines, "</table></div>"])


def image(chart: Chart, palette: dict[str, str]) -> str:
    svg = base64.b64encode(picture([chart], [palette], "svg")).decode()
    description = f"{AXIS_NAMES[chart.metric]} on {chart.comparison.title}: {', '.join(chart.groups)}"
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{svg}">'


def as_page(tables: Sequence[ReportTable], charts: Sequence[Chart], settings: ReportTable, notes: Sequence[str]) -> str:
    sections = [f"<h2>{table.title}</h2>\n{table_body(table)}" for table in tables]
    if charts:
        images = "\n".join(map(image, charts, colours(charts)))
        sections.insert(1, f"<h2>Learning curves</h2>\n<p>Mean ± SD over the finished seeds.</p>\n{images}")
    if notes:
        sections.append(f"<h2>Notes</h2>\n<ul>{''.join(f'<li>{escape(note)}</li>' for note in notes)}</ul>")
    if settings.rows:
        sections.append(f"<details><summary>{settings.title}</summary>\n{table_body(settings)}</details>")
    return "\n".join([HEAD, *sections, "</body>\n</html>\n"])
