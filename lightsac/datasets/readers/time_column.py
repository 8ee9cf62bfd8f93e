"""The column that tells the time, where the user names none."""

import re

from lightsac.datasets.readers.files import reading
from lightsac.datasets.readers.shard import Shard
from lightsac.tables.cells import CellError, ColumnReader
from lightsac.tables.column_names import plain
from lightsac.tables.time_text import DAY

_TIME_NAME = re.compile(r"(.*_)?(time_?stamp|date_?time|time|date|ts|zeit\w*|uhrzeit|datum|fecha|hora\w*|heure)(_.*)?")
_COUNTED_NAMES = ("timestamp", "time_stamp", "time", "datetime", "date_time")


def find_time_columns(shard: Shard, date_format: str | None, numbers_too: bool) -> list[str]:
    """One column of dates, or a date and a time of day. The first cells decide, among likely names."""
    likely = [name for name in shard.columns if _TIME_NAME.fullmatch(plain(name))][:8]
    seconds = {}
    for name in dict.fromkeys(likely + shard.columns[:1] * shard.is_table):
        with reading(shard.path):
            cells = shard.first_cells(name)
        reader = ColumnReader("step" if name in likely else "observation", True, True, None, date_format)
        try:
            if len(cells) and reader.add(cells, shard.decimal, 50) is None and reader.is_time:
                seconds[name] = reader.largest_so_far()
        except CellError:
            continue
    dates, clocks = ([name for name, value in seconds.items() if (value < DAY) == of_day] for of_day in (False, True))
    if dates:
        return dates[:1] + clocks[:1] * bool(seconds[dates[0]] % DAY == 0)
    return clocks[:1] or [name for name in likely if plain(name) in _COUNTED_NAMES][:1] * numbers_too
