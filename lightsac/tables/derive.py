"""New columns from SQL expressions, which reach the log's columns and nothing else."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightsac.core.errors import UserError, did_you_mean
from lightsac.tables.cells import Expected, Piece, read_column
from lightsac.tables.column import CellError, Column
from lightsac.tables.column_names import UNFILLED, ColumnIndex, Undecided
from lightsac.tables.sql import query, scalar

# Each gives the same value for the same row, whenever and wherever it runs.
FUNCTIONS = """abs sign round floor ceil ceiling trunc sqrt cbrt pow power exp ln log log2 log10 mod pi sin cos tan
asin acos atan atan2 sinh cosh tanh radians degrees greatest least if ifnull coalesce nullif isnan isfinite
year quarter month week day dayofyear dayofweek isodow hour minute second epoch date_part date_trunc date_diff
time_bucket timezone to_seconds to_minutes to_hours to_days lower upper trim contains starts_with ends_with replace
list_value list_sum list_avg list_min list_max list_distance list_dot_product lead lag""".split()  # noqa: SIM905
LONGEST_EXPRESSION = 10_000
_NODE_CLASSES = (
    "BETWEEN",
    "CASE",
    "CAST",
    "COLUMN_REF",
    "COMPARISON",
    "CONJUNCTION",
    "CONSTANT",
    "FUNCTION",
    "OPERATOR",
)
_HANDLES_NULL = ("OPERATOR_COALESCE", "OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL")


@dataclass
class Operand:
    source: "str | Formula"  # a column's name as typed, or what `lead` or `lag` shifts
    shift: int = 0
    may_be_null: bool = False  # the expression itself says what a missing value means


@dataclass
class Formula:
    """An expression of one row, in which the operands are called c0, c1 and so on."""

    sql: str = ""
    operands: list[Operand] = field(default_factory=list)

    def references(self, may_be_null: bool = False) -> Iterator[tuple[str, bool]]:
        for operand in self.operands:
            if isinstance(operand.source, str):
                yield operand.source, may_be_null or operand.may_be_null
            else:
                yield from operand.source.references(may_be_null or operand.may_be_null)

    def present_references(self) -> Iterator[str]:
        """The names that it reads without `lag`."""
        for operand in self.operands:
            if isinstance(operand.source, str):
                yield operand.source
            elif operand.shift > 0:
                yield from (name for name, _ in operand.source.references())

    def shifts(self) -> set[str]:
        inner = [operand.source.shifts() for operand in self.operands if isinstance(operand.source, Formula)]
        return {"lead" if operand.shift > 0 else "lag" for operand in self.operands if operand.shift}.union(*inner)


@dataclass
class DerivedColumn:
    name: str
    expression: str
    formula: Formula
    resolved: dict[str, str]  # each name as typed, and the column that it means
    needs: list[str]  # the log's own columns behind it, also through other derived columns
    builds_on: list[str]  # the derived columns behind it
    shifts: set[str]  # "lead" and "lag", also through other derived columns
    looks_only_back: bool  # it takes nothing from its own row or a later one

    def compute(self, columns: Mapping[str, Column], count: int, stretch: np.ndarray | None = None) -> Column:
        """`stretch` numbers the runs of rows that `lead` and `lag` stay within."""
        operands = {typed: columns[name] for typed, name in self.resolved.items()}
        try:
            return _evaluate(self.formula, operands, count, stretch)
        except CellError as error:
            raise UserError(f"data.derive.{self.name}: {error.problem}.") from None


def plan(expressions: Mapping[str, Any], names: list[str], where: str) -> dict[str, DerivedColumn]:
    """Each expression sees the log's columns and those derived before it, which may replace one of the log's."""
    derived: dict[str, DerivedColumn] = {}
    for name, expression in expressions.items():
        setting = f"data.derive.{name}"
        if expression == UNFILLED:
            raise Undecided(f'{setting} is still {UNFILLED}. Give an expression, such as -abs(lead("x") - 21).')
        formula, index = _parse(str(expression), setting), ColumnIndex([*names, *derived], where)
        resolved = {typed: index.one(typed, setting) for typed, _ in formula.references()}
        earlier = [derived[found] for found in resolved.values() if found in derived]
        needs = [
            need for found in resolved.values() for need in (derived[found].needs if found in derived else [found])
        ]
        builds_on = [inner for column in earlier for inner in (*column.builds_on, column.name)]
        shifts = formula.shifts().union(*(column.shifts for column in earlier))
        present = [resolved[typed] for typed in formula.present_references()]
        looks_only_back = all(found in derived and derived[found].looks_only_back for found in present)
        needs, builds_on = list(dict.fromkeys(needs)), list(dict.fromkeys(builds_on))
        derived[name] = DerivedColumn(
            name, str(expression), formula, resolved, needs, builds_on, shifts, looks_only_back
        )
    return derived


def evaluate(
    name: str, expression: str, operands: Mapping[str, Column], count: int, categories: list[str] | None
) -> Column:
    """An expression without `lead` or `lag`, on rows from outside a log. `operands` go by their names as typed."""
    try:
        return _evaluate(_parse(expression, name), operands, count, None, categories)
    except CellError as error:
        raise UserError(f"{name} = {expression}: {error.problem}.") from None


@lru_cache(maxsize=256)
def _parse(expression: str, setting: str) -> Formula:
    if len(expression) > LONGEST_EXPRESSION:
        raise UserError(f"{setting} is longer than {LONGEST_EXPRESSION:,} characters, the limit. Split it in several.")
    try:
        tree = _syntax_tree(expression)
        if tree["error"]:
            hint = 'Write names in double quotes, as in "Zone Temp", and texts in single quotes'
            raise CellError(0, f"{tree['error_message'].splitlines()[0]}. {hint}")
        node = tree["statements"][0]["node"]
        if len(node.get("select_list", ())) != 1 or _clauses(tree) != _clauses(_syntax_tree("0")):
            raise CellError(0, "it must be one expression, with no clause or other statement")
        return _formula(node["select_list"][0])
    except RecursionError:
        raise UserError(f"{setting} is nested too deeply. Split it in several.") from None
    except CellError as error:
        raise UserError(f"{setting}={expression!r} cannot be used: {error.problem}.") from None


def _syntax_tree(expression: str) -> dict[str, Any]:
    return json.loads(scalar("json_serialize_sql(sql)", sql=f"SELECT {expression}"))


def _clauses(tree: dict[str, Any]) -> list[dict]:
    return [statement["node"] | {"select_list": None} for statement in tree["statements"]]


def _formula(root: dict[str, Any]) -> Formula:
    """Check every node, and swap columns and shifts for numbered operands, so that no column's name becomes SQL."""
    formula = Formula()

    def visit(node: Any, may_be_null: bool) -> Any:
        if isinstance(node, list):
            return [visit(item, may_be_null) for item in node]
        if not isinstance(node, dict):
            return node
        kind, function = node.get("class"), node.get("function_name", "").lower()
        if kind not in (None, "TYPE", *_NODE_CLASSES):
            extra = " Write lead and lag without OVER." if kind == "WINDOW" else ""
            raise CellError(
                0, f"it holds a {kind.lower()}, and only this row's columns can be reached.{extra}".rstrip(".")
            )
        if kind == "FUNCTION" and not node["is_operator"] and function not in FUNCTIONS:
            hint = {"max": " Use greatest.", "min": " Use least."}.get(function, did_you_mean(function, FUNCTIONS))
            raise CellError(0, f"there is no function {function}.{hint} There are: {', '.join(FUNCTIONS)}")
        if kind == "COLUMN_REF":
            formula.operands.append(Operand(".".join(node["column_names"]), 0, may_be_null))
        elif function in ("lead", "lag"):
            formula.operands.append(_shifted(node, function, may_be_null))
        else:
            may_be_null = may_be_null or node.get("type") in _HANDLES_NULL
            return {key: visit(value, may_be_null) for key, value in node.items()}
        return _syntax_tree(f"c{len(formula.operands) - 1}")["statements"][0]["node"]["select_list"][0]

    tree = _syntax_tree("0")
    tree["statements"][0]["node"]["select_list"] = [visit(root, False)]
    formula.sql = scalar("json_deserialize_sql(tree)", tree=json.dumps(tree))
    return formula


def _shifted(node: dict[str, Any], function: str, may_be_null: bool) -> Operand:
    arguments = node.get("children") or [argument["expression"] for argument in node.get("arguments", ())]
    rows = _formula(arguments[1]).sql.removeprefix("SELECT ") if len(arguments) == 2 else "1"
    if len(arguments) not in (1, 2) or not rows.isdigit() or not int(rows):
        raise CellError(0, f"write {function}(x), or {function}(x, N) for N rows. coalesce gives it a default")
    return Operand(_formula(arguments[0]), int(rows) * (1 if function == "lead" else -1), may_be_null)


def _evaluate(
    formula: Formula,
    columns: Mapping[str, Column],
    count: int,
    stretch: np.ndarray | None,
    categories: list[str] | None = None,
) -> Column:
    operands = [
        columns[operand.source]
        if isinstance(operand.source, str)
        else _shift(_evaluate(operand.source, columns, count, stretch), operand.shift, stretch)
        for operand in formula.operands
    ]
    # SQL's greatest and CASE would quietly make a number of a missing value.
    dead, undefined = np.zeros(count, bool), np.zeros(count, bool)
    for operand, column in zip(formula.operands, operands, strict=True):
        if not operand.may_be_null:
            dead |= column.dead()
            undefined |= False if column.undefined is None else column.undefined
    rounded = _rounded_constants(formula)
    table = {f"c{place}": _as_arrow(column, rounded) for place, column in enumerate(operands)}
    try:
        cells = query(f"{formula.sql} FROM t", pa.table(table | {"dead": dead}))[0]
    except duckdb.Error as error:
        reason = re.sub(r"^[\w ]+ Error: ", "", str(error).partition("\n")[0]).rstrip(".")
        raise CellError(0, re.sub(r"\bc(\d+)\b", lambda found: _name_of(formula, int(found[1])), reason)) from None
    if pa.types.is_interval(cells.type):
        raise CellError(0, "it gives a length of time. Turn that into seconds with epoch(...)")
    column = read_column([Piece(pc.if_else(dead, None, cells))], Expected(exact=True, categories=categories))
    column.undefined = undefined if undefined.any() else None
    return column


def _name_of(formula: Formula, place: int) -> str:
    source = formula.operands[place].source if place < len(formula.operands) else f"c{place}"
    return source if isinstance(source, str) else "lead or lag"


def _shift(column: Column, rows: int, stretch: np.ndarray | None) -> Column:
    assert stretch is not None
    rows = int(np.sign(rows)) * min(abs(rows), len(stretch))
    outside = np.roll(stretch, -rows) != stretch
    outside[slice(-rows, None) if rows > 0 else slice(-rows)] = True
    values = np.roll(column.values, -rows, axis=0)
    values[outside] = np.nan
    undefined = outside if column.undefined is None else outside | np.roll(column.undefined, -rows)
    return Column(values, column.categories, column.is_time, column.has_fractions, undefined)


def constants_in(expression: str) -> set[float]:
    """Without their signs."""
    return {float(text) for text in re.findall(r"\b\d+(?:\.\d+)?(?:e[-+]?\d+)?", expression, re.IGNORECASE)}


def _rounded_constants(formula: Formula) -> dict[float, float]:
    """What float32 makes of each, so that a sensor's -999.9000244140625 still equals the expression's -999.9."""
    return {
        float(single): constant
        for constant in constants_in(formula.sql)
        if (constant % 1 or 1e20 <= constant <= 3.4028235e38)  # whole numbers below that may be counts or times
        and float(str(single := np.float32(constant))) == constant
        and float(single) != constant
    }


def _as_arrow(column: Column, rounded: dict[float, float]) -> pa.Array:
    values = column.values.astype(np.float64, copy=False)
    for single, constant in rounded.items():
        if (hit := np.abs(values) == single).any():
            values = np.where(hit, np.copysign(constant, values), values)
    dead = ~np.isfinite(values)
    if column.categories is not None:
        return pa.array(column.categories).take(pa.array(np.where(dead, 0, values).astype(np.int32), mask=dead))
    if column.is_time:
        return pa.array(np.round(np.where(dead, 0, values) * 1e6).astype(np.int64), pa.timestamp("us"), mask=dead)
    flat = pa.array(values.ravel(), mask=dead.ravel())
    return flat if values.ndim == 1 else pa.ListArray.from_arrays(np.arange(len(values) + 1) * column.width, flat)
