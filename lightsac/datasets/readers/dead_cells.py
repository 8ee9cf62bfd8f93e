"""What data.missing does with cells that hold no value."""

import numpy as np

from lightsac.core.text import listed
from lightsac.datasets.readers.rows import Rows
from lightsac.tables.column import Column

_FIX = "Mend it, or set data.missing=previous or data.missing=cut"


def refuse_dead_cells(rows: Rows, name: str, expression: str | None = None) -> None:
    column = rows.columns[name]
    if not (dead := _unexcused(column)).any():
        return
    row = int(dead.argmax())
    values = np.ravel(column.values[row])
    offset = int(np.isfinite(values).argmin())
    problem = "missing or NaN" if np.isnan(values[offset]) else "infinite, or too large for 32 bits"
    subject = f"the value of {expression}" if expression else "the value"
    fix = f"{_FIX}. If it is written only on change, add it to data.hold" if dead.mean() > 0.5 else _FIX
    raise rows.cell_error(row, rows.labels(name)[offset], f"{subject} is {problem}. {fix}")


def hold_previous(rows: Rows, name: str, starts: np.ndarray) -> tuple[int, int]:
    """Fill dead cells from the same stretch. Returns how many, and the most in a row."""
    column = rows.columns[name]
    if not (dead := _unexcused(column)).any():
        return 0, 0
    places = np.arange(len(rows))
    source = np.maximum.accumulate(np.where(dead & ~starts, 0, places))
    filled = np.flatnonzero(dead & ~column.dead()[source])
    column.values[filled] = column.values[source[filled]]
    return len(filled), int((filled - source[filled]).max(initial=0))


def note_held(rows: Rows, held: dict[str, tuple[int, int]]) -> None:
    if counts := [f"{count:,} in {name} (up to {run:,} in a row)" for name, (count, run) in held.items() if count]:
        rows.notes.append(f"Dead cells take the previous value: {listed(counts, 8)}.")


def dead_counts(rows: Rows, names: list[str]) -> str:
    counts = {name: np.count_nonzero(_unexcused(rows.columns[name])) for name in names}
    return listed([f"{count:,} in {name}" for name, count in counts.items() if count], 8)


def _unexcused(column: Column) -> np.ndarray:
    return column.dead() if column.undefined is None else column.dead() & ~column.undefined
