"""DuckDB, held to the tables that it is handed."""

import os
from functools import cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa


def query(sql: str, table: pa.Table | None = None, **others: pa.Table) -> pa.Table:
    """Run `sql`, in which `table` is called `t`. It can reach no file, address, extension or Python variable."""
    with _database(os.getpid()).cursor() as connection:
        if table is not None:
            connection.register("t", table)
        for name, other in others.items():
            connection.register(name, other)
        return connection.sql(sql).to_arrow_table()


def scalar(sql: str, /, **values: Any) -> Any:
    """One expression of named values, which never enter the SQL's text."""
    return query(f"SELECT {sql} FROM t", pa.table({name: [value] for name, value in values.items()}))[0][0].as_py()


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def without_words(name: str, words: list[str], expression: str | None = None) -> str:
    """An expression in which these words of a column have no value."""
    expression = expression or quoted(name)
    for word in words:
        expression = f"nullif({expression}, {literal(word)})"
    return expression


def as_of(asked: list[np.ndarray], written: list[np.ndarray]) -> np.ndarray:
    """For each asked row, the last written one at or before its time, or -1.

    Each side is its times, and then any keys that must be equal. No written row may repeat both.
    """

    def table(columns: list[np.ndarray]) -> pa.Table:
        return pa.table(
            {f"c{place}": column for place, column in enumerate(columns)} | {"row": np.arange(len(columns[0]))}
        )

    keys = "".join(f" AND t.c{place} = w.c{place}" for place in range(1, len(asked)))
    pairs = query(f"SELECT t.row, w.row FROM t ASOF JOIN w ON t.c0 >= w.c0{keys}", table(asked), w=table(written))
    found = np.full(len(asked[0]), -1)
    found[pairs[0].to_numpy()] = pairs[1].to_numpy()
    return found


@cache
def _database(process: int) -> Any:
    """One for each process, since a database does not survive a fork."""
    closed = ("autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements")
    database = duckdb.connect(config={"threads": 1, "temp_directory": "", **dict.fromkeys(closed, False)})
    database.execute("SET enable_external_access = false")
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    database.execute("SET lock_configuration = true")
    return database
