"""The column that tells the time, where the user names none."""

import re

import numpy as np
import pyarrow.compute as pc

from lightsac.settings.data import ReadingSettings
from lightsac.tables.cells import Expected, Piece, as_arrow, numbers_of, read_column
from lightsac.tables.column import CellError
from lightsac.tables.column_names import plain
from lightsac.tables.header import PADDING
from lightsac.tables.table import Cells, Table, is_text, reading
from lightsac.tables.time_text import DAY, looks_like_times, parse_times

_TIME_NAME = re.compile(r"(.*_)?(time_?stamp|date_?time|time|date|ts|zeit\w*|uhrzeit|datum|fecha|hora\w*|heure)(_.*)?")
_COUNTED_NAMES = ("timestamp", "time_stamp", "time", "datetime", "date_time")
_COUNTS = {"unix": (1e9, 4e9), "unix_ms": (1e12, 4e12), "excel": (36_526, 73_051)}  # about the years 2000 to 2100


def find_time_columns(table: Table, settings: ReadingSettings, numbers_too: bool, anywhere: bool = False) -> list[str]:
    """One column of dates, or a date and a time of day. The first cells decide, among likely names."""
    likely = [name for name in table.names if _TIME_NAME.fullmatch(plain(name))][:8]
    others = table.names if anywhere else table.names[:1] if table.is_rectangular else []
    latest, counted = {}, []
    for name in dict.fromkeys(likely + others):
        with reading(table.path):
            cells = table.sample(name)
        try:
            seconds = _seconds(cells, settings, is_likely=name in likely)
            if np.isfinite(seconds).any():
                latest[name] = np.nanmax(seconds)
            elif name in likely and settings.follows("rare_times"):
                numbers = read_column([Piece(cells, "point")], Expected("order", exact=True, lenient=True))
                if counted_format(name, numbers.values):
                    counted.append(name)
        except CellError:
            continue
    dates = [name for name, seconds in latest.items() if seconds >= DAY]
    clocks = [name for name, seconds in latest.items() if seconds < DAY]
    if dates:
        return dates[:1] + clocks[:1] if latest[dates[0]] % DAY == 0 else dates[:1]
    if numbers_too:
        counted = [name for name in likely if plain(name) in _COUNTED_NAMES] or counted
    return clocks[:1] or counted[:1]


def counted_format(name: str, numbers: np.ndarray) -> str | None:
    """The data.date_format of numbers that, by their column's name and their size, can only be times."""
    numbers = numbers[np.isfinite(numbers)]
    if not _TIME_NAME.fullmatch(plain(name)) or len(numbers) < 2:
        return None
    found = next((key for key, (low, high) in _COUNTS.items() if low <= numbers.min() and numbers.max() < high), None)
    if found == "excel":  # as many seconds are a time of day, or the hours since a start
        stride = np.median(np.abs(np.diff(numbers[:1000])))
        if not ((0 < stride < 0.05 and plain(name) != "time") or (stride <= 1 and "dat" in plain(name))):
            return None
    return found


def _seconds(cells: Cells, settings: ReadingSettings, is_likely: bool) -> np.ndarray:
    """Empty unless they are times."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        return np.zeros(0)
    cells = as_arrow(cells)
    if not is_text(cells):
        column = numbers_of(cells)
        return column.values if column.is_time else np.zeros(0)
    text = pc.utf8_trim(cells.fill_null(""), PADDING)
    for spelling in [settings.date_format] if is_likely else [settings.date_format, None]:
        if looks_like_times(text, spelling):
            column = parse_times(text, spelling)
            return np.zeros(0) if column.rarely_spelled and not settings.follows("rare_times") else column.values
    return np.zeros(0)
