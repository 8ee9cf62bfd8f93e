"""Files that other libraries write: imitation, robomimic, d3rlpy 2 and LeRobot."""

import json
import re
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa

from lightsac.core.errors import UserError, require_memory
from lightsac.datasets.readers.arrays import Hdf5Shard, NpzShard
from lightsac.datasets.readers.parquet import ParquetShard
from lightsac.datasets.readers.shard import CellBlock, Shard
from lightsac.tables.cells import array_of
from lightsac.tables.column_names import natural_order

_EPISODE_GROUP = re.compile(r"(demo|traj|trajectory|episode|ep)_?\d+")


class EpisodeShard(Shard):
    """Episodes stored one by one. They become rows, with an `episode` column."""

    is_table, whole_episodes = False, True

    def __init__(self, path: Path, columns: list[str], lengths: list[int]) -> None:
        super().__init__(path)
        self.columns, self._lengths = [*columns, "episode"], lengths
        self.roles = {"episode": "episode"}

    def expected_rows(self, wanted: list[str]) -> int:
        return sum(self._lengths)

    def blocks(self, wanted: list[str]) -> Iterator[CellBlock]:
        stored = [name for name in wanted if name != "episode"]
        for number, (arrays, steps) in enumerate(zip(self._episodes(stored), self._lengths, strict=True)):
            block = {"episode": np.full(steps, f"{self.path} {number}")}
            for name in stored:
                block[name] = values = arrays[name]
                if values.ndim == 0:  # one flag for the whole episode
                    block[name] = (np.arange(steps) == steps - 1) & bool(values)
                elif len(values) != steps:
                    raise UserError(f"{self.path}, episode {number}: {name} has {len(values)} rows for {steps} steps.")
            yield {name: block[name] for name in wanted}

    def locate(self, row: int) -> str:
        episode = int(np.searchsorted(np.cumsum(self._lengths), row, "right"))
        return f"episode {episode}, step {row - sum(self._lengths[:episode])} (counting from 0)"

    @abstractmethod
    def _episodes(self, wanted: list[str]) -> Iterator[dict[str, Any]]: ...


class GroupShard(EpisodeShard):
    """robomimic's layout: a group for each episode, with a group of observations inside."""

    def __init__(self, path: Path, file: h5py.File, groups: list[str]) -> None:
        self._groups = groups
        shapes: dict[str, Any] = {}
        file[groups[0]].visititems(lambda name, item: shapes.update({name: getattr(item, "shape", None)}))
        lengths = [len(file[group]["actions"]) for group in groups]
        super().__init__(path, [name for name, shape in shapes.items() if shape], lengths)
        vectors = [name for name in self.columns if name.startswith("obs/") and len(shapes[name]) < 3]
        if vectors:  # and not `states`, which is the simulator's own
            self.roles["observation"] = vectors

    def _episodes(self, wanted: list[str]) -> Iterator[dict[str, Any]]:
        with h5py.File(self.path, "r") as file:
            for group in self._groups:
                yield {name: _whole(file, f"{group}/{name}") for name in wanted}


class D3rlpyShard(EpisodeShard):
    """d3rlpy 2 numbers its arrays: actions_7, and observations_7_0 where an observation has parts."""

    def __init__(self, path: Path, file: h5py.File) -> None:
        self._arrays: dict[str, tuple[str, str]] = {}
        for key in file["columns"].asstr()[()]:
            parts = [name.rpartition("_")[2] for name in file if name.startswith(f"{key}_0_")]
            self._arrays |= {f"{key}_{part}": (key, f"_{part}") for part in parts} or {key: (key, "")}
        lengths = [len(file[f"actions_{number}"]) for number in range(file["num_episodes"][()])]
        super().__init__(path, list(self._arrays), lengths)
        if file["actions_0"].dtype.kind in "iu":
            self.action_kind = "discrete"

    def _episodes(self, wanted: list[str]) -> Iterator[dict[str, Any]]:
        with h5py.File(self.path, "r") as file:
            for number in range(len(self._lengths)):
                yield {name: _whole(file, f"_{number}".join(self._arrays[name])) for name in wanted}


class ImitationShard(EpisodeShard):
    """Trajectories of the imitation library, each with one observation more than it has steps."""

    def __init__(self, path: Path, trajectories: list[dict[str, Any]]) -> None:
        self._trajectories = trajectories
        columns = [*trajectories[0], "next_obs"] if trajectories else []
        super().__init__(path, columns, [len(trajectory["acts"]) for trajectory in trajectories])

    def _episodes(self, wanted: list[str]) -> Iterator[dict[str, Any]]:
        for trajectory in self._trajectories:
            yield trajectory | {"obs": trajectory["obs"][:-1], "next_obs": trajectory["obs"][1:]}


def open_hdf5(path: Path) -> Shard:
    with h5py.File(path, "r") as file:
        if "num_episodes" in file and "columns" in file:
            return D3rlpyShard(path, file)
        parent = file["data"] if isinstance(file.get("data"), h5py.Group) else file
        groups = [parent[name] for name in sorted(parent, key=natural_order) if _EPISODE_GROUP.fullmatch(name)]
        if groups and all(isinstance(group, h5py.Group) and "actions" in group for group in groups):
            return GroupShard(path, file, [group.name for group in groups])
    return Hdf5Shard(path)


def open_npz(path: Path) -> Shard:
    shard = NpzShard(path)
    if not {"obs", "acts", "terminal", "indices"} <= set(shard.columns):
        return shard
    _require_room(path, 8 * int(np.prod(shard.shapes["obs"], dtype=float)))
    arrays = {
        name: np.concatenate([*shard.slices(name, shard.shapes[name][0] or 1)] or [np.zeros(0, int)])
        for name in ("obs", "acts", "rews", "terminal", "indices")
        if name in shard.columns
    }
    starts = arrays.pop("indices")
    cuts = {"obs": starts + np.arange(len(starts)) + 1}
    parts = {
        name: array if name == "terminal" else np.split(array, cuts.get(name, starts)) for name, array in arrays.items()
    }
    return ImitationShard(path, [dict(zip(parts, one, strict=True)) for one in zip(*parts.values(), strict=True)])


def open_arrow(path: Path) -> Shard:
    """What imitation saves today: a Hugging Face dataset with one row for each trajectory."""
    table = pa.ipc.open_stream(pa.memory_map(str(path))).read_all()
    if not {"obs", "acts", "terminal"} <= set(table.column_names):
        raise UserError(f"{path} does not hold the imitation library's trajectories. Save other tables as Parquet.")
    lists = [name for name in ("obs", "acts", "rews") if name in table.column_names]
    trajectories = [
        {name: array_of(table[name][row].values) for name in lists} | {"terminal": np.bool_(terminal)}
        for row, terminal in enumerate(table["terminal"].to_pylist())
    ]
    return ImitationShard(path, trajectories)


def open_lerobot(folder: Path) -> list[Shard]:
    """Its Parquet files, or nothing when `folder` is not a LeRobot dataset. Videos are not read."""
    files = sorted(folder.glob("data/**/*.parquet"), key=natural_order)
    if not files or not (folder / "meta/info.json").is_file():
        return []
    shards: list[Shard] = [ParquetShard(file) for file in files]
    first = shards[0]
    roles = {
        "observation": ["observation.state", "observation.environment_state"],
        "action": ["action"],
        "done": ["next.done"],
        "truncated": ["next.truncated"],
    }
    first.roles = {role: found for role, names in roles.items() if (found := [n for n in names if n in first.columns])}
    first.whole_episodes = True
    if fps := json.loads((folder / "meta/info.json").read_bytes()).get("fps"):
        first.period = 1 / float(fps)
    return shards


def _whole(file: h5py.File, name: str) -> np.ndarray:
    if name not in file:
        raise UserError(f"{file.filename} lacks {name}, which its first episode has.")
    _require_room(file.filename, file[name].nbytes)
    return np.asarray(file[name][()])


def _require_room(path: Any, size: int) -> None:
    require_memory(size, f"Loading {path}", "Use a part of the data, or a larger machine.")
