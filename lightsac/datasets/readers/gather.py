"""The chosen columns of every shard, streamed into one array each."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightsac.core.errors import UserError, require_memory
from lightsac.core.text import listed
from lightsac.datasets.readers.files import reading
from lightsac.datasets.readers.roles import FLAGS, FLAT, VECTORS, Layout, columns_of
from lightsac.datasets.readers.rows import Rows
from lightsac.datasets.readers.settings import ReadingSettings
from lightsac.datasets.readers.shard import CellBlock, Shard
from lightsac.tables.cells import CellError, Column, ColumnReader, id_codes
from lightsac.tables.number_text import spelled_numbers

_INDEX_BYTES = 24  # what training keeps per row beside the data
_SMALL_BYTES = 1 << 19


class Gathering:
    """`extra` columns are read with 64 bits beside the layout's. With `set_aside`, one that fails is left out."""

    def __init__(
        self,
        shards: list[Shard],
        layout: Layout,
        settings: ReadingSettings,
        extra: list[str],
        categories: dict[str, list[str]],
        set_aside: dict[str, str] | None = None,
    ) -> None:
        self.rows, self.layout, self.settings, self.set_aside = Rows(shards, layout), layout, settings, set_aside
        self.ids: dict[str, list[np.ndarray]] = {name: [] for name in columns_of(layout, "episode")}
        self.known_ids: dict[str, dict[str, int]] = defaultdict(dict)
        uses = dict.fromkeys(extra, "observation")
        for role in ("observation", "next_observation", "action_mask", "next_action_mask", "action", "reward", "step"):
            uses |= dict.fromkeys(
                columns_of(layout, role), role if role in ("action", "reward", "step") else "observation"
            )
        lenient, exact = settings.missing != "refuse", {*extra, *columns_of(layout, "step")}
        self.readers = {
            (name, False): ColumnReader(
                use, name in exact, lenient, categories.get(name), settings.date_format, shards[0].decimal_is_set
            )
            for name, use in uses.items()
        } | {(name, True): ColumnReader("flag", lenient=lenient) for name in columns_of(layout, *FLAGS)}

    def run(self) -> Rows:
        rows, wanted = self.rows, list(dict.fromkeys([*(name for name, _ in self.readers), *self.ids]))
        present = [self._present(shard, wanted) for shard in rows.shards]
        expected = sum(shard.expected_rows(names) for shard, names in zip(rows.shards, present, strict=True))
        self._learn_spellings()
        room = 0
        for block, decimal in _joined(self._blocks(wanted, present)):
            count = rows.count + len(block[wanted[0]])
            if count > room:
                self._require_memory(block, max(count, expected))
                room = int((2 if room else 1.2) * max(count, expected))
            with reading(rows.shards[bisect_right(rows.shard_starts, rows.count) - 1].path):
                self._add(block, decimal, room)
            rows.count = count
        rows.shard_starts.append(rows.count)
        if not rows.count:
            raise UserError(f"{rows.shards[0].path} has no rows of data.")
        self._finish()
        pa.default_memory_pool().release_unused()
        return rows

    def _learn_spellings(self) -> None:
        """Among text files, a workbook's times are read too, though they come as ISO 8601."""
        shards = self.rows.shards
        if any(shard.is_sheet for shard in shards) and (
            text := next((shard for shard in shards if not shard.is_sheet), None)
        ):
            for (name, _), reader in self.readers.items():
                if name in text.columns and reader.categories is None:
                    reader.find_spelling(pc.utf8_trim_whitespace(text.first_cells(name)))
                if reader.spelling:
                    reader.spelling.beside_workbooks = not reader.spelling.zoned

    def _blocks(self, wanted: list[str], present: list[list[str]]) -> Iterator[tuple[CellBlock, str | None]]:
        """Each with its decimal mark."""
        count = 0
        for shard, names in zip(self.rows.shards, present, strict=True):
            self.rows.shard_starts.append(count)
            with reading(shard.path):
                for block in shard.blocks(names):
                    if size := len(block[names[0]]):
                        count += size
                        yield {name: block[name] if name in block else pa.nulls(size) for name in wanted}, shard.decimal

    def _present(self, shard: Shard, wanted: list[str]) -> list[str]:
        counts = Counter(shard.columns)
        if twice := [name for name in wanted if counts[name] > 1]:
            if self.set_aside is None:
                raise UserError(f"{shard.path} has {counts[twice[0]]} columns named {twice[0]!r}. Rename all but one.")
            self.set_aside |= dict.fromkeys(twice, "several columns have this name. Rename all but one")
        lacking = [name for name in wanted if not counts[name]]
        structural = set(lacking) & set(columns_of(self.layout, "episode", "step", *FLAGS))
        if lacking and (self.settings.missing == "refuse" or structural or lacking == wanted):
            fix = "" if structural or lacking == wanted else " To count them as dead cells, set data.missing=cut."
            raise UserError(f"{shard.path} lacks {listed(lacking)}, which other files in its folder have.{fix}")
        return [name for name in wanted if counts[name]]

    def _add(self, block: CellBlock, decimal: str | None, room: int) -> None:
        for name, codes in self.ids.items():
            with self._placing(name, self.rows.count):
                codes.append(id_codes(block[name], self.known_ids[name]))
        texts = {}
        for key, reader in list(self.readers.items()):
            with self._placing(key[0]):
                if (text := reader.add(block[key[0]], decimal, room)) is not None:
                    texts[key] = text
        if texts:
            numbers = spelled_numbers(pa.concat_arrays(list(texts.values())), decimal).reshape(len(texts), -1)
            for (key, text), values in zip(texts.items(), numbers, strict=True):
                with self._placing(key[0]):
                    self.readers[key].add_text(text, values, decimal)

    def _finish(self) -> None:
        rows = self.rows
        flags: dict[str, Column] = {}
        for (name, is_flag), reader in list(self.readers.items()):
            with self._placing(name):
                column = (flags if is_flag else rows.columns)[name] = reader.finish()
                if column.note:
                    rows.notes.append(f"{name} {column.note}.")
        if self.settings.date_format and not any(reader.used_date_format for reader in self.readers.values()):
            raise UserError(
                f"data.date_format={self.settings.date_format} fits no column that is used. Name the column of times "
                "with data.columns.step, or leave the setting out."
            )
        for role in FLAGS:
            if self.layout.get(role, {}).get(FLAT):
                rows.marks[role] = flags[self.layout[role][FLAT][0]].values
        rows.marks |= {f"episode {name}": np.concatenate(codes) for name, codes in self.ids.items()}
        skipped = sum((shard.skipped for shard in rows.shards), Counter())
        if places := list(dict.fromkeys(shard.path.name for shard in rows.shards if shard.skipped.total())):
            reasons = ", ".join(f"{count:,} {why}" for why, count in skipped.items())
            rows.notes.insert(0, f"Lines skipped in {listed(places, 3)}: {reasons}.")
        rows.warnings += [shard.left_out for shard in rows.shards if shard.left_out]
        rows.notes += [note for shard in rows.shards for note in shard.format_notes][:12]

    @contextmanager
    def _placing(self, name: str, first_row: int = 0) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            placed = self.rows.cell_error(first_row + error.row, name, error.problem)
            if self.set_aside is None:
                raise placed from None
            self.set_aside[name] = str(placed)
            self.readers.pop((name, False), None)

    def _require_memory(self, block: CellBlock, count: int) -> None:
        """The log, and the training tensors that are made from it."""
        sizes = {name: _row_bytes(cells) for name, cells in block.items()}
        size = {role: sum(sizes.get(name, 0) for name in columns_of(self.layout, role)) for role in VECTORS}
        exact = 2 * sum(sizes.get(name, 0) for (name, _), reader in self.readers.items() if reader.exact)
        row_bytes = max(2 * (2 * size["observation"] + size["action"] + 4) + _INDEX_BYTES, 2 * exact)
        shards = self.rows.shards
        require_memory(
            count * row_bytes - self.rows.count * sum(size.values()),
            f"Loading about {count:,} rows from {shards[0].path if len(shards) == 1 else shards[0].path.parent}",
            "Use a part of the data, fewer columns (data.columns) or a larger machine.",
        )


def _joined(blocks: Iterator[tuple[CellBlock, str | None]]) -> Iterator[tuple[CellBlock, str | None]]:
    """Small blocks of text as one, since a query takes as long to start as to read a day's file."""
    held: list[CellBlock] = []
    mark, size = None, 0
    for block, decimal in chain(blocks, [({}, None)]):
        is_text = bool(block) and all(isinstance(cells, pa.StringArray) for cells in block.values())
        small = is_text and (added := sum(cells.nbytes for cells in block.values())) < _SMALL_BYTES
        if held and (not small or decimal != mark or size > _SMALL_BYTES):
            yield {name: pa.concat_arrays([one[name] for one in held]) for name in held[0]}, mark
            held, size = [], 0
        if small:
            held.append(block)
            mark, size = decimal, size + added
        elif block:
            yield block, decimal


def _row_bytes(cells: np.ndarray | pa.Array) -> int:
    if isinstance(cells, np.ndarray):
        return cells[:1].size * (1 if cells.dtype == np.uint8 else 4)
    if isinstance(cells, pa.StringArray):
        return 4 * (1 + str(cells[0]).count(",") * str(cells[0]).startswith("["))
    first = cells.storage[:1] if isinstance(cells, pa.ExtensionArray) else cells[:1]
    while pa.types.is_nested(first.type) and hasattr(first.type, "value_type"):
        first = first.flatten()
    return len(first) * (1 if first.type == pa.uint8() else 4)
