"""DuckDB, held to the tables that it is handed."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa
from pyarrow import csv


def query(sql: str, table: pa.Table | None = None) -> pa.Table:
    """Run `sql`, in which `table` is called `t`. It can reach no file, address, extension or Python variable."""
    with _database(os.getpid(), files=False).cursor() as connection:
        if table is not None:
            connection.register("t", table)
        return connection.sql(sql).to_arrow_table()


def scalar(sql: str, /, **values: Any) -> Any:
    """One expression of named values, which never enter the SQL's text."""
    return query(f"SELECT {sql} FROM t", pa.table({name: [value] for name, value in values.items()}))[0][0].as_py()


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def split_records(text: str, delimiter: str, width: int, places: list[int]) -> tuple[pa.Table, list[tuple[str, str]]]:
    """The cells of delimited text in the columns at `places`, and each line that does not fit, with the reason."""
    if '"' not in text:
        with suppress(pa.ArrowInvalid):  # Arrow is faster, but cannot say which lines do not fit
            return _split_plain(text, delimiter, width, places), []
    with TemporaryDirectory(prefix="lightsac-") as folder, _database(os.getpid(), files=True).cursor() as connection:
        size = 1024 + (file := Path(folder, "piece")).write_bytes(text.encode())
        types = ", ".join(f"c{place}: 'VARCHAR'" for place in range(width))
        cells = connection.sql(
            f"""SELECT {", ".join(f"c{place}" for place in places)} FROM read_csv(
                {literal(str(file))}, auto_detect = false, header = false, columns = {{{types}}},
                delim = {literal(delimiter)}, quote = '"', escape = '"', new_line = '\\n',
                max_line_size = {size}, buffer_size = {size}, store_rejects = true)"""
        ).to_arrow_table()
        misfits = connection.sql(
            "SELECT first(csv_line), max(error_type::VARCHAR) FROM reject_errors GROUP BY line ORDER BY line"
        ).to_arrow_table()
    return cells, list(zip(*(column.to_pylist() for column in misfits.columns), strict=True))


def _split_plain(text: str, delimiter: str, width: int, places: list[int]) -> pa.Table:
    names, data = list(map(str, range(width))), text.encode()
    return csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        csv.ParseOptions(delimiter=delimiter, quote_char=False),
        csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=[names[place] for place in places],
        ),
    )


@cache
def _database(process: int, files: bool) -> Any:
    """One for each process, since a database does not survive a fork."""
    closed = ("autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements")
    database = duckdb.connect(config={"threads": 1, "temp_directory": "", **dict.fromkeys(closed, False)})
    if not files:
        database.execute("SET enable_external_access = false")
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    database.execute("SET lock_configuration = true")
    return database
