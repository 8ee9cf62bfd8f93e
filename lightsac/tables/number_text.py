"""Numbers as people write them: decimal commas, digit groups, other ways to write a minus."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightsac.datasets.audit.signals import sentinels
from lightsac.tables.sql import literal, query

_MARKS = {"point": (r"\.", ","), "comma": (",", r"\.")}  # the decimal mark and the group mark, as patterns
_SPACES = " \u00a0\u202f\u2009'’"
EITHER_WAY = r"^\s*[-+−]?[1-9]\d{0,2}[.,]\d{3}\s*$"
_TO_POINTS = bytes.maketrans(b",.", b".?")
_TRIAL = 8
_LOOKALIKES = ("０１２３４５６７８９．，－−–", "0123456789.,---")


class DigitGroups:
    """A column's cells such as 2.345 among decimal commas: thousands, or decimals written with the other mark."""

    def __init__(self) -> None:
        self._proven = False  # by a cell that can only be grouped, such as 1.234,5
        self._doubtful: list[tuple[int, np.ndarray, str]] = []  # a block's first row, its flags, its decimal mark

    def add(self, first_row: int, cells: pa.Array, decimal: str) -> None:
        group = _MARKS[decimal][1]
        self._proven = self._proven or bool(pc.match_substring_regex(cells, rf"{group}\d{{3}}[.,]\d").true_count)
        if not self._proven:
            flags = pc.match_substring_regex(cells, rf"^[-+−–(]?[1-9]\d{{0,2}}{group}\d{{3}}[-)]?$")
            if flags.true_count:
                self._doubtful.append((first_row, flags.to_numpy(zero_copy_only=False), decimal))

    def stray(self, values: np.ndarray) -> tuple[int, str, str] | None:
        """The first that, as thousands, does not fit the other `values`: its row, its text and its decimal mark."""
        if self._proven or not self._doubtful:
            return None
        doubtful = np.zeros(len(values), bool)
        for start, flags, _ in self._doubtful:
            doubtful[start : start + len(flags)] = flags
        others = values[~doubtful & np.isfinite(values) & (values != 0)]
        others = others[~np.isin(others, np.array(list(sentinels(others)), others.dtype))]
        if not len(others):
            return None
        sizes, top = np.abs(values), np.quantile(np.abs(others), 0.99, method="higher")
        if (others % 1).any():  # then thousands would show fractions too
            far = doubtful & (sizes > 2 * top)
        else:  # beyond the root of 1000, even the smallest is nearer to the others as a decimal
            far = doubtful & (sizes[doubtful].min() > 1000**0.5 * top)
        if not far.any():
            return None
        row = int(far.argmax())
        decimal = next(decimal for start, _, decimal in reversed(self._doubtful) if start <= row)
        return row, f"{values[row]:,.0f}".replace(",", "." if decimal == "comma" else ","), decimal


def find_decimal(cells: pa.Array) -> tuple[str | None, str | None]:
    """The decimal mark that most cells prove; failing that, a cell such as 1.234 that needs one."""
    cells = cells.filter(pc.match_substring_regex(cells, "[.,]"))
    doubtful = pc.match_substring_regex(cells, EITHER_WAY)
    sure = cells.filter(pc.invert(doubtful))
    votes = {
        name: pc.match_substring_regex(sure, rf"^\s*[-+−(]?[\d{group}{_SPACES}]*{mark}\d+([eE].+)?[-)]?\s*$").true_count
        for name, (mark, group) in _MARKS.items()
    }
    if any(votes.values()):
        return max(votes, key=votes.__getitem__), None
    return None, cells.filter(doubtful)[0].as_py().strip() if doubtful.true_count else None


def plain_numbers(cells: pa.Array, decimal: str | None) -> np.ndarray | None:
    """The quick way, for cells that all hold plain numbers."""
    # A whole column is slow to fail.
    if len(cells) > _TRIAL and plain_numbers(cells.take(np.arange(_TRIAL)), decimal) is None:
        return None
    try:
        if decimal == "comma" and len(cells):
            valid, offsets, text = cells.buffers()
            pointed = pa.py_buffer(text.to_pybytes().translate(_TO_POINTS))  # ten times faster than cell by cell
            cells = pa.StringArray.from_buffers(len(cells), offsets, pointed, valid, offset=cells.offset)
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def spelled_numbers(cells: pa.Array, decimal: str | None) -> np.ndarray:
    """NaN for whatever is not certainly a number."""
    mark, group = _MARKS[decimal or "point"]
    groups = f"[{_SPACES}{group if decimal else ''}]"
    grouped = literal(rf"[-+]?[1-9]\d{{0,2}}({groups}\d{{3}})+({mark}\d*)?")

    def number(text: str) -> str:
        pointed = f"replace(replace({text}, '.', '?'), ',', '.')" if decimal == "comma" else text
        return f"try_cast(replace({pointed}, '_', '?') AS DOUBLE)"

    signed = rf"""regexp_replace(translate(cell, {", ".join(map(literal, _LOOKALIKES))}),
        '^(?:\(([\d.,]+)\)|([\d.,]+)-)$', '-\1\2')"""  # as in accounts
    ungrouped = (
        f"if(regexp_full_match({signed}, {grouped}), regexp_replace({signed}, {literal(groups)}, '', 'g'), {signed})"
    )
    sql = f"SELECT coalesce({number('cell')}, if(regexp_matches(cell, '\\pN'), {number(ungrouped)}, NULL)) FROM t"
    encoded = cells.dictionary_encode()  # flags and categories repeat a few words
    if not pc.match_substring_regex(encoded.dictionary, r"(?i)\pN|inf").true_count:
        return np.full(len(cells), np.nan)
    return query(sql, pa.table({"cell": encoded.dictionary}))[0].to_numpy()[encoded.indices.to_numpy()]
