"""Numbers as people write them: decimal commas, digit groups, other ways to write a minus."""

import pyarrow as pa
import pyarrow.compute as pc

_MARKS = {"point": (r"\.", ","), "comma": (",", r"\.")}  # the decimal mark and the group mark, as patterns
_SPACES = " \u00a0\u202f\u2009'’"
_EITHER = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}$"


def find_decimal(cells: pa.Array) -> tuple[str | None, str | None]:
    """The decimal mark that most cells prove; failing that, a cell such as 1.234 that needs one."""
    doubtful = pc.match_substring_regex(cells, _EITHER)
    sure = cells.filter(pc.invert(doubtful))
    votes = {
        name: pc.match_substring_regex(sure, rf"^[-+−]?[\d{group}{_SPACES}]*{mark}\d+([eE].+)?$").true_count
        for name, (mark, group) in _MARKS.items()
    }
    if any(votes.values()):
        return max(votes, key=votes.__getitem__), None
    return None, cells.filter(doubtful)[0].as_py() if doubtful.true_count else None


def plain_numbers(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Rewrite what is certain. Whatever is not is left in a form that does not parse."""
    cells = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFKC"), "[−–]", "-")
    cells = pc.replace_substring_regex(cells, r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$", r"-\1\2")  # as in accounts
    mark, group = _MARKS[decimal or "point"]
    groups = f"[{_SPACES}{group if decimal else ''}]"
    grouped = pc.match_substring_regex(cells, rf"^[-+]?[1-9]\d{{0,2}}({groups}\d{{3}})+({mark}\d*)?$")
    if grouped.true_count:
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, groups, ""), cells)
    if decimal == "comma":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    return cells
