"""Dates and times as people write them, in seconds since 1970."""

import re
from contextlib import suppress

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightsac.core.errors import UserError
from lightsac.tables.column import CellError, Column
from lightsac.tables.header import PADDING
from lightsac.tables.sql import literal, query, scalar
from lightsac.tables.table import mask_of

HOUR, DAY = 3600, 86_400
ORDERS = ("day_first", "month_first")
COUNTED = {"unix": (1.0, 0), "unix_ms": (1e-3, 0), "excel": (DAY, -25_569 * DAY)}  # seconds per unit, and at zero

_YEAR_1900 = -25_567 * DAY  # which DuckDB gives to a date without a year
_YEARS = ("%y", "%Y")  # two digits first, or 25 would be the year 25
_NAMED = ("%d %b", "%d %B", "%d. %b", "%d. %B", "%b %d,", "%B %d,", "%b %d", "%B %d")
_CLEAR_DATES = [
    *(f"{start} {year}" for start in _NAMED for year in _YEARS),
    *(f"%d-%b-{year}" for year in _YEARS),
    *(mark.join(("%Y", "%m", "%d")) for mark in "-/."),
]
# Before and after the first colon.
_HEAD = r"^(?P<date>.*?)(?:(?:^|,?\s+|T)(?P<hour>\d\d?):)?$"
_TAIL = (
    r"^(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:[.,]\d+)?))?"
    r"\s*(?P<half>[AaPp][Mm])?\s*(?P<zone>[-+]\d\d(?::?\d\d)?|[A-Z]{1,4})?$"
)
_ZONES = {  # hours ahead of UTC. The American meanings of CST and AST are taken
    -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "MST PDT", -6: "CST MDT", -5: "EST CDT", -4: "AST EDT", -3: "ADT",
    0: "Z UTC GMT WET", 1: "CET MEZ WEST BST", 2: "EET CEST MESZ SAST", 3: "EEST MSK", 8: "AWST HKT SGT", 9: "JST KST",
    9.5: "ACST", 10: "AEST", 10.5: "ACDT", 11: "AEDT", 12: "NZST", 13: "NZDT",
}  # fmt: skip
_LOOKS_LIKE_A_TIME = re.compile(r"\d:\d\d|\d[-/.]\d\d?[-/.]\d|\d\W+[A-Za-z]{3,9}\W+\d|[A-Za-z]{3} \d\d?,? \d")


def looks_like_times(cells: pa.ChunkedArray, date_format: str | None) -> bool:
    """By the first cells that hold digits."""
    first: list[str] = []
    for start in range(0, len(cells), 4096):
        some = cells[start : start + 4096]
        first = [cell.strip(PADDING) for cell in some.filter(pc.match_substring_regex(some, r"\d"))[:3].to_pylist()]
        if first:
            break
    if "%" not in (date_format or ""):
        first = list(filter(_LOOKS_LIKE_A_TIME.search, first))
    return any(np.isfinite(parse_times(pa.chunked_array([[cell]]), date_format).values).any() for cell in first)


def read_times(cells: pa.ChunkedArray, date_format: str | None, only_orders: bool) -> Column:
    """NaN where a cell is no time."""
    column = parse_times(cells, date_format)
    orders, failures = column.values, np.isnan(column.values)
    best = int(failures.sum(axis=0).argmin())
    if (mixed := failures[:, best] & ~failures.all(axis=1)).any():
        raise CellError(int(mixed.argmax()), "day and month are swapped here. Write all dates in one order")
    is_told = (failures[:, 0] != failures[:, -1]).any()
    differ = (orders[:, 0] != orders[:, -1]) & ~failures[:, 0]
    if not is_told and differ.any():
        if re.match(r"\d\d?\.", str(cells[int(differ.argmax())])):
            column.note, is_told = "is read as day.month.year. Otherwise set data.date_format=month_first", True
        elif only_orders and np.ptp((orders[:, 0] - orders[:, -1])[~failures[:, 0]]) < 1:
            column.rarely_spelled = True
        else:
            raise CellError(
                int(differ.argmax()),
                "day and month could be swapped, and no date tells which comes first. Set "
                "data.date_format=day_first or data.date_format=month_first",
                "date_format",
            )
    if is_told or (orders.shape[1] == 2 and re.match(r"\d\d?\.\d", str(cells[0]))):
        column.date_format = ORDERS[best]
    column.values = np.ascontiguousarray(orders[:, best])
    return column


def parse_times(cells: pa.ChunkedArray, date_format: str | None) -> Column:
    """With a value for each order of day and month that may apply."""
    pattern = date_format if date_format and "%" in date_format else None
    column = None if pattern else _iso(cells)
    if column is None and pattern and "%Z" not in pattern:
        column = _by_pattern(cells, pattern)
        left = np.isnan(column.values[:, 0]) & mask_of(pc.not_equal(cells, ""))
        if left.all():
            column = None
        elif left.any():  # such as a midnight that is written without its time
            column.values[left] = _by_parts(cells.filter(left), date_format).values
    if column is None:
        column = _by_parts(cells, date_format)
    if date_format not in COUNTED:
        column.date_format = date_format
    return column


def _iso(cells: pa.ChunkedArray) -> Column | None:
    """The quick way."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            cells[:1].cast(pa.timestamp("ns", zone))  # a whole column is slow to fail
            times = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.timestamp("ns", zone))
            return Column(arrow_seconds(times)[:, None], is_time=True, zoned=bool(zone))
    return None


def _by_pattern(cells: pa.ChunkedArray, pattern: str) -> Column:
    seconds = _strptime(cells, [[pattern]])
    if not re.search(r"%-?[dj]|%[cxYy]", pattern):  # a time of day
        seconds -= _YEAR_1900
    return Column(seconds, is_time=True, zoned="%z" in pattern or pattern.endswith(("Z", "UTC")))


class _Parts:
    """The fields of a column of times. Its halves repeat, so only the different ones are taken apart."""

    def __init__(self, cells: pa.ChunkedArray) -> None:
        marked = pc.replace_substring(pc.binary_join_element_wise(cells, "", "\0"), ":", ":\0", max_replacements=1)
        halves = pc.split_pattern(marked, "\0")
        self._fields: dict[str, tuple[pa.Array, np.ndarray]] = {}
        for place, pattern in enumerate((_HEAD, _TAIL)):
            encoded = pc.list_element(halves, place).combine_chunks().dictionary_encode()
            found = pc.extract_regex(encoded.dictionary, pattern)
            rows = encoded.indices.to_numpy()
            self._fields |= {one.name: (pc.struct_field(found, one.name).fill_null(""), rows) for one in found.type}

    def texts(self, name: str) -> tuple[list[str], np.ndarray]:
        """The different ones, and each row's place among them."""
        field, rows = self._fields[name]
        encoded = field.dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()[rows]

    def numbers(self, name: str) -> np.ndarray:
        field, rows = self._fields[name]
        text = pc.if_else(pc.equal(field, ""), None, pc.replace_substring(field, ",", "."))
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)[rows]


def _by_parts(cells: pa.ChunkedArray, date_format: str | None) -> Column:
    parts = _Parts(cells)
    hour, minute, second = parts.numbers("hour"), parts.numbers("minute"), np.nan_to_num(parts.numbers("second"))
    has_clock = ~np.isnan(hour)
    halves, half = parts.texts("half")
    afternoon = np.array([{"am": 0, "pm": 12}.get(text.lower(), np.nan) for text in halves])[half]
    hour = np.where(np.isnan(afternoon), hour, np.where(hour <= 12, hour % 12 + afternoon, np.inf))
    clock = np.where(has_clock, hour * HOUR + minute * 60 + second, 0)
    clock[(minute > 59) | (second >= 60) | (clock > DAY)] = np.nan

    dates, date = parts.texts("date")
    days, lacks_year = _days(dates, date_format)
    days, has_date = days[date], np.array([bool(text) for text in dates])[date]
    days[~has_date & has_clock] = 0
    days[lacks_year[date] & ~has_clock] = np.nan

    zones, zone = parts.texts("zone")
    ahead, has_zone = np.array(list(map(_offset, zones)))[zone], np.array([bool(text) for text in zones])[zone]
    seconds = np.round((days + (clock - ahead)[:, None]) * 1e6) / 1e6
    # Times of day cannot be ordered among dates, nor a local clock's among UTC.
    is_read = ~np.isnan(seconds).all(axis=1)
    first, first_clock = int(is_read.argmax()), int((is_read & has_clock).argmax())
    seconds[(has_date != has_date[first]) | (has_clock & (has_zone != has_zone[first_clock]))] = np.nan
    named_zones = any(text.isalpha() and text not in ("Z", "UTC") for text in zones)
    is_rare = named_zones or lacks_year[date[first]] or (hour == 24).any()
    return Column(seconds, is_time=True, zoned=bool(has_zone[first_clock]), rarely_spelled=bool(is_rare))


def _days(dates: list[str], date_format: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Each date's midnight under each order, and whether it has no year."""
    if date_format and "%" in date_format:
        formats = [[re.split(r"[ T,]*%-?[HI]", date_format)[0].strip() or "%Y-%m-%d", "%Y-%m-%d"]]
        return _strptime(pa.array(dates, pa.string()), formats), np.zeros(len(dates), bool)
    lacks_year = np.array([bool(re.fullmatch(r"\d\d?/\d\d?", text)) for text in dates])
    year = "/1904" if {"02/29", "2/29", "29/02", "29/2"} & set(dates) else "/1900"
    whole = [text + year if lacks else text for text, lacks in zip(dates, lacks_year, strict=True)]
    formats = []
    for order in [date_format] if date_format in ORDERS else ORDERS:
        fields = ("%d", "%m") if order == "day_first" else ("%m", "%d")
        formats.append([mark.join((*fields, year)) for mark in "/.-" for year in _YEARS] + _CLEAR_DATES)
    return _strptime(pa.array(whole, pa.string()), formats), lacks_year


def _offset(zone: str) -> float:
    if zone[:1] in ("+", "-"):
        return float(f"{zone[0]}1") * (int(zone[1:3]) * HOUR + int(zone[3:].lstrip(":") or 0) * 60)
    return next((hours * HOUR for hours, names in _ZONES.items() if zone in names.split()), np.nan) if zone else 0.0


def _strptime(cells: pa.Array | pa.ChunkedArray, formats: list[list[str]]) -> np.ndarray:
    parsed = [f"epoch_us(try_strptime(cell, [{', '.join(map(literal, some))}])) / 1e6" for some in formats]
    found = query(f"SELECT {', '.join(parsed)} FROM t", pa.table({"cell": cells}))
    seconds = np.column_stack([column.to_numpy() for column in found.columns]).astype(np.float64)
    return np.where(seconds < _YEAR_1900, np.nan, seconds)


def counted_seconds(counts: np.ndarray, date_format: str) -> np.ndarray:
    scale, zero = COUNTED[date_format]
    return np.round(counts * scale + zero, 3)


def check_date_format(date_format: str | None) -> None:
    if date_format is None or date_format in (*ORDERS, *COUNTED):
        return
    with suppress(duckdb.Error):
        if "%" in date_format:
            query(f"SELECT try_strptime('', {literal(date_format)})")
            return
    raise UserError(
        f"data.date_format={date_format!r} must be {', '.join((*ORDERS, *COUNTED))}, or a pattern such as "
        "'%d/%m/%Y %H:%M'."
    )


def arrow_seconds(cells: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_time(cells.type):
        unit = pa.time64("us")
    else:
        unit = pa.duration("us") if pa.types.is_duration(cells.type) else pa.timestamp("us")
    return cells.cast(unit, safe=False).cast(pa.int64()).to_numpy() / 1e6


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
