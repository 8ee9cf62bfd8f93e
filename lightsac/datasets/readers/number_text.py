"""Numbers as people write them: decimal commas, digit groups, other ways to write a minus."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightsac.datasets.readers.sql import literal, query

_MARKS = {"point": (r"\.", ","), "comma": (",", r"\.")}  # the decimal mark and the group mark, as patterns
_SPACES = " \u00a0\u202f\u2009'’"
_EITHER = r"^\s*[-+−]?[1-9]\d{0,2}[.,]\d{3}\s*$"
_TO_POINTS = bytes.maketrans(b",.", b".?")
_TRIAL = 8
_LOOKALIKES = ("０１２３４５６７８９．，－−–", "0123456789.,---")


def find_decimal(cells: pa.Array) -> tuple[str | None, str | None]:
    """The decimal mark that most cells prove; failing that, a cell such as 1.234 that needs one."""
    cells = cells.filter(pc.match_substring_regex(cells, "[.,]"))
    doubtful = pc.match_substring_regex(cells, _EITHER)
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
