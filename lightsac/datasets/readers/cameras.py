"""Which columns of pictures are observed, under which keys, and at what size."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lightsac.core import lazy
from lightsac.core.errors import UserError
from lightsac.core.spec import KeyPath, Part, Spec
from lightsac.core.text import listed
from lightsac.datasets.feature_names import camera_named, dotted, paired
from lightsac.datasets.frames import millimetres, resized_frames, with_shapes
from lightsac.datasets.readers.roles import FLAT, Layout, columns_of
from lightsac.datasets.readers.source import Source
from lightsac.datasets.readers.streaming import first_row
from lightsac.settings.data import ReadingSettings
from lightsac.tables.cells import numbers_of
from lightsac.tables.in_memory import MemoryTable
from lightsac.tables.table import Cells, Table

Conversion = Callable[[np.ndarray], np.ndarray]
Parts = dict[KeyPath, list[str]]


class Cameras:
    """Beside a camera, each observed column has a key of its own: the environment's for it, or else its name."""

    def __init__(self, source: Source, settings: ReadingSettings, env_spaces: tuple[Space, Space] | None) -> None:
        self.source, self.settings, self.env_spaces = source, settings, env_spaces
        self.chosen: list[str] = []
        self.full_sizes: dict[KeyPath, tuple[int, int]] = {}

    def observe(self, layout: Layout, has_chosen_successors: bool) -> None:
        """Changes `layout`."""
        if not (self.source.cameras or self.settings.cameras is not None or self.settings.resize):
            return
        parts, observed = layout.get("observation", {}), columns_of(layout, "observation")
        vectors = [name for name in observed if not self._holds_pictures(name)]
        self.chosen = self._choose([name for name in observed if name not in vectors], vectors)
        if parts and FLAT not in parts:
            kept = {key: names for key, names in parts.items() if set(names) <= {*vectors, *self.chosen}}
            layout["observation"] = kept | {(name,): [name] for name in self.chosen if name not in observed}
        elif vectors or self.chosen:
            layout["observation"] = self._by_key(vectors, is_bare=len(observed) == 1 and observed == self.chosen)
        self.chosen = [name for name in self.chosen if name in columns_of(layout, "observation")]
        if has_chosen_successors and "next_observation" in layout and layout.get("observation", parts) != parts:
            layout["next_observation"] = _following(layout, parts)
        for name in self.chosen:
            self.source.other_files += self.source.videos_of(name)

    def convert(self, layout: Layout) -> tuple[Space, Space] | None:
        """Has the tables give frames as they are to be held. Returns the environment's spaces at that size."""
        source, size = self.source, self.settings.frame_size
        if not self.chosen or isinstance(source.tables[0], MemoryTable):  # which is resized once it has been read
            return self.env_spaces
        of_the_task = {part.path: part for part in Spec.from_spaces(*self.env_spaces).images} if self.env_spaces else {}
        conversions: dict[str, Conversion] = {}
        shapes = {}
        for key, (name, *_) in layout["observation"].items():
            row = first_row(self._table_with(name), name) if name in self.chosen else None
            if row is None:
                continue
            metre = of_the_task[key].metre if key in of_the_task and name in source.cameras else 0
            if size or metre:
                successors = layout.get("next_observation", {}).get(key, [])
                conversions |= dict.fromkeys([name, *successors], partial(_converted, size=size, metre=metre))
            if size:
                height, width = Part(key, "image", row.shape[1:]).sides
                self.full_sizes[key], shapes[key] = (height, width), resized_frames(row, size).shape[1:]
        if conversions:
            source.tables = [ConvertedTable(table, conversions) for table in source.tables]
        return self.env_spaces and (with_shapes(self.env_spaces[0], shapes), self.env_spaces[1])

    def _choose(self, observed: list[str], vectors: list[str]) -> list[str]:
        wanted, columns = self.settings.cameras, (self.settings.columns or {}).get("observation")
        if wanted:
            offered = [name for name in self.source.names if self._holds_pictures(name)]
            offered = [name for name in offered if name in observed or not name.startswith("next_")]
            return list(dict.fromkeys(camera_named(name, offered, self.source.where) for name in wanted))
        if isinstance(columns, dict) or (columns and observed):
            return observed
        if wanted is not None:
            return [] if vectors else observed
        return list(dict.fromkeys([*observed, *self.source.cameras]))

    def _by_key(self, vectors: list[str], is_bare: bool) -> Parts:
        wants_keys = self.env_spaces is not None and isinstance(self.env_spaces[0], spaces.Dict)
        if is_bare and not wants_keys:
            return {FLAT: self.chosen}
        if not self.chosen and not (wants_keys and "observation" in self.source.roles):
            return {FLAT: vectors}
        if self.env_spaces is None:
            return {(name,): [name] for name in [*vectors, *self.chosen]}
        task = Spec.from_spaces(*self.env_spaces)
        if not task.images and not self.settings.cameras and vectors and not wants_keys:
            return {FLAT: vectors}
        pairs = paired(vectors, self.chosen, task)
        lacking = [dotted(part.path) or "an image" for part in task.observations if part.path not in pairs]
        if lacking and not self.chosen and not task.images:
            return {FLAT: vectors}
        if lacking:
            keys = ",".join(dict.fromkeys(str(path[0]) for path in pairs if path))
            raise UserError(
                f"The environment observes {listed(lacking)}, and from {self.source.where} only "
                f"{listed([*vectors, *self.chosen])} can be matched with it. Give each of its keys a column, with "
                "data.columns.observation.KEY=NAME, or hide the others with "
                f"'env.wrappers=[{{_target_:gymnasium.wrappers.FilterObservation,filter_keys:[{keys}]}}]'."
            )
        typed = list(self.chosen) if self.settings.cameras else []
        if (self.settings.columns or {}).get("observation"):
            typed += vectors
        if unseen := [name for name in typed if name not in pairs.values()]:
            raise UserError(f"The environment does not observe {listed(unseen)}: it has {self.env_spaces[0]}.")
        return {key: [name] for key, name in pairs.items()}

    def _holds_pictures(self, name: str) -> bool:
        if name in self.source.cameras:
            return True
        row = first_row(self._table_with(name), name)
        return row is not None and (lazy.are_pictures(row) or (row.ndim > 2 and "depth" in name.lower()))

    def _table_with(self, name: str) -> Table:
        return next((table for table in self.source.tables if name in table.names), self.source.tables[0])


class ConvertedTable(Table):
    """Frames change block by block, so the full ones are never held or cached."""

    def __init__(self, table: Table, conversions: dict[str, Conversion]) -> None:
        super().__init__(table.path, table.names)
        self.is_lazy, self.is_rectangular = table.is_lazy, table.is_rectangular
        self._table, self._conversions = table, conversions

    def expected_rows(self, wanted: list[str]) -> int:
        return self._table.expected_rows(wanted)

    def read(self, wanted: list[str]) -> dict[str, Cells]:
        cameras = [name for name in wanted if name in self._conversions]
        cells = self._table.read([name for name in wanted if name not in cameras])
        return cells | {name: np.concatenate(list(self.blocks(name))) for name in cameras}

    def blocks(self, name: str) -> Iterator[Any]:
        return (self._as_held(name, cells) for cells in self._table.blocks(name))

    def sample(self, name: str) -> Cells:
        return self._as_held(name, self._table.sample(name))

    def row_bytes(self, name: str) -> int:
        return self.sample(name)[:1].nbytes if name in self._conversions else self._table.row_bytes(name)

    def locate(self, row: int) -> str:
        return self._table.locate(row)

    def _as_held(self, name: str, cells: Cells) -> Cells:
        return self._conversions[name](numbers_of(cells).values) if name in self._conversions else cells


def _converted(frames: np.ndarray, size: tuple[int, int] | None, metre: float) -> np.ndarray:
    """`metre` is that of the environment's depth camera, whose frames the policy will get."""
    frames = resized_frames(frames, size) if size else frames
    if metre == 1 and frames.dtype == np.uint16:
        return frames.astype(np.float32) / 1000
    if metre == 1000 and frames.dtype.kind == "f":
        return millimetres(frames)
    return frames


def _following(layout: Layout, before: Parts) -> Parts:
    """The successors that were given for the parts `before`, for the present ones."""
    given = layout["next_observation"]
    pairs = [zip(names, given.get(key, []), strict=False) for key, names in before.items()]
    successor = {name: following for part in pairs for name, following in part}
    if lacking := [name for name in columns_of(layout, "observation") if name not in successor]:
        raise UserError(f"data.columns.next_observation has no successor of {lacking[0]}. Name one, or set it to null.")
    return {key: [successor[name] for name in names] for key, names in layout["observation"].items()}
