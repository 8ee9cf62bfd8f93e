"""A column's cells as numbers, flags, times or episode ids."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightsac.datasets.readers.number_text import plain_numbers
from lightsac.datasets.readers.table import Cells

BLANK = -1  # a flag's third value
_MISSING = pa.array(["", "na", "n/a", "#n/a", "null", "none", "nan", "<na>"])
_TRUE = pa.array(["true", "yes", "wahr", "vrai", "verdadero", "vero", "waar", "ja"])
_FALSE = pa.array(["false", "no", "falsch", "faux", "falso", "onwaar", "nein"])


class CellError(Exception):
    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


def numbers(cells: Cells, decimal: str | None) -> np.ndarray:
    """An array with a leading row axis, NaN where a cell is empty. Whole numbers keep an integer type."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        return cells
    column = _arrow(cells)
    if isinstance(column.type, pa.FixedShapeTensorType) and not column.null_count:
        return column.to_numpy_ndarray()
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if _is_text(column):
        return _from_text(column, decimal)
    if isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return _from_lists(column, decimal)
    if pa.types.is_integer(column.type) and column.null_count:
        return _whole(column)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.to_numpy(zero_copy_only=False)
    if pa.types.is_boolean(column.type) or pa.types.is_null(column.type):
        return _whole(column.cast(pa.int8()))
    if pa.types.is_decimal(column.type):
        return column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    raise CellError(0, f"it holds {column.type}, not numbers. Choose other columns with data.columns")


def flags(cells: Cells, decimal: str | None) -> np.ndarray:
    """1, 0 or BLANK."""
    if isinstance(cells, pa.Array) and _is_text(cells):  # letters that would be anything in other columns
        ticks, crosses = (pc.is_in(cells, pa.array(list(letters))) for letters in ("TtYyXx", "FfNn"))
        cells = pc.if_else(ticks, "1", pc.if_else(crosses, "0", cells))
    try:
        values = single(numbers(cells, decimal))
    except CellError as error:
        cell = _shown(cells, error.row)
        raise CellError(error.row, f"{cell} is not a flag. Write true or false, or 1 or 0") from None
    blank = np.isnan(values)
    if (bad := ~blank & (values != 0) & (values != 1)).any():
        row = int(bad.argmax())
        raise CellError(row, f"{values[row]:g} is not a flag. Write true or false, or 1 or 0")
    return np.where(blank, BLANK, values == 1).astype(np.int8)


def times(cells: Cells, decimal: str | None) -> np.ndarray:
    """Step counts as they are; dates and times in seconds."""
    column = cells if isinstance(cells, np.ndarray) and cells.ndim > 1 else _arrow(cells)
    if isinstance(column, np.ndarray) or not pa.types.is_temporal(column.type):
        try:
            return single(numbers(column, decimal))
        except CellError as error:
            column = _timestamps(column, error)
    unit = pa.duration("us") if pa.types.is_duration(column.type) else pa.timestamp("us")
    return column.cast(unit, safe=False).cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6


def single(values: np.ndarray) -> np.ndarray:
    if values.size != len(values):
        raise CellError(0, f"it holds {values[0].size} values per row. Store one row per step, with one")
    return np.ma.filled(values.astype(np.float64), np.nan).reshape(-1)


def id_codes(cells: Cells, known: dict[Any, int]) -> np.ndarray:
    """Number ids by first appearance, with BLANK for none. They never pass through a float."""
    column = _arrow(cells.reshape(-1) if isinstance(cells, np.ndarray) and cells.size == len(cells) else cells)
    if pa.types.is_nested(column.type):
        raise CellError(0, "an episode id is one number or text. Set data.columns.episode")
    encoded = (column.cast(pa.string()) if pa.types.is_null(column.type) else column).dictionary_encode()
    # As text, so that 7 in one shard or block is the "7" or the 7.0 of another.
    labels = [str(label).strip().removesuffix(".0") for label in encoded.dictionary.to_pylist()]
    codes = [BLANK if label in ("", "nan") else known.setdefault(label, len(known)) for label in labels]
    return np.array([*codes, BLANK], np.int32)[encoded.indices.fill_null(len(codes)).to_numpy()]


def _arrow(cells: Cells) -> pa.Array:
    if isinstance(cells, np.ndarray):
        if cells.ndim > 1 or cells.dtype.kind in "cV":
            raise CellError(0, f"its {cells.dtype} rows of shape {cells.shape[1:]} cannot be read as this")
        cells = cells.astype(str if cells.dtype.kind == "S" else cells.dtype.newbyteorder("="), copy=False)
        return pa.array(cells.tolist() if cells.dtype.kind in "OU" else cells)
    return cells.dictionary_decode() if isinstance(cells, pa.DictionaryArray) else cells


def _is_text(column: pa.Array) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _shown(cells: Cells, row: int) -> str:
    return repr(str(cells[row])[:40])


def _whole(column: pa.Array) -> np.ndarray:
    """Masked where empty, since NaN would hide that the rest was written as integers."""
    values = column.fill_null(0).to_numpy()
    return np.ma.array(values, mask=_mask(column.is_null())) if column.null_count else values


def _mask(column: pa.Array) -> np.ndarray:
    return column.to_numpy(zero_copy_only=False)


def _from_text(column: pa.Array, decimal: str | None) -> np.ndarray:
    if decimal != "comma":
        try:
            return _parsed(column)
        except pa.ArrowInvalid:
            pass
    text = pc.ascii_lower(pc.utf8_trim_whitespace(column))
    text = pc.if_else(pc.is_in(text, _MISSING), None, text)
    if pc.match_substring_regex(text, r"^(\[.*\]|\(.*, .*\))$").true_count == len(text) - text.null_count > 0:
        return _from_lists(pc.split_pattern_regex(pc.utf8_trim(text, "[](), \n"), r"[\s,\[\]]+"), None)
    text = pc.if_else(pc.is_in(text, _TRUE), "1", pc.if_else(pc.is_in(text, _FALSE), "0", text))
    text = plain_numbers(text, decimal)
    try:
        return _parsed(text)
    except pa.ArrowInvalid:
        row = _first_failure(text, pa.float64())
    cell = str(column[row])
    if any(mark in cell for mark in ",.") and not cell.strip("0123456789+-., "):
        fix = "Use one decimal mark throughout; for CSV, set data.decimal=point or data.decimal=comma"
    else:
        fix = "Mend or remove that row, or choose other columns with data.columns"
    raise CellError(row, f"{_shown(column, row)} is not a number. {fix}")


def _parsed(text: pa.Array) -> np.ndarray:
    values = text.cast(pa.float64())
    # One fraction settles it, so most columns of floats skip the scan.
    if not pc.match_substring(text[:16], ".").true_count and not pc.match_substring(text, ".").true_count:
        try:
            return _whole(values.cast(pa.int64()))
        except pa.ArrowInvalid:
            pass
    return values.to_numpy(zero_copy_only=False)


def _first_failure(text: pa.Array, to: pa.DataType) -> int:
    """Arrow does not say which cell it cannot cast, so bisect."""
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            text[low:middle].cast(to)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low


def _timestamps(column: Any, not_a_number: CellError) -> pa.Array:
    if isinstance(column, np.ndarray) or not _is_text(column):
        raise not_a_number
    text = pc.if_else(pc.equal(column, ""), None, column)
    row = not_a_number.row
    for to in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        try:
            return text.cast(to)
        except pa.ArrowInvalid:
            row = max(row, _first_failure(text, to))
    raise CellError(
        row,
        f"{_shown(column, row)} is neither a step count nor a time such as 2024-03-01T12:00:00. Mend it, "
        "or set data.columns.step=null to keep the file's order",
    )


def _from_lists(column: pa.Array, decimal: str | None) -> np.ndarray:
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    filled = np.flatnonzero(lengths)
    if not len(filled):
        return np.full(len(column), np.nan)
    width = int(np.median(lengths[filled]))
    if len(odd := filled[lengths[filled] != width]):
        raise CellError(int(odd[0]), f"it holds {lengths[odd[0]]} values where others hold {width}. Mend it")
    try:
        values = numbers(column.flatten(), decimal)
    except CellError as error:
        raise CellError(int(filled[error.row // width]), error.problem) from None
    values = values.reshape(len(filled), width, *values.shape[1:])
    if len(filled) == len(column):
        return values
    padded = np.ma.masked_all((len(column), *values.shape[1:]), values.dtype)
    padded[filled] = values
    return padded
