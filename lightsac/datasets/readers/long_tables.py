"""A table with one row for each tag and time, as one table for each tag."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightsac.core.errors import UserError, require_memory
from lightsac.core.text import listed
from lightsac.datasets.readers.source import Source
from lightsac.datasets.readers.time_column import find_time_columns
from lightsac.settings.data import ReadingSettings
from lightsac.tables.cells import as_arrow, id_codes
from lightsac.tables.column import CellError
from lightsac.tables.column_names import ColumnIndex, plain
from lightsac.tables.sentinels import error_words
from lightsac.tables.table import SAMPLE_ROWS, Cells, Table, reading

MOST_TAGS = 10_000
OPC_GOOD, OPC_UNCERTAIN = 192, 64  # the first code of each kind. Those below are bad
_QUALITY = re.compile(r"(.*_)?(quality|qualit[aä]e?t|status|state|flags?|marker)(_.*)?")
_BESIDE_A_VALUE = re.compile(r"(.*_)?(units?|uom|einheit|description|id|index|millitm)(_.*)?")


class TagTable(Table):
    def __init__(self, whole: Table, cells: dict[str, Any], rows: np.ndarray) -> None:
        super().__init__(whole.path, list(cells))
        self.decimal, self._whole, self._cells, self._rows = whole.decimal, whole, cells, rows

    def expected_rows(self, wanted: list[str]) -> int:
        return len(self._rows)

    def read(self, wanted: list[str]) -> dict[str, Cells]:
        return {name: self._cells[name] for name in wanted}

    def sample(self, name: str) -> Cells:
        return self._cells[name][:SAMPLE_ROWS]

    def locate(self, row: int) -> str:
        return self._whole.locate(int(self._rows[row]))


def by_tag(source: Source, settings: ReadingSettings) -> tuple[Source, list[str]]:
    """Also returns the columns of the times."""
    tables: list[Table] = []
    markers = []
    times = _key_columns(source.tables[0], settings, "step") or find_time_columns(
        source.tables[0], settings, numbers_too=True, anywhere=True
    )
    if not times:
        raise UserError(f"{source.where}: data.long needs the column of times. Name it with data.columns.step.")
    for table in source.tables:
        with reading(table.path):
            tags = _split(table, times, settings)
        # Loggers end a file with rows such as $STOP$.
        marks = [tag for tag, one in tags.items() if not tag[0].isalnum() and one.expected_rows([]) == 1]
        tables += [one for tag, one in tags.items() if tag not in marks]
        markers += marks
    if not tables:
        raise UserError(f"{source.where} has no rows of data.")
    notes = [f"The logger's markers are skipped: {listed(list(dict.fromkeys(markers)), 6)}."] if markers else []
    return replace(source, tables=tables, notes=source.notes + notes), times


def long_setting(source: Source, settings: ReadingSettings) -> dict[str, str] | None:
    """The data.long that the first rows suggest: beside the time, one column of values and at most one of tags."""
    table = source.tables[0]
    if not table.is_rectangular or len(table.names) > 10:
        return None
    times = find_time_columns(table, settings, numbers_too=True, anywhere=True)
    rest = [name for name in table.names if name not in times and not _QUALITY.fullmatch(plain(name))]
    texts = {}
    for name in rest:
        with suppress(CellError):
            texts[name] = [str(cell) for cell in as_arrow(table.sample(name)).to_pylist() if cell not in (None, "")]
    worded = [name for name, cells in texts.items() if cells and all(re.search(r"[^\W\d_eE]", x) for x in cells)]
    values = [name for name in texts if name not in worded and not _BESIDE_A_VALUE.fullmatch(plain(name))]
    tags = [name for name in worded if not _BESIDE_A_VALUE.fullmatch(plain(name))] or [
        name for name in texts if re.search(r"tag|point|sensor|signal", plain(name)) and name not in values
    ]
    if not times or len(values) != 1:
        return None
    named_so = [name for name in tags if re.search(r"tag|name|point|sensor|signal|variable|item", plain(name))]
    if named_so or (tags and re.search(r"val|reading|wert", plain(values[0]))):
        return {"tag": (named_so or tags)[0], "value": values[0]}
    if not tags and len(source.tables) > 1 and re.fullmatch(r"value|val|reading|wert", plain(values[0])):
        return {"value": values[0]}
    return None


def _key_columns(table: Table, settings: ReadingSettings, role: str) -> list[str]:
    named: Any = (settings.columns or {}).get(role) or []
    index = ColumnIndex(table.names, str(table.path))
    return [index.one(name, f"data.columns.{role}") for name in ([named] if isinstance(named, str) else named)]


def _split(table: Table, times: list[str], settings: ReadingSettings) -> dict[str, TagTable]:
    assert settings.long is not None
    index = ColumnIndex(table.names, str(table.path))
    keys = [*(index.one(name, "data.columns.step") for name in times), *_key_columns(table, settings, "episode")]
    value = index.one(settings.long.value, "data.long.value")
    tag = [index.one(settings.long.tag, "data.long.tag")] if settings.long.tag else []
    quality = [name for name in table.names if _QUALITY.fullmatch(plain(name)) and name not in (value, *tag)]
    wanted = list(dict.fromkeys([*keys, value, *tag, *quality]))
    size = 40 * len(wanted) * table.expected_rows(wanted)
    require_memory(size, f"Loading {table.path}", "Use a part of the data, or a larger machine.")
    labels: dict[str, int] = {}
    try:
        cells = {name: as_arrow(column) for name, column in table.read(wanted).items()}
        codes = id_codes(cells[tag[0]] if tag else np.full(len(cells[value]), table.path.stem), labels)
    except CellError:
        raise UserError(f"{table.path}: data.long needs columns with one value in each row.") from None
    if len(labels) > MOST_TAGS:
        raise UserError(f"{table.path}: {tag[0]} holds more than {MOST_TAGS:,} tags, the limit. Check data.long.tag.")
    if clash := set(labels) & set(keys):
        raise UserError(f"{table.path}: {clash.pop()} is both a tag and a column. Rename the column.")
    is_marker = np.array([not label[:1].isalnum() for label in labels], bool)[codes] & (np.bincount(codes) == 1)[codes]
    for name in quality:
        of_readings = pc.if_else(pa.array(is_marker), None, cells[name])
        cells[value] = _without_bad_values(cells[value], of_readings, name, settings)
    order = np.argsort(codes, kind="stable")
    starts = np.searchsorted(codes[order], np.arange(len(labels) + 1))
    in_order = {name: cells.pop(name).take(order) for name in dict.fromkeys([*keys, value])}
    tables = {}
    for label, start, stop in zip(labels, starts, starts[1:], strict=False):
        own = {name: in_order[name][start:stop] for name in keys} | {label: in_order[value][start:stop]}
        tables[label] = TagTable(table, own, order[start:stop])
    return tables


def _without_bad_values(
    values: pa.ChunkedArray, quality: pa.ChunkedArray, name: str, settings: ReadingSettings
) -> pa.ChunkedArray:
    """A value whose quality is a word such as Bad, or one of OPC's codes for that, is a dead cell."""
    if not settings.follows("sentinels"):
        return values
    quality = pc.utf8_trim_whitespace(quality.cast(pa.string()))
    marks = [mark for mark in quality.unique().drop_null()[:1000].to_pylist() if mark]
    bad = error_words(marks)
    if "qualit" in plain(name) and len(marks) > 1 and all(mark.isdecimal() for mark in marks):
        if OPC_GOOD not in map(int, marks) or max(map(int, marks)) > 255:
            raise UserError(
                f"{name} holds the codes {listed(marks, 6)}, which are not OPC's, so the bad readings cannot be told. "
                "Write Bad for their codes, or set data.rules_off=[sentinels] if every value is a reading."
            )
        bad = [mark for mark in marks if int(mark) < OPC_UNCERTAIN]
    if not bad:
        return values
    return pc.if_else(pc.is_in(quality, pa.array(bad)), "Bad", values.cast(pa.string()))
