"""Dates and times as people write them, in seconds since 1970."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightsac.core.errors import UserError
from lightsac.tables.sql import literal, query, scalar

HOUR, DAY = 3600, 86_400
ORDERS = ("day_first", "month_first")
COUNTED = {"unix": (1.0, 0), "unix_ms": (1e-3, 0), "excel": (DAY, -25_569 * DAY)}  # seconds per unit, and at zero

_CLOCKS = [
    f"{hours}{seconds}{half}"
    for hours, half in (("%H:%M", ""), ("%I:%M", " %p"), ("%H:%M", "%z"), ("%H:%M", " %z"), ("%H:%M", " UTC"))
    for seconds in (":%S", "", ":%S.%f", ":%S,%f")
]
_YEARS = ("%y", "%Y")  # two digits first, or 25 would be the year 25
_NAMED = ("%d %b", "%d %B", "%d. %b", "%d. %B", "%b %d,", "%B %d,", "%b %d", "%B %d")
_CLEAR_DATES = [
    *(f"{start} {year}" for start in _NAMED for year in _YEARS),
    *(f"%d-%b-{year}" for year in _YEARS),
    *(mark.join(("%Y", "%m", "%d")) for mark in "-/."),
]
_OF_WORKBOOKS = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%d"]  # whatever the cell shows
_LOOKS_LIKE_A_TIME = re.compile(r"\d:\d\d|\d[-/.]\d\d?[-/.]\d|\d\W+[A-Za-z]{3,9}\W+\d|[A-Za-z]{3} \d\d?,? \d")


@dataclass
class TimeSpelling:
    """How one column spells its times. It is found from the first of them."""

    formats: list[list[str]]  # day first and month first; or one list, when the order is not in doubt
    dotted: bool
    usual: int  # the place of the first cell's format. It is tried first, since each that fails costs time
    zoned: bool  # the times say their zone, and are turned into UTC
    proven: int | None = None  # the order, once a date has ruled out the other
    beside_workbooks: bool = False

    @classmethod
    def of(cls, cell: str, date_format: str | None) -> "TimeSpelling | None":
        if date_format and "%" in date_format:
            dates = [[re.split(r"[ T,]*%-?[HI]", date_format)[0]]]
        elif _LOOKS_LIKE_A_TIME.search(cell):
            dates = [_dates(order) for order in ([date_format] if date_format in ORDERS else ORDERS)]
        else:
            return None
        own = [date_format] if date_format and "%" in date_format else []
        formats = [own + _with_clocks(_used_by(cell, some), cell) for some in dates]
        if len(formats) == 2 and not re.match(r"\d\d?[-/.]\d", cell):
            del formats[1]
        if not formats[0]:
            return None
        usual = next((place for place, same in enumerate(zip(*formats, strict=True)) if _fits(cell, same)), 0)
        spelling = cls(formats, bool(re.match(r"\d\d?\.", cell)), usual, _has_zone(cell) or cell.endswith("UTC"))
        return spelling if np.isfinite(spelling.seconds(pa.array([cell]))).any() else None

    def seconds(self, cells: pa.Array) -> np.ndarray:
        """A column for each order of day and month, with NaN where a cell is not a time in that order."""
        if len(self.formats) == 1:
            for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")) if "%Y-%m-%d" in self.formats[0] else ():
                try:
                    iso = pc.if_else(pc.equal(cells, ""), None, cells)
                    iso[:1].cast(kind)  # a whole column is slow to fail
                    return arrow_seconds(iso.cast(kind))[:, None]
                except pa.ArrowInvalid:
                    pass
        seconds = np.full((len(cells), len(self.formats)), np.nan)
        orders = [order for order in range(len(self.formats)) if self.proven in (None, order)]
        seconds[:, orders] = _parsed(cells, [[self.formats[order][self.usual]] for order in orders])
        if len(failing := np.flatnonzero(np.isnan(seconds).any(axis=0))) == 1 and len(orders) == 2:
            self.proven = 1 - int(failing[0])
        if (left := np.isnan(seconds).all(axis=1)).any():
            others = cells.filter(left).dictionary_encode()
            formats = [some + _OF_WORKBOOKS * self.beside_workbooks for some in self.formats]
            seconds[left] = _parsed(others.dictionary, formats)[others.indices.to_numpy()]
        return seconds


def _parsed(cells: pa.Array, formats: list[list[str]]) -> np.ndarray:
    parsed = [f"epoch_us(try_strptime(cell, [{', '.join(map(literal, some))}])) / 1e6" for some in formats]
    found = query(f"SELECT {', '.join(parsed)} FROM t", pa.table({"cell": cells}))
    seconds = np.column_stack([column.to_numpy() for column in found.columns]).astype(np.float64)
    midnight = -25_567 * DAY  # of 1900, which is what a time without a date gets
    seconds[(seconds >= midnight) & (seconds < midnight + DAY)] -= midnight
    return np.where(seconds < midnight, np.nan, seconds)


def _fits(cell: str, formats: tuple[str, ...]) -> bool:
    """Python's own parser, which starts faster. It only chooses the format to try first."""
    for one in formats:
        with suppress(ValueError, re.error):
            return bool(datetime.strptime(cell, one))
    return False


def check_date_format(date_format: str | None) -> None:
    if date_format is None or date_format in (*ORDERS, *COUNTED):
        return
    try:
        if "%" in date_format:
            query(f"SELECT try_strptime('', {literal(date_format)})")
            return
    except duckdb.Error:
        pass
    raise UserError(
        f"data.date_format={date_format!r} must be {', '.join((*ORDERS, *COUNTED))}, or a pattern such as "
        "'%d/%m/%Y %H:%M'."
    )


def arrow_seconds(cells: pa.Array) -> np.ndarray:
    if pa.types.is_time(cells.type):
        unit = pa.time64("us")
    else:
        unit = pa.duration("us") if pa.types.is_duration(cells.type) else pa.timestamp("us")
    return cells.cast(unit, safe=False).cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6


def duration_seconds(text: str, setting: str) -> float:
    seconds = scalar("epoch(try_cast(text AS INTERVAL))", text=text)
    if not seconds or seconds < 0:
        raise UserError(f"{setting}={text!r} must be a length of time, such as 90s, 45min, 2h or 1day.")
    return float(seconds)


def shown_duration(seconds: float) -> str:
    size, unit = next((pair for pair in ((DAY, "days"), (3600, "h"), (60, "min")) if seconds >= 2 * pair[0]), (1, "s"))
    return f"{seconds / size:.3g} {unit}"


def shown_time(seconds: float) -> str:
    return str(np.datetime64(round(seconds), "s")).replace("T", " ")


def _dates(order: str) -> list[str]:
    fields = ("%d", "%m") if order == "day_first" else ("%m", "%d")
    return [mark.join((*fields, year)) for mark in "/.-" for year in _YEARS] + _CLEAR_DATES


def _used_by(cell: str, dates: list[str]) -> list[str]:
    """Each format that is tried costs time, so keep those with the cell's own punctuation."""
    mark = re.search(r"^\d+([-/.])\d", cell)
    return [
        date
        for date in dates
        if len(dates) == 1 or (f"{mark[1]}%" in date and "%m" in date if mark else "%m" not in date)
    ]


def _has_zone(cell: str) -> bool:
    return bool(re.search(r":\d\d([.,]\d+)? ?[-+Z]", cell))


def _with_clocks(dates: list[str], cell: str) -> list[str]:
    clocks = [clock for clock in _CLOCKS if ("%z" in clock) == _has_zone(cell)]
    if re.match(r"\d\d?:", cell):
        return clocks
    joints = (", ",) if re.search(r"\d, \d\d?:", cell) else (" ", "T")
    return [date + joint + clock for joint in joints for clock in clocks for date in dates] + dates
