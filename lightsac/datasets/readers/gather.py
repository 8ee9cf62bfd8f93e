"""The chosen columns of a stack of tables, read as one array each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa

from lightsac.core import lazy, memory
from lightsac.core.errors import UserError, require_memory
from lightsac.core.messages import Activity, activity
from lightsac.core.text import listed, printable
from lightsac.datasets.readers.plan import Plan, Stack
from lightsac.datasets.readers.roles import FLAGS, FLAT, columns_of
from lightsac.datasets.readers.rows import Rows
from lightsac.datasets.readers.sizes import Sizes
from lightsac.datasets.readers.streaming import streamed
from lightsac.tables.cells import Expected, Piece, id_codes, read_column
from lightsac.tables.column import CellError, counting_from
from lightsac.tables.table import Cells, Table, reading

_OBSERVED = ("observation", "next_observation")
_COPIES = 4  # of a column, while its cells become numbers
_FIX = "Use a part of the data, fewer columns (data.columns) or a larger machine."


class Gathering:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.settings = plan, plan.settings
        self.exact = set(plan.operands)
        self.known_ids: dict[str, dict[str, int]] = defaultdict(dict)
        self.date_format = plan.settings.date_format  # once known, it also reads files with too few dates to tell

    def rows_of(self, stack: Stack) -> Rows:
        plan, is_first = self.plan, stack is self.plan.stacks[0]
        layout = plan.layout if is_first else {"step": {FLAT: stack.times}}
        rows = Rows(plan.source, stack.tables, dict(layout))
        ids = [name for name in columns_of(plan.layout, "episode") if name not in plan.derived]
        ids = ids if is_first else [name for name in ids if name in stack.tables[0].names]
        flags = {role: columns_of(layout, role)[0] for role in FLAGS if role in layout and not plan.survey}
        flags = {role: name for role, name in flags.items() if name not in plan.derived}
        values = list(dict.fromkeys([*stack.wanted, *stack.times]))
        # These may fail to be read, and the log is then shown or read without them.
        optional = set(values) if plan.survey else set(stack.times) if plan.times_unasked else set()
        marks = [*ids, *stack.times, *flags.values()]
        wanted = list(dict.fromkeys([*values, *marks]))
        present = [self._present(rows, table, wanted, marks, optional) for table in rows.tables]
        sizes = Sizes(plan, stack)
        needed = sizes.beside_the_cache if lazy.is_on_disk() else sizes.in_memory
        require_memory(needed, f"Loading about {sizes.rows:,} rows from {rows.source.path}", _FIX)
        large = self._large_columns(stack, sizes)
        skipped = {*large, *sizes.not_surveyed}
        rows.unreadable |= dict.fromkeys(sizes.not_surveyed, "It is too large for memory.")
        pieces = self._pieces(rows, [name for name in wanted if name not in skipped], present)

        for name in ids:
            with self._placing(rows, name, optional):
                rows.marks[f"episode {name}"] = self._ids(pieces[name], self.known_ids[name])
        for role, name in flags.items():
            with self._placing(rows, name, optional):
                flag = read_column(pieces[name], Expected("flag", lenient=self.settings.missing != "refuse"))
                rows.marks[role] = flag.values
        for name in values:
            if name not in rows.unreadable and name not in large:
                with self._placing(rows, name, optional):
                    rows.columns[name] = read_column(pieces.pop(name), self._expected(name, stack))
                if len(rows) > 1 << 18:
                    pa.default_memory_pool().release_unused()
        if large:
            self._read_large(rows, stack, {name: sizes.of_a_row.get(name, 4) for name in large})
            rows.columns = {name: rows.columns[name] for name in values if name in rows.columns}
        rows.notes += [f"{name} {column.note}." for name, column in rows.columns.items() if column.note]
        if is_first:
            self._settle_date_format(rows, stack)
        return rows

    def _expected(self, name: str, stack: Stack) -> Expected:
        plan = self.plan
        expected = Expected(
            exact=name in self.exact,
            lenient=self.settings.missing != "refuse",
            images=name not in columns_of(plan.layout, "action"),
            categories=None if name in plan.derived else plan.categories.get(name),
            date_format=self.date_format,
            decimal_is_set=self.settings.decimal is not None,
        )
        if name in stack.times:
            return replace(expected, kind="order", exact=True, only_orders=plan.times_unasked)
        is_reward = name in columns_of(plan.layout, "reward") and name not in plan.derived and not plan.survey
        return replace(expected, kind="number") if is_reward else expected

    def _large_columns(self, stack: Stack, sizes: Sizes) -> list[str]:
        """Those that are read one by one: pictures, and in the cache all that only observations need."""
        layout = self.plan.layout
        if self.plan.survey or not all(table.is_lazy for table in stack.tables):
            return []
        others = {*stack.times, *columns_of(layout, *(role for role in layout if role not in _OBSERVED))}
        return [name for name in stack.wanted if name not in others and (lazy.is_on_disk() or name in sizes.pictures)]

    def _read_large(self, rows: Rows, stack: Stack, row_bytes: dict[str, int]) -> None:
        current, following = (columns_of(self.plan.layout, role) for role in _OBSERVED)
        observed = dict(zip(following, current, strict=False))
        total = sum(row_bytes.values())
        shares = {name: size / total for name, size in row_bytes.items()}
        with activity(f"{'Caching' if lazy.is_on_disk() else 'Reading'} {printable(str(rows.source.path))}") as work:
            for name in row_bytes:
                if name not in self.exact and name not in self.plan.categories:
                    before = rows.columns.get(observed.get(name, ""))
                    with self._placing(rows, name, set()):
                        count = _counter(work, shares[name] / len(rows))
                        column = streamed(rows.tables, name, before and before.values, count)
                    if column:
                        rows.columns[name] = column
            # The others are read whole, and many at a time, since a wide file is slow to open.
            whole = [name for name in row_bytes if name not in rows.columns]
            needed = _COPIES * len(rows) * max((row_bytes[name] for name in whole), default=1)
            at_once = max(memory.available() // (4 * needed), 1)
            for start in range(0, len(whole), at_once):
                require_memory(needed, f"Loading {whole[start]} from {rows.source.path} in one piece", _FIX)
                self._read_whole(rows, stack, whole[start : start + at_once])
                work.done = sum(shares.get(name, 0) for name in rows.columns)

    def _read_whole(self, rows: Rows, stack: Stack, names: list[str]) -> None:
        pieces: dict[str, list[Piece]] = {name: [] for name in names}
        for table, size in zip(rows.tables, np.diff(rows.table_starts).tolist(), strict=True):
            _add_pieces(pieces, table, _cells(table, [name for name in names if name in table.names]), size)
        for name in names:
            with self._placing(rows, name, set()):
                rows.columns[name] = column = read_column(pieces.pop(name), self._expected(name, stack))
            if lazy.is_on_disk():
                column.values = lazy.collected([column.values])
        pa.default_memory_pool().release_unused()

    def _pieces(self, rows: Rows, wanted: list[str], present: list[list[str]]) -> dict[str, list[Piece]]:
        pieces: dict[str, list[Piece]] = {name: [] for name in wanted}
        for table, names in zip(rows.tables, present, strict=True):
            rows.table_starts.append(rows.count)
            cells = _cells(table, [name for name in names if name in pieces])
            size = table.expected_rows(names) if table.is_lazy else len(cells[names[0]])
            rows.count += size
            _add_pieces(pieces, table, cells, size)
        rows.table_starts.append(rows.count)
        if not rows.count:
            raise UserError(f"{rows.path} has no rows of data.")
        skipped = sum((table.skipped for table in rows.tables), Counter())
        if skipped:
            places = list(dict.fromkeys(table.path.name for table in rows.tables if table.skipped.total()))
            reasons = ", ".join(f"{count:,} {why}" for why, count in skipped.items())
            rows.notes.append(f"Lines skipped in {listed(places, 3)}: {reasons}.")
        rows.notes += [note for table in rows.tables for note in table.notes][:12]
        return pieces

    def _present(self, rows: Rows, table: Table, wanted: list[str], marks: list[str], optional: set[str]) -> list[str]:
        counts = Counter(table.names)
        problems = {}
        for name in wanted:
            if counts[name] > 1:
                problems[name] = f"{table.path} has {counts[name]} columns named {name!r}. Rename all but one."
            elif not counts[name] and (name in marks or self.settings.missing == "refuse"):
                fix = "" if name in marks else " To count its cells there as dead, set data.missing=cut."
                problems[name] = f"{table.path} lacks {name}, which other files in its folder have.{fix}"
        for name, problem in problems.items():
            if name not in optional:
                raise UserError(problem)
            rows.unreadable[name] = problem
        present = [name for name in wanted if counts[name]]
        if not present:
            raise UserError(f"{table.path} lacks {listed(wanted)}, which other files in its folder have.")
        return present

    def _ids(self, pieces: list[Piece], known: dict[str, int]) -> np.ndarray:
        codes, start = [], 0
        for piece in pieces:
            with counting_from(start):
                codes.append(id_codes(piece.cells, known))
            start += len(piece.cells)
        return np.concatenate(codes)

    def _settle_date_format(self, rows: Rows, stack: Stack) -> None:
        formats = {name: column.date_format for name, column in rows.columns.items()}
        if self.date_format and self.date_format not in formats.values() and not rows.unreadable:
            raise UserError(
                f"data.date_format={self.date_format} fits no column that is used. Name the column of times "
                "with data.columns.step, or leave the setting out."
            )
        if stack.times and not self.date_format:
            self.date_format = formats.get(stack.times[0])

    @contextmanager
    def _placing(self, rows: Rows, name: str, optional: set[str]) -> Iterator[None]:
        try:
            with reading(rows.path):
                yield
        except CellError as error:
            placed = rows.cell_error(error.row, name, error.problem)
            if name not in optional:
                raise placed from None
            rows.unreadable[name] = str(placed)
            if error.setting:
                rows.needs.add(error.setting)


def _cells(table: Table, names: list[str]) -> dict[str, Cells]:
    with reading(table.path):
        return table.read(names) if names else {}


def _add_pieces(pieces: dict[str, list[Piece]], table: Table, cells: dict[str, Cells], size: int) -> None:
    for name, column in pieces.items():
        column.append(Piece(cells.pop(name) if name in cells else pa.nulls(size), table.decimal))


def _counter(work: Activity, share_of_a_row: float) -> Callable[[int], None]:
    def count(rows: int) -> None:
        work.done += rows * share_of_a_row

    return count
