"""Rows and tables whose values carry labels, which must never be dropped in favour of their places."""

from typing import Any


def labelled_columns(table: Any) -> dict[Any, Any] | None:
    """The columns of a data frame, a pandas row, an Arrow table or a record array. None if it has no text labels."""
    if hasattr(table, "iloc"):  # pandas
        labels = list(table.keys())
    elif hasattr(table, "column_names"):  # Arrow
        labels = table.column_names
    elif hasattr(table, "get_column"):  # Polars
        labels = table.columns
    else:
        labels = getattr(getattr(table, "dtype", None), "names", None) or []
    if not any(isinstance(label, str) for label in labels):
        return None
    return {label: table[label] for label in labels}
