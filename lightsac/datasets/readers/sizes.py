"""What a log will take in memory and on disk, known before its cells are read."""

import numpy as np

from lightsac.core import lazy
from lightsac.datasets import cache
from lightsac.datasets.readers.plan import Plan, Stack
from lightsac.datasets.readers.roles import columns_of
from lightsac.datasets.readers.streaming import first_row

_SURVEY_COPIES = 4
INDEX_BYTES = 24  # what training keeps per row beside the data
CACHED_ROW_BYTES = 128  # the same at most, for a log in the cache: its flags, episodes, links and places in the files


def bytes_in_memory(numbers: int, pictures: int, action: int) -> int:
    """Of one row, in the log and in the training tensors that are made from it. Frames are held once."""
    return 2 * (2 * numbers + action + 4) + pictures + INDEX_BYTES


def bytes_beside_the_cache(action: int) -> int:
    return 3 * action + CACHED_ROW_BYTES


class Sizes:
    """In bytes, of a stack of tables."""

    def __init__(self, plan: Plan, stack: Stack) -> None:
        wanted = {*stack.wanted, *stack.times}
        present = [[name for name in table.names if name in wanted] for table in stack.tables]
        self.rows = sum(x.expected_rows(names) for x, names in zip(stack.tables, present, strict=True) if names)
        self.of_a_row: dict[str, int] = {}
        arrays: dict[str, np.ndarray] = {}
        for name in present[0]:
            row = first_row(stack.tables[0], name)
            self.of_a_row[name] = stack.tables[0].row_bytes(name) if row is None else row.nbytes
            if row is not None:
                arrays[name] = row
        self.pictures = [name for name, row in arrays.items() if lazy.are_pictures(row)]
        self.not_surveyed: list[str] = []  # a first look at a large log is at its single numbers
        if plan.survey and cache.is_too_large(_SURVEY_COPIES * self.rows * self._size(present[0])):
            self.not_surveyed = [name for name in arrays if name not in columns_of(plan.layout, "action")]
            self.of_a_row |= dict.fromkeys(self.not_surveyed, 0)

        observed, action = columns_of(plan.layout, "observation"), self._size(columns_of(plan.layout, "action"))
        pictures = self._size([name for name in observed if name in self.pictures])
        in_memory = bytes_in_memory(self._size(observed) - pictures, pictures, action)
        self.in_memory = self.rows * max(in_memory, 4 * self._size(plan.operands))
        self.beside_the_cache = self.rows * bytes_beside_the_cache(action)
        # Columns that join others in a vector are written twice.
        parts = [names for role in ("observation", "next_observation") for names in plan.layout.get(role, {}).values()]
        joined = [name for names in parts if len(names) > 1 for name in names]
        self.on_disk = self.rows * (self._size([*observed, *joined, *plan.operands]) + action + INDEX_BYTES)

    def _size(self, names: list[str]) -> int:
        return sum(self.of_a_row.get(name, 0) for name in names)
