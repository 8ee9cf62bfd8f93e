"""The chosen columns of a stack of tables, read as one array each."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa

from lightsac.core.errors import UserError, require_memory
from lightsac.core.text import listed
from lightsac.datasets.readers.plan import Plan, Stack
from lightsac.datasets.readers.roles import FLAGS, FLAT, columns_of
from lightsac.datasets.readers.rows import Rows
from lightsac.tables.cells import Expected, Piece, id_codes, read_column
from lightsac.tables.column import CellError, counting_from
from lightsac.tables.table import Table, reading

_INDEX_BYTES = 24  # what training keeps per row beside the data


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
        pieces = self._pieces(rows, values, [*ids, *stack.times, *flags.values()], optional)

        for name in ids:
            with self._placing(rows, name, optional):
                rows.marks[f"episode {name}"] = self._ids(pieces[name], self.known_ids[name])
        for role, name in flags.items():
            with self._placing(rows, name, optional):
                flag = read_column(pieces[name], Expected("flag", lenient=self.settings.missing != "refuse"))
                rows.marks[role] = flag.values
        for name in values:
            if name not in rows.unreadable:
                with self._placing(rows, name, optional):
                    rows.columns[name] = read_column(pieces.pop(name), self._expected(name, stack))
                if len(rows) > 1 << 18:
                    pa.default_memory_pool().release_unused()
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

    def _pieces(self, rows: Rows, values: list[str], marks: list[str], optional: set[str]) -> dict[str, list[Piece]]:
        wanted = list(dict.fromkeys([*values, *marks]))
        present = [self._present(rows, table, wanted, marks, optional) for table in rows.tables]
        self._require_memory(rows, present)
        pieces: dict[str, list[Piece]] = {name: [] for name in wanted}
        for table, names in zip(rows.tables, present, strict=True):
            rows.table_starts.append(rows.count)
            with reading(table.path):
                cells = table.read(names)
            size = len(cells[names[0]])
            rows.count += size
            for name in wanted:
                pieces[name].append(Piece(cells.pop(name) if name in cells else pa.nulls(size), table.decimal))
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

    def _require_memory(self, rows: Rows, present: list[list[str]]) -> None:
        """For the log, and for the training tensors that are made from it."""
        count = sum(table.expected_rows(names) for table, names in zip(rows.tables, present, strict=True))
        sizes = {name: rows.tables[0].row_bytes(name) for name in present[0]}

        def size(names: list[str]) -> int:
            return sum(sizes.get(name, 0) for name in names)

        observation, action = (size(columns_of(self.plan.layout, role)) for role in ("observation", "action"))
        row_bytes = max(2 * (2 * observation + action + 4) + _INDEX_BYTES, 4 * size(self.plan.operands))
        require_memory(
            count * row_bytes,
            f"Loading about {count:,} rows from {rows.source.path}",
            "Use a part of the data, fewer columns (data.columns) or a larger machine.",
        )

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
