import json
import pickle
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest
from gymnasium import spaces
from pyarrow import csv, parquet

from lightsac.core.errors import UserError
from lightsac.datasets.sources import file
from lightsac.tables import json_records

FORMATS = ["parquet", "jsonl", "npz", "hdf5"]


def steps():
    observations = np.array([[0, 1], [2, 3], [4, 5], [6, 7.5]])
    return {
        "observations": observations,
        "actions": np.array([[0.5], [-0.5], [0.25], [1]]),
        "rewards": np.array([1.0, 2, 3, 4]),
        "terminals": np.array([False, True, False, False]),
        "episode": np.array([5, 5, 9, 9]),
    }


def save(name, arrays):
    if name.endswith("npz"):
        np.savez_compressed(name, **arrays)
    elif name.endswith("hdf5"):
        with h5py.File(name, "w") as saved:
            saved.update(arrays)
    else:
        table = pa.table({key: value.tolist() for key, value in arrays.items()})
        if name.endswith("parquet"):
            parquet.write_table(table, name)
        else:
            Path(name).write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    return name


def check(log):
    assert log.observation.tolist() == steps()["observations"].tolist()
    assert log.action.tolist() == steps()["actions"].tolist()
    assert log.returns().tolist() == [3, 7]
    assert log.terminated.tolist() == [False, True, False, False]


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_reads_the_same(suffix):
    check(file.load(save(f"log.{suffix}", steps())))


@pytest.mark.parametrize("suffix", FORMATS)
def test_episodes_cross_shards(suffix):
    Path("shards").mkdir()
    for name, rows in {"2": slice(1), "9": slice(1, 3), "10": slice(3, 4)}.items():
        save(f"shards/part-{name}.{suffix}", {key: value[rows] for key, value in steps().items()})
    Path("shards/_SUCCESS").touch()
    Path("shards/README.txt").write_text("Three shards.")
    check(file.load("shards"))


@pytest.mark.parametrize("suffix", FORMATS)
def test_nan_is_refused_by_shard_row_and_column(suffix):
    Path("shards").mkdir()
    save(f"shards/a.{suffix}", arrays := steps())
    arrays["observations"][2, 1] = np.nan
    save(f"shards/b.{suffix}", arrays)
    with pytest.raises(UserError, match=rf"b\.{suffix}, (row 2|line 3).*, column observations\[1\]"):
        file.load("shards")


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_file_cut_short_is_refused(suffix):
    path = Path(save(f"log.{suffix}", steps()))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(UserError, match="cannot be read"):
        file.load(str(path))


@pytest.mark.parametrize("suffix", ["npz", "hdf5"])
def test_arrays_as_libraries_store_them(suffix):
    arrays = steps()
    arrays["observations"] = np.asfortranarray(arrays["observations"].astype(">f8"))
    arrays["rewards"] = arrays["rewards"][:, None]
    arrays["terminals"] = arrays["terminals"].astype(np.float32)[:, None]
    arrays["episode"] = np.array([b"a", b"a", b"b", b"b"])
    check(file.load(save(f"log.{suffix}", arrays | {"episode_returns": np.ones(2), "version": np.array(1)})))


def test_a_file_may_declare_its_actions_discrete():
    arrays = steps() | {"actions": np.array([0.0, 1, 1, 0]), "discrete_action": np.array(True)}
    assert file.load(save("log.hdf5", arrays)).action_space == spaces.Discrete(2)


def test_images_stay_bytes_and_need_their_own_key():
    arrays = steps()
    arrays["obs/speed"] = arrays.pop("observations")
    arrays["obs/camera"] = np.arange(4 * 48, dtype=np.uint8).reshape(4, 4, 4, 3)
    with pytest.raises(UserError, match=r"data\.columns\.observation\.PART"):
        file.load(save("log.hdf5", arrays))
    log = file.load("log.hdf5", columns={"observation": {"camera": "obs/camera", "speed": "obs/speed"}})
    assert log.observation_space["camera"] == spaces.Box(0, 255, (4, 4, 3), np.uint8)
    np.testing.assert_array_equal(log.next_observation["camera"][0], arrays["obs/camera"][1], strict=True)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_nested_records_are_columns(suffix):
    arrays = steps()
    arrays["obs"] = np.array([{"x": x, "y": y} for x, y in arrays.pop("observations").tolist()])
    check(file.load(save(f"log.{suffix}", arrays)))


@pytest.mark.parametrize("block", [1 << 20, 1])
def test_json_types_may_change_from_line_to_line(read, monkeypatch, block):
    monkeypatch.setattr(json_records, "BATCH_BYTES", block)
    text = (
        '\ufeff{"obs": [0, 1], "action": 0.5, "reward": 1, "done": false, "episode": 5}\r\n\r\n// remark\n'
        '{"done": 1, "obs": [2, 3], "action": -0.5, "reward": "2.0", "episode": "5"}\n'
        '{"obs": [4, 5], "action": 0.25, "reward": 3.0, "done": "False", "episode": 9}\n'
        '{"obs": [6, 7.5], "action": 1, "reward": 4, "done": 0, "episode": 9}'
    )
    check(read(text, "log.jsonl"))


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        ("npz", {"rewards": np.ones(3)}, "actions has 4, rewards has 3"),
        ("npz", {"rewards": np.ones((4, 5))}, "column rewards: it holds 5 values per row"),
        ("hdf5", {"rewards": np.array([b"up"] * 4)}, "column rewards: 'up' is not a number"),
        (
            "jsonl",
            {"actions": np.array([[1], [1, 2], [1], [1]], object)},
            "line 2, column actions: it holds 2",
        ),
    ],
)
def test_arrays_that_are_not_steps_are_refused(suffix, change, message):
    with pytest.raises(UserError, match=message):
        file.load(save(f"log.{suffix}", steps() | change))


class Marker:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled(read):
    with pytest.raises(UserError, match="actions holds pickled"):
        file.load(save("log.npz", steps() | {"actions": np.array([Marker()] * 4)}))
    with pytest.raises(UserError, match="is a pickle"):
        read(pickle.dumps(Marker()), "log.pkl")
    check(file.load(save("log.npz", steps() | {"infos": np.array([Marker()] * 4)})))
    assert not Path("unpickled").exists()


def test_paths_and_settings_that_do_not_fit_are_refused():
    save("log.npz", steps())
    with pytest.raises(UserError, match=r"no file .*lag\.npz\. Did you mean log\.npz"):
        file.load("lag.npz")
    with pytest.raises(UserError, match=r"data\.decimal does not apply to \.npz"):
        file.load("log.npz", decimal="comma")
    save("log.hdf5", steps())
    with pytest.raises(UserError, match="mixes formats"):
        file.load(".")


def test_data_that_cannot_fit_is_refused_with_its_size():
    with h5py.File("huge.hdf5", "w") as saved:  # chunks that are never written take no room
        for name in ("observations", "actions", "rewards"):
            saved.create_dataset(name, (10**12,), np.float32, chunks=(1000,))
    with pytest.raises(UserError, match=r"needs 140,000\.0 GB of memory"):
        file.load("huge.hdf5")


def test_reading_holds_little_beside_its_result():
    rows = 200_000
    columns = {f"obs_{index}": np.arange(rows) % 977 / 8 for index in range(11)}
    columns |= {"action": np.arange(rows) % 7 / 8, "reward": np.ones(rows), "episode": np.arange(rows) % 50}
    csv.write_csv(pa.table(columns), "log.csv")
    tracemalloc.start()
    log = file.load("log.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * (2 * log.observation.nbytes + log.action.nbytes + log.reward.nbytes)
