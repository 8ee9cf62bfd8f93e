"""Files in which other libraries store episodes one by one: imitation, robomimic and d3rlpy 2."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa

from lightsac.core.errors import UserError, require_memory
from lightsac.datasets.readers.source import Source
from lightsac.tables.arrays import ArrayTable, Hdf5Table, NpzTable, shapes_in
from lightsac.tables.cells import numbers_of
from lightsac.tables.column import CellError
from lightsac.tables.column_names import natural_order
from lightsac.tables.table import Cells

_EPISODE_GROUP = re.compile(r"(demo|traj|trajectory|episode|ep)_?\d+")


class EpisodeTable(ArrayTable):
    """The episodes become rows, with an `episode` column. `arrays` gives a column's array for each of them."""

    def __init__(
        self, path: Path, shapes: dict[str, Any], lengths: list[int], arrays: Callable[[str], Iterable[np.ndarray]]
    ) -> None:
        row_shapes = {name: shape[1:] for name, shape in shapes.items()} | {"episode": ()}
        super().__init__(path, {name: (sum(lengths), *shape) for name, shape in row_shapes.items()})
        self._lengths, self._arrays = lengths, arrays

    def read(self, wanted: list[str]) -> dict[str, Cells]:
        return {name: self._column(name) for name in wanted}

    def sample(self, name: str) -> Cells:
        if len(self.shapes[name]) > 1:
            return next(self.blocks(name))[:1]
        return np.zeros(0)  # these libraries store no dates

    def locate(self, row: int) -> str:
        episode = int(np.searchsorted(np.cumsum(self._lengths), row, "right"))
        return f"episode {episode}, step {row - sum(self._lengths[:episode])} (counting from 0)"

    def _column(self, name: str) -> Cells:
        numbers = np.arange(len(self._lengths))
        if name == "episode":
            return pa.DictionaryArray.from_arrays(
                np.repeat(numbers, self._lengths), [f"{self.path} {n}" for n in numbers]
            )
        return np.concatenate(list(self.blocks(name)))

    def blocks(self, name: str) -> Iterator[Cells]:
        for number, (values, steps) in enumerate(zip(self._arrays(name), self._lengths, strict=True)):
            if values.ndim == 0:  # one flag for the whole episode
                values = (np.arange(steps) == steps - 1) & bool(values)
            if len(values) != steps:
                raise UserError(f"{self.path}, episode {number}: {name} has {len(values)} rows for {steps} steps.")
            yield values


def open_hdf5(path: Path) -> Source:
    with h5py.File(path, "r") as file:
        if "num_episodes" in file and "columns" in file:
            return _d3rlpy(path, file)
        parent = file["data"] if isinstance(file.get("data"), h5py.Group) else file
        groups = [parent[name] for name in sorted(parent, key=natural_order) if _EPISODE_GROUP.fullmatch(name)]
        if groups and all(isinstance(group, h5py.Group) and "actions" in group for group in groups):
            return _robomimic(path, groups)
        source = Source([Hdf5Table(path)])
        if getattr(file.get("discrete_action"), "shape", None) == ():  # d3rlpy 1's own word on it
            source.action_kind = "discrete" if file["discrete_action"][()] else "continuous"
    return source


def open_npz(path: Path) -> Source:
    table = NpzTable(path)
    if not {"obs", "acts", "terminal", "indices"} <= set(table.names):
        return Source([table])
    size = 8 * int(np.prod(table.shapes["obs"], dtype=float))
    require_memory(size, f"Loading {path}", "Use a part of the data, or a larger machine.")
    arrays: Any = table.read([name for name in ("obs", "acts", "rews", "terminal", "indices") if name in table.names])
    starts = arrays.pop("indices")
    cuts = {"obs": starts + np.arange(len(starts)) + 1}
    episodes = {
        name: list(array) if name == "terminal" else np.split(array, cuts.get(name, starts))
        for name, array in arrays.items()
    }
    return _imitation(path, episodes)


def open_arrow(path: Path) -> Source:
    """What imitation saves today: a Hugging Face dataset with one row for each trajectory."""
    table = pa.ipc.open_stream(pa.memory_map(str(path))).read_all()
    if not {"obs", "acts", "terminal"} <= set(table.column_names) or not len(table):
        raise UserError(f"{path} does not hold the imitation library's trajectories. Save other tables as Parquet.")
    lists = [name for name in ("obs", "acts", "rews") if name in table.column_names]
    try:
        episodes = {name: [numbers_of(cell.values).values for cell in table[name]] for name in lists}
    except CellError as error:
        raise ValueError(error.problem) from None
    return _imitation(path, episodes | {"terminal": list(table["terminal"].to_numpy())})


def _imitation(path: Path, episodes: dict[str, list]) -> Source:
    """Each trajectory has one observation more than it has steps."""
    episodes["next_obs"] = [observations[1:] for observations in episodes["obs"]]
    episodes["obs"] = [observations[:-1] for observations in episodes["obs"]]
    shapes = {name: arrays[0].shape for name, arrays in episodes.items()}
    return _source(EpisodeTable(path, shapes, list(map(len, episodes["acts"])), episodes.__getitem__))


def _robomimic(path: Path, groups: list[h5py.Group]) -> Source:
    """A group for each episode, with a group of observations inside."""
    names, lengths = [group.name for group in groups], [len(group["actions"]) for group in groups]
    shapes = {name: shape for name, shape in shapes_in(groups[0]).items() if shape}
    source = _source(EpisodeTable(path, shapes, lengths, lambda name: _arrays(path, [f"{x}/{name}" for x in names])))
    source.roles["action"] = "actions"  # actions_abs and action_dict hold the same in other forms
    observed = [name for name in shapes if name.startswith("obs/")]  # `states` is the simulator's own
    if vectors := [name for name in observed if len(shapes[name]) < 3]:
        source.roles["observation"] = vectors
        if "obs/object" not in vectors:
            source.cameras = [name for name in observed if name not in vectors]
    return source


def _d3rlpy(path: Path, file: h5py.File) -> Source:
    """It numbers its arrays: actions_7, and observations_7_0 where an observation has parts."""
    around: dict[str, tuple[str, str]] = {}  # what stands before and after the episode's number
    for key in file["columns"].asstr()[()]:
        parts = [name.rpartition("_")[2] for name in file if name.startswith(f"{key}_0_")]
        around |= {f"{key}_{part}": (key, f"_{part}") for part in parts} or {key: (key, "")}
    numbers = range(file["num_episodes"][()])
    shapes = {name: getattr(file.get("_0".join(around[name])), "shape", ()) for name in around}
    lengths = [len(file[f"actions_{number}"]) for number in numbers]
    source = _source(
        EpisodeTable(path, shapes, lengths, lambda name: _arrays(path, [f"_{n}".join(around[name]) for n in numbers]))
    )
    if file["actions_0"].dtype.kind in "iu":
        source.action_kind = "discrete"
    return source


def _source(table: EpisodeTable) -> Source:
    return Source([table], roles={"episode": "episode"}, whole_episodes=True)


def _arrays(path: Path, names: list[str]) -> Iterator[np.ndarray]:
    with h5py.File(path, "r") as file:
        if lacking := [name for name in names if name not in file]:
            raise UserError(f"{path} lacks {lacking[0]}, which its first episode has.")
        for name in names:
            yield np.asarray(file[name][()])
