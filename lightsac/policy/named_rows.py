"""A running plant's readings, by the names of its log's columns, as the arrays that a policy takes."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from lightsac.core.errors import BadReading, UserError, did_you_mean
from lightsac.core.spec import MASK_KEY, Spec
from lightsac.core.text import listed
from lightsac.policy.names import Signal, parts_of, signals
from lightsac.tables import derive
from lightsac.tables.cells import Expected, Piece, read_column
from lightsac.tables.column import CellError, Column, category_key
from lightsac.tables.column_names import ColumnIndex
from lightsac.tables.number_text import EITHER_WAY
from lightsac.tables.sentinels import is_sentinel


class RowReader:
    """Derived observations are computed by the code that read the log."""

    def __init__(self, spec: Spec) -> None:
        assert spec.names is not None
        self.parts, self.observed = parts_of(spec, "observation"), signals(spec, "observation")
        self.columns, self.derived = spec.names["columns"], spec.names["derive"]
        self.flags = [entry["name"] for entry in spec.names["observation"] if entry["tensor"] == MASK_KEY]
        # Earlier releases recorded no reward, and their policies act on a fault code as on any number.
        self.logged_range = spec.logged_range if "reward" in spec.names else None
        self.index = ColumnIndex([*self.columns, *self.derived, *self.flags], "The policy")

    def knows(self, key: Any) -> bool:
        return isinstance(key, str) and bool(self.index.named(key))

    def plan(self, given: Collection[str] = ()) -> tuple[list[str], list[str]]:
        """The columns to read, and the derived ones to compute from them, in order."""
        wanted = dict.fromkeys(signal.name for signal in self.observed)
        computed: list[str] = []
        for name, about in reversed(self.derived.items()):
            if name not in wanted:
                continue
            if about["uses_lag"] and about["replaces"]:
                raise UserError(
                    f"{name} = {about['expression']} needs earlier rows, and shares its name with a column of the log, "
                    "so a value of that name could mean either. Give the observation as an array, or give the "
                    "expression a name of its own in data.derive."
                )
            if about["replaces"] or not (about["uses_lag"] or name in given):
                del wanted[name]
                wanted |= dict.fromkeys(about["reads"].values())
                computed.insert(0, name)
        return list(wanted), computed

    def read(self, row: Mapping[Any, Any]) -> tuple[list[np.ndarray], np.ndarray | None]:
        """The observation's arrays and its mask, for one reading or for a batch, as `row` holds."""
        given = self._by_whole_name(row)
        needed, computed = self.plan(given)
        flags = self.flags if any(name in given for name in self.flags) else []
        if lacking := [name for name in [*needed, *flags] if name not in given]:
            raise self._lacks(lacking, needed, row)
        cells, single = _as_rows({name: given[name] for name in [*needed, *flags]})
        count = len(next(iter(cells.values())))
        columns = {name: self._column(name, values) for name, values in cells.items()}
        for name in computed:
            about = self.derived[name]
            operands = {typed: columns[whole] for typed, whole in about["reads"].items()}
            columns[name] = derive.evaluate(name, about["expression"], operands, count, about["categories"])
        arrays = {tensor: np.empty((count, int(np.prod(part.shape)))) for tensor, part in self.parts.items()}
        for signal in self.observed:
            arrays[signal.tensor][:, signal.index] = self._alive(signal.name, columns, signal.name in computed)
            self._refuse_fault_codes(signal, columns[signal.name].values)
        rows = () if single else (count,)
        mask = np.column_stack([self._alive(name, columns) for name in flags]).reshape(*rows, -1) if flags else None
        return [arrays[tensor].reshape((*rows, *part.shape)) for tensor, part in self.parts.items()], mask

    def _refuse_fault_codes(self, signal: Signal, values: np.ndarray) -> None:
        if self.logged_range is None or signal.choices:
            return
        low, high = (ends[signal.column] for ends in self.logged_range)
        for value in np.unique(values[(values < low) | (values > high)]).tolist():
            if is_sentinel(value, low, high):
                raise BadReading(f"{signal.name} is {value:g}, which is a fault code. Give the last good reading.")

    def _by_whole_name(self, row: Mapping[Any, Any]) -> dict[str, Any]:
        """Other keys are passed over, so that a whole row of the plant's readings will do."""
        given = {name: row[name] for name in self.index.names if name in row}
        keys: dict[str, str] = {}
        for key in (key for key in row if self.knows(key) and key not in given):
            name = self.index.one(key, "in the observation")
            if name in keys:
                raise UserError(f"The observation gives {name} twice, as {keys[name]!r} and {key!r}. Keep one.")
            if name not in row:
                given[name], keys[name] = row[key], key
        return given

    def _lacks(self, lacking: list[str], needed: list[str], row: Mapping[Any, Any]) -> UserError:
        unknown = [str(key) for key in row if not self.knows(key)]
        close = did_you_mean(lacking[0], unknown).replace("Did you mean", "Is it misspelled as")
        lagged = [
            f" {name} = {self.derived[name]['expression']} needs earlier rows, so compute it yourself."
            for name in lacking
            if name in self.derived and self.derived[name]["uses_lag"]
        ]
        return UserError(f"The observation lacks {listed(lacking)}.{close}{''.join(lagged)} Give: {listed(needed)}.")

    def _column(self, name: str, cells: np.ndarray) -> Column:
        about = self.columns.get(name) or self.derived.get(name) or {}
        if about.get("time"):
            return _times(name, cells, **about["time"])
        if categories := about.get("categories"):
            return _codes(name, cells, categories)
        return _numbers(name, cells)

    def _alive(self, name: str, columns: dict[str, Column], is_computed: bool = False) -> np.ndarray:
        if columns[name].values.ndim > 1:
            raise UserError(f"{name} must be one value, or one for each row of a batch.")
        if columns[name].dead().any():
            what = f"{name} = {self.derived[name]['expression']}" if is_computed else name
            raise BadReading(f"{what} has no value, so there is no action for it. Give the last good reading.")
        return columns[name].values


def _as_rows(given: dict[str, Any]) -> tuple[dict[str, np.ndarray], bool]:
    """Each with a leading row axis, and whether they were one reading. A list among single values is a vector."""
    try:
        cells = {name: np.asarray(value) for name, value in given.items()}
    except ValueError as error:
        raise UserError(f"The observation's values must be single readings, or lists of them: {error}") from None
    if single := any(values.ndim == 0 for values in cells.values()):
        cells = {name: values[None] for name, values in cells.items()}
    if len(lengths := {len(values) for values in cells.values()}) > 1 or 0 in lengths:
        raise UserError(f"A batch needs equally many values in each column, and one at least, not {sorted(lengths)}.")
    return cells, single


def _numbers(name: str, cells: np.ndarray) -> Column:
    """One reading has no neighbours to tell its decimal mark by."""
    for cell in cells.ravel().tolist() if cells.dtype.kind in "OSU" else ():
        text = cell.decode(errors="replace") if isinstance(cell, bytes) else cell
        if isinstance(text, str) and re.match(EITHER_WAY, text):
            raise UserError(
                f"{name} is the text {text!r}, which can be a decimal or have a thousands separator. Give a number."
            )
    try:
        return Column(cells.astype(np.float64))
    except (TypeError, ValueError):
        raise BadReading(f"{name} must be a number, not {_shown(cells)}.") from None


def _codes(name: str, cells: np.ndarray, categories: list[str]) -> Column:
    known = {category_key(text): code for code, text in enumerate(categories)}
    codes = []
    for cell in cells.tolist():
        if (key := category_key(str(cell))) not in known and cell is not None and cell == cell:
            raise BadReading(f"{name} is {cell!r}, and the policy knows only {listed(categories, 12)}.")
        codes.append(np.nan if cell is None else known.get(key, np.nan))
    return Column(np.array(codes, np.float64), categories)


def _times(name: str, cells: np.ndarray, zoned: bool, date_format: str | None) -> Column:
    column: Column | None
    try:
        column = read_column([Piece(cells)], Expected("order", exact=True, date_format=date_format))
    except (CellError, pa.ArrowException):
        column = None
    if column is None or not column.is_time:
        raise BadReading(f"{name} must be a datetime, or a time as the log spells it, not {_shown(cells)}.")
    if column.zoned != zoned:  # the hour of the day would be off, and nothing would show it
        wanted = (
            "with its zone, as the log's times have one" if zoned else "as the local clock shows it, without a zone"
        )
        raise UserError(f"Give {name} {wanted}.")
    return column


def _shown(cells: np.ndarray) -> str:
    return repr(cells.tolist()[0] if len(cells) == 1 else cells[:3].tolist())[:80]
