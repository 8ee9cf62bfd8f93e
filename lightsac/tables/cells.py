"""A column's cells, as its files hold them, read as numbers, vectors, categories, times, flags or ids."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightsac.core.lazy import are_pictures
from lightsac.tables.column import CellError, Column, counting_from
from lightsac.tables.header import PADDING
from lightsac.tables.number_text import plain_numbers, spelled_numbers, stray_thousands
from lightsac.tables.table import Cells, is_text, mask_of
from lightsac.tables.time_text import COUNTED, arrow_seconds, counted_seconds, looks_like_times, read_times
from lightsac.tables.words import MISSING, Expected, Words


class Piece(NamedTuple):
    """The cells of one file."""

    cells: Cells
    decimal: str | None = None


def read_column(pieces: Sequence[Piece], expected: Expected) -> Column:
    """What it holds is settled over all files at once, since a sensor can be dead for whole files."""
    pieces = _prepared(pieces, expected)
    parts, texts, start = [], [], 0
    for piece in pieces:
        with counting_from(start):
            part, text = _read_text(piece, expected) if is_text(piece.cells) else (numbers_of(piece.cells), None)
        parts.append(part)
        texts.append(text)
        start += len(piece.cells)
    column = _joined(parts, expected)
    if expected.kind == "order" and expected.date_format in COUNTED and not column.is_time:
        column.values, column.is_time = counted_seconds(column.values, expected.date_format), True
        column.zoned, column.date_format = expected.date_format != "excel", expected.date_format
    if all(text is None for text in texts):
        return column

    def text_of(decimal: str | None = None) -> pa.ChunkedArray:
        """With a null for each cell that is a plain number, or has another decimal mark."""
        chunks: list[pa.Array] = []
        for piece, text in zip(pieces, texts, strict=True):
            if text is not None and decimal in (None, piece.decimal):
                chunks += text.chunks
            else:
                chunks.append(pa.nulls(len(piece.cells), pa.string()))
        return pa.chunked_array(chunks, pa.string())

    unread = np.isnan(column.values).all(axis=tuple(range(1, column.values.ndim)))
    unread &= mask_of(pc.not_equal(text_of(), ""))
    if unread.any() or expected.categories is not None:
        Words(text_of().filter(unread), np.flatnonzero(unread), column, expected).fill_in()
    if not column.is_time and column.categories is None and column.values.ndim == 1:
        for decimal in {piece.decimal for piece in pieces if piece.decimal}:
            _check_digit_groups(text_of(decimal), decimal, column, expected)
    return column


def _prepared(pieces: Sequence[Piece], expected: Expected) -> list[Piece]:
    """Texts that are read alike become one piece, since a query takes as long to start as to read a day's file."""
    converted, start = [], 0
    for cells, decimal in pieces:
        with counting_from(start):
            if expected.categories is not None:
                cells = as_arrow(cells).cast(pa.string())
            elif not (isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf"):
                cells = as_arrow(cells)
        converted.append(Piece(cells, decimal))
        start += len(cells)
    first = next((piece.cells for piece in converted if is_text(piece.cells) and len(piece.cells)), None)
    are_times = first is not None and looks_like_times(first, None)  # which tell day from month only together
    joined = []
    for (text, decimal), run in groupby(converted, lambda x: (is_text(x.cells), None if are_times else x.decimal)):
        if text:
            joined.append(
                Piece(
                    pa.chunked_array([x for piece in run for x in as_arrow(piece.cells).chunks], pa.string()), decimal
                )
            )
        else:
            joined += run
    return joined


def _read_text(piece: Piece, expected: Expected) -> tuple[Column, pa.ChunkedArray | None]:
    """Also returns the cells, unless all were plain numbers or vectors."""
    cells, decimal = as_arrow(piece.cells), piece.decimal
    # A pattern such as %Y%m%d makes times of what would be numbers.
    pattern = expected.date_format if expected.kind == "order" else None
    if expected.categories is None and "%" not in (pattern or ""):
        values = plain_numbers(cells, decimal)
        if values is not None:
            return Column(values, has_fractions=_has_fractions(cells, values, decimal)), None
    text = pc.utf8_trim(cells.fill_null(""), PADDING)
    if expected.categories is not None:
        return Column(np.full(len(text), np.nan)), text
    for date_format in dict.fromkeys([expected.date_format, pattern]):
        if looks_like_times(text, date_format):
            return read_times(text, date_format, expected.only_orders), text
    vectors = _vectors(text, decimal, may_be_pairs=expected.kind == "any")
    if vectors is not None:
        return numbers_of(vectors), None
    values = spelled_numbers(text, decimal)
    return Column(values, has_fractions=_has_fractions(text.filter(~np.isnan(values)), values, decimal)), text


def _joined(parts: list[Column], expected: Expected) -> Column:
    """Always a copy, so that a caller's arrays are never written to."""
    starts = np.cumsum([0, *(len(part.values) for part in parts)]).tolist()
    filled = {start: part for start, part in zip(starts, parts, strict=False) if not _is_empty(part.values)}
    first = next(iter(filled.values()), Column(np.zeros(0)))
    shape = first.values.shape[1:] if expected.kind == "any" else ()
    is_image = expected.images and are_pictures(first.values) and len(shape) > 1
    is_image &= sum(len(part.values) for part in filled.values()) == starts[-1]
    dtype = first.values.dtype if is_image else np.float64 if expected.exact or first.is_time else np.float32
    values = np.full((starts[-1], *shape), 0 if is_image else np.nan, dtype)
    for start, part in filled.items():
        if part.width != np.prod(shape) and expected.kind != "any":
            raise CellError(start, f"it holds {part.width} values per row. Store one row per step, with one")
        if part.width != np.prod(shape):
            raise CellError(start, f"it holds {part.width} values where earlier rows hold {first.width}")
        reshaped = expected.kind == "any" and part.values.ndim > 2 and part.values.shape[1:] != shape
        if reshaped or (is_image and part.values.dtype != dtype):
            raise CellError(start, "its shape or type differs from that of earlier rows")
        with np.errstate(over="ignore"):  # too large for float32 becomes inf, which is refused by place later
            values[start : start + len(part.values)] = part.values.reshape(len(part.values), *shape)
    return replace(first, values=values, has_fractions=any(part.has_fractions for part in filled.values()))


def _is_empty(values: np.ndarray) -> bool:
    """Such cells say nothing of the column's shape."""
    return not len(values) or bool(np.isnan(values[0]).all() and np.isnan(values).all())


def _check_digit_groups(text: pa.ChunkedArray, decimal: str, column: Column, expected: Expected) -> None:
    row = stray_thousands(text, decimal, column.values)
    if row is None:
        return
    cell, reading = str(text[row]), f"{column.values[row]:.0f}, far from the column's other values"
    if not expected.decimal_is_set:
        raise CellError(
            row,
            f"{cell!r} can be a decimal or have a thousands separator. With the file's decimal {decimal} it is "
            f"{reading}. Write one decimal mark throughout the file, or set data.decimal={decimal} if it is right",
        )
    note = f"holds {cell}, which data.decimal={decimal} makes {reading}"
    column.note = f"{column.note}. It {note}" if column.note else note


def id_codes(cells: Cells, known: dict[str, int]) -> np.ndarray:
    """Number ids by first appearance, with -1 for none. They never pass through a float."""
    column = as_arrow(cells.reshape(-1) if isinstance(cells, np.ndarray) and cells.size == len(cells) else cells)
    if pa.types.is_nested(column.type):
        raise CellError(0, "an id is one number or text. Set data.columns.episode")
    if pa.types.is_temporal(column.type):
        column = pa.chunked_array([arrow_seconds(column)])
    encoded = (column.cast(pa.string()) if pa.types.is_null(column.type) else column).combine_chunks()
    encoded = encoded.dictionary_encode()
    # As text, so that 7 in one file is the "7" or the 7.0 of another.
    labels = [" ".join(str(x).split()).strip(PADDING).removesuffix(".0") for x in encoded.dictionary.to_pylist()]
    codes = [-1 if label in ("", "nan") else known.setdefault(label, len(known)) for label in labels]
    return np.array([*codes, -1], np.int32)[encoded.indices.fill_null(len(codes)).to_numpy()]


def as_arrow(cells: Cells) -> pa.ChunkedArray:
    if isinstance(cells, np.ndarray):
        if cells.ndim > 1 or cells.dtype.kind in "cV":
            raise CellError(0, f"its {cells.dtype} rows of shape {cells.shape[1:]} cannot be read as this")
        kinds = {"M": np.dtype("M8[us]"), "m": np.dtype("m8[us]"), "S": np.dtype(str)}
        cells = cells.astype(kinds.get(cells.dtype.kind, cells.dtype.newbyteorder("=")), copy=False)
        cells = pa.array(cells.tolist() if cells.dtype.kind in "OU" else cells)
    if isinstance(cells, pa.Array):
        cells = pa.chunked_array([cells])
    if pa.types.is_dictionary(cells.type):
        cells = pa.chunked_array([chunk.dictionary_decode() for chunk in cells.chunks], cells.type.value_type)
    return cells.cast(pa.string()) if cells.type in (pa.large_string(), pa.string_view()) else cells


def numbers_of(cells: Cells) -> Column:
    """Of cells that have a type. The values may be a view of them."""
    if isinstance(cells, np.ndarray):
        values = np.ma.filled(cells.astype(float), np.nan) if np.ma.is_masked(cells) else np.asarray(cells)
        return Column(values, has_fractions=cells.dtype.kind == "f")
    cells = as_arrow(cells)
    kind = cells.type
    if isinstance(kind, pa.FixedShapeTensorType) and not cells.null_count:
        return numbers_of(cells.combine_chunks().to_numpy_ndarray())
    if isinstance(kind, pa.BaseExtensionType):
        return numbers_of(cells.combine_chunks().storage)
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return _from_lists(cells)
    if pa.types.is_string(kind):  # within a list
        column = read_column([Piece(cells)], Expected(exact=True))
        if column.categories:
            raise CellError(0, f"{column.categories[0][:40]!r} is not a number. Give each category its own column")
        return Column(column.values, has_fractions=column.has_fractions)
    if pa.types.is_temporal(kind):
        return Column(arrow_seconds(cells), is_time=True, has_fractions=True, zoned=bool(getattr(kind, "tz", None)))
    if pa.types.is_boolean(kind) or pa.types.is_null(kind):
        return Column(cells.cast(pa.int8()).to_numpy())
    if pa.types.is_integer(kind):
        return Column(cells.to_numpy())
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return Column((cells.cast(pa.float64()) if pa.types.is_decimal(kind) else cells).to_numpy(), has_fractions=True)
    raise CellError(0, f"it holds {kind}, not numbers. Choose other columns with data.columns")


def _has_fractions(text: pa.ChunkedArray, numbers: np.ndarray, decimal: str | None) -> bool:
    mark = "," if decimal == "comma" else "."
    # One fraction settles it, so most columns of floats skip the scan.
    if any(pc.any(pc.match_substring(some, mark)).as_py() for some in (text[:16], text)):
        return True
    return bool((numbers > np.floor(numbers)).any())


def _from_lists(cells: pa.ChunkedArray) -> Column:
    lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
    filled = np.flatnonzero(lengths)
    if not len(filled):
        return Column(np.full(len(cells), np.nan))
    width = int(np.median(lengths[filled]))
    if len(odd := filled[lengths[filled] != width]):
        raise CellError(int(odd[0]), f"it holds {lengths[odd[0]]} values where others hold {width}. Mend it")
    try:
        entries = numbers_of(pc.list_flatten(cells))
    except CellError as error:
        raise CellError(int(filled[error.row // width]), error.problem) from None
    values = present = entries.values.reshape(len(filled), width, *entries.values.shape[1:])
    if len(filled) < len(cells):
        values = np.full((len(cells), *present.shape[1:]), np.nan)
        values[filled] = present
    return Column(values, has_fractions=entries.has_fractions)


def _vectors(text: pa.ChunkedArray, decimal: str | None, may_be_pairs: bool) -> pa.ChunkedArray | None:
    """Cells such as "[0.1, 0.2]" as lists of their entries."""
    if not any(pc.any(pc.starts_with(text, bracket)).as_py() for bracket in "[("):
        return None
    text = pc.if_else(pc.match_substring_regex(text, f"(?i)^(|none|{MISSING.pattern})$"), None, text)

    def all_match(pattern: str) -> bool:
        return bool(pc.all(pc.match_substring_regex(text, f"(?s)^({pattern})$")).as_py())

    if may_be_pairs and all_match(r"\([1-9]\d{0,2}(,\d{3})+\)"):
        row = int(mask_of(text.is_valid()).argmax())
        problem = "can be a vector or a negative number. Write vectors in square brackets, and negatives with a minus"
        raise CellError(row, f"{str(text[row])!r} {problem}")
    tight = may_be_pairs and decimal != "comma" and not all_match(r"\([1-9]\d{0,2}(,\d{3})+\.\d+\)")
    if all_match(r"\[.*\]|\(.*,.*\)" if tight else r"\[.*\]|\(.*, .*\)"):
        return pc.split_pattern_regex(pc.utf8_trim(text, "[](), \n"), r"[\s,\[\]]+")
    return None
