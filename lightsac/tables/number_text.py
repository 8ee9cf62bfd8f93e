"""Numbers as people write them: decimal commas, digit groups, other ways to write a minus."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightsac.tables.sentinels import sentinels
from lightsac.tables.sql import literal, query
from lightsac.tables.table import mask_of

_MARKS = {"point": (r"\.", ","), "comma": (",", r"\.")}  # the decimal mark and the group mark, as patterns
_SPACES = " \u00a0\u202f\u2009'’"
EITHER_WAY = r"^\s*[-+−]?[1-9]\d{0,2}[.,]\d{3}\s*$"
_TRIAL = 8
_LOOKALIKES = ("０１２３４５６７８９．，－−–", "0123456789.,---")


def stray_thousands(cells: pa.ChunkedArray, decimal: str, values: np.ndarray) -> int | None:
    """The first row such as 2.345 among decimal commas that, as thousands, does not fit the column's other `values`."""
    group = _MARKS[decimal][1]
    doubtful = mask_of(pc.match_substring_regex(cells, rf"^[-+−–(]?[1-9]\d{{0,2}}{group}\d{{3}}[-)]?$"))
    if not doubtful.any() or mask_of(pc.match_substring_regex(cells, rf"{group}\d{{3}}[.,]\d")).any():
        return None  # a cell such as 1.234,5 proves that the column groups its digits
    others = values[~doubtful & np.isfinite(values) & (values != 0)]
    others = others[~np.isin(others, np.array(list(sentinels(others)), others.dtype))]
    if not len(others):
        return None
    sizes, top = np.abs(values), np.quantile(np.abs(others), 0.99, method="higher")
    # Among fractions, thousands would show fractions too. Among whole numbers, beyond the root of 1000, even the
    # smallest is nearer to the others as a decimal.
    far = doubtful & (sizes > 2 * top if (others % 1).any() else sizes[doubtful].min() > 1000**0.5 * top)
    return int(far.argmax()) if far.any() else None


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


def plain_numbers(cells: pa.ChunkedArray, decimal: str | None) -> np.ndarray | None:
    """The quick way, for cells that all hold plain numbers."""
    if len(cells) > _TRIAL and plain_numbers(cells[:_TRIAL], decimal) is None:  # a whole column is slow to fail
        return None
    if decimal == "comma":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        return cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def spelled_numbers(cells: pa.ChunkedArray, decimal: str | None) -> np.ndarray:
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
    if not pc.any(pc.match_substring_regex(cells, r"(?i)\pN|inf")).as_py():  # as in flags and categories
        return np.full(len(cells), np.nan)
    return query(sql, pa.table({"cell": cells}))[0].to_numpy()
