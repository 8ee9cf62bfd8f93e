"""Small files in the layouts that other libraries write."""

import base64
import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest
from gymnasium import spaces
from pyarrow import parquet

from lightsac.core.errors import UserError
from lightsac.datasets.sources import load_log

LOGS = Path(__file__).parents[1] / "logs"


def test_imitation_arrays():
    log, stored = load_log(LOGS / "imitation_like.npz"), np.load(LOGS / "imitation_like.npz")["obs"].astype("f4")
    assert (log.observation == stored[[0, 1, 2, 4, 5, 6]]).all()
    assert (log.next_observation == stored[[1, 2, 3, 5, 6, 7]]).all()
    assert np.flatnonzero(log.last).tolist() == [2, 5]


def test_imitation_folder():
    Path("demos").mkdir()
    table = pa.table(
        {
            "obs": [[[0.0], [1], [2]], [[7.0], [8]]],
            "acts": [[0, 1], [1]],
            "infos": [["{}"] * 2, ["{}"]],
            "terminal": [False, True],
            "rews": [[1.0, 2], [3.0]],
        }
    )
    with pa.ipc.new_stream("demos/data-00000-of-00001.arrow", table.schema) as file:
        file.write(table)
    Path("demos/state.json").write_text("{}")
    log = load_log("demos")
    assert (log.next_observation.ravel().tolist(), log.terminated.tolist()) == ([1, 2, 8], [False, False, True])


def packed(value, protocol=5):
    return base64.b64encode(pa.compress(pickle.dumps(value, protocol), "lz4", asbytes=True)).decode()


@pytest.mark.parametrize("protocol", [None, 3, 4, 5])
def test_rllib_batches(read, protocol):
    batch = json.loads((LOGS / "rllib_batch.json").read_text())
    expected = np.float32(batch["new_obs"])
    if protocol:
        batch |= {name: packed(np.float32(batch[name]), protocol) for name in ("obs", "new_obs")}
    log = read(f"{json.dumps(batch)}\n{json.dumps(batch | {'eps_id': [2] * 3})}\n", "output.json")
    assert (log.next_observation == np.tile(expected, (2, 1))).all()
    assert (log.action.tolist(), np.flatnonzero(log.terminated).tolist()) == ([0, 1, 0] * 2, [2, 5])


def test_rllib_pickles_are_never_loaded(read):
    class Payload:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    batch = json.loads((LOGS / "rllib_batch.json").read_text()) | {"obs": packed(Payload())}
    with pytest.raises(UserError, match="pickled objects other than plain arrays"):
        read(json.dumps(batch), "output.json")
    assert not Path("ran").exists()


def test_robomimic_groups():
    assert np.flatnonzero(load_log(LOGS / "robomimic_like.hdf5").last).tolist() == [3, 8]
    with h5py.File("demos.hdf5", "w") as file:
        for number in (10, 2):
            group, steps = file.create_group(f"data/demo_{number}"), number + np.arange(4.0)[:, None]
            group.update(actions=steps[1:] / 100, rewards=[0, 1, 1], dones=[0, 1, 1], states=np.zeros((3, 9)))
            for name, rows in {"obs": steps[:-1], "next_obs": steps[1:]}.items():
                group.update({f"{name}/arm": rows, f"{name}/object": -rows, f"{name}/image": np.zeros((3, 4, 4, 3))})
        file["mask/train"] = [b"demo_2"]
    log = load_log("demos.hdf5")
    assert log.next_observation.tolist() == [[value, -value] for value in (3, 4, 5, 11, 12, 13)]
    assert log.terminated.tolist() == log.last.tolist() == [False, False, True] * 2


@pytest.mark.parametrize("parts", [[""], ["_0", "_1"]])
def test_d3rlpy_2(parts):
    with h5py.File("buffer.h5", "w") as file:
        file.update(columns=["observations", "actions", "rewards", "terminated"], num_episodes=2, version="2.1")
        for number in range(2):
            file.update({f"observations_{number}{part}": 10 * number + np.arange(3.0)[:, None] for part in parts})
            file[f"actions_{number}"], file[f"rewards_{number}"] = [[0], [2], [1]], np.ones((3, 1))
            file[f"terminated_{number}"] = number == 0
    log = load_log("buffer.h5")
    assert log.observation.tolist() == [[value] * len(parts) for value in (0, 1, 2, 10, 11, 12)]
    assert (log.action_space, np.flatnonzero(log.terminated).tolist(), log.usable().sum()) == (
        spaces.Discrete(3),
        [2],
        5,
    )


@pytest.mark.parametrize("has_reward", [True, False])
def test_lerobot_episodes(has_reward):
    for folder in ("robot/data/chunk-000", "robot/meta"):
        Path(folder).mkdir(parents=True)
    Path("robot/meta/info.json").write_text('{"fps": 10}')
    Path("robot/meta/episodes.jsonl").write_text('{"episode_index": 0}')
    for number in range(2):
        columns = {
            "observation.state": [[number, step + 0.5] for step in range(3)],
            "action": [[0.5, step / 4] for step in range(3)],
            "timestamp": [0, 0.1, 0.2],
            "frame_index": [0, 1, 2],
            "episode_index": [number] * 3,
            "task_index": [0] * 3,
        } | ({"next.reward": [0, 0, 1.0], "next.done": [False, True, True]} if has_reward else {})
        parquet.write_table(pa.table(columns), f"robot/data/chunk-000/episode_{number:06}.parquet")
    log = load_log("robot", **{} if has_reward else {"derive": {"reward": 0}})
    assert log.observation.tolist() == [[number, step + 0.5] for number in range(2) for step in range(3)]
    assert (log.last.tolist(), log.period, log.reward.sum()) == ([False, False, True] * 2, 0.1, 2 * has_reward)
