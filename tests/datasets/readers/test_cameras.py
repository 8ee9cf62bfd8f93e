"""On datasets that LeRobot wrote: tests/datasets/lerobot/write.py."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import pytest
from gymnasium import spaces
from pyarrow import parquet

import lightsac
from lightsac.core.errors import UserError
from lightsac.datasets import cache
from lightsac.datasets.dataset import Dataset
from lightsac.datasets.frames import resized_frames
from lightsac.datasets.sources import load_log
from tests.datasets.lerobot.write import LENGTHS, millimetres, picture
from tests.helpers import TINY

DATASETS = Path(__file__).parents[1] / "lerobot"
TOP, WRIST, SIDE = (f"observation.images.{name}" for name in ("top", "wrist", "side"))
DEPTH, HAND_DEPTH = (f"observation.images.{name}" for name in ("depth", "hand_depth"))
ROWS = np.arange(sum(LENGTHS))


class Arm(gym.Env):
    """It has its own names, one of the cameras, and wider bounds than the demonstrations reach."""

    observation_space = spaces.Dict(
        {"top": spaces.Box(0, 255, (48, 64, 3), np.uint8), "agent_pos": spaces.Box(-20, 20, (2,))}
    )
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        self.row = 0
        return self.observe(), {}

    def step(self, action):
        self.row += 1
        return self.observe(), 0.0, self.row == 5, False, {}

    def observe(self):
        return {"top": picture(self.row, 48, 64), "agent_pos": np.array([self.row, -0.5], np.float32)}


def rows_shown(frames):
    """By the red of the left half, and by the blue of the right."""
    red, blue = frames[:][:, :, 2, 0].mean(axis=1), frames[:][:, :, -3, 2].mean(axis=1)
    assert np.rint((red - 30) / 11).tolist() == np.rint((225 - blue) / 11).tolist()
    return np.rint((red - 30) / 11).tolist()


def copy_of(version):
    return shutil.copytree(DATASETS / version, Path("robot"))


@pytest.mark.parametrize("version", ["v2", "v3"])
def test_each_frame_belongs_to_its_row(version):
    log = load_log(DATASETS / version)
    assert log.observation["observation.state"][:, 0].tolist() == ROWS.tolist()
    for camera, shape in {TOP: (48, 64, 3), WRIST: (32, 32, 3), SIDE: (24, 32, 3)}.items():
        assert log.observation_space[camera] == spaces.Box(0, 255, shape, np.uint8)
        assert rows_shown(log.observation[camera]) == ROWS.tolist()
        assert rows_shown(log.next_observation[camera][~log.last]) == (ROWS[~log.last] + 1).tolist()
    np.testing.assert_array_equal(log.observation[SIDE][7], picture(7, 24, 32))
    assert (log.period, log.has_reward, log.episode_starts().tolist()) == (0.1, version == "v2", [0, 5, 12])


def test_depth_is_in_the_cameras_own_unit():
    log, truth = load_log(DATASETS / "v3", cameras=["depth", "hand_depth"]), np.stack(list(map(millimetres, ROWS)))
    assert set(log.observation) == {"observation.state", DEPTH, HAND_DEPTH}
    assert np.abs(log.observation[DEPTH][:].astype(int) - truth).max() <= 1
    np.testing.assert_allclose(log.observation[HAND_DEPTH][:], truth / 1000, rtol=1e-6)
    assert [part.metre for part in Dataset(log).spec.images] == [1000, 1]


def test_depth_is_in_the_environments_unit():
    depths = {"depth": spaces.Box(0, 9, (32, 32, 1)), "hand_depth": spaces.Box(0, 9000, (32, 32, 1), np.uint16)}
    log = load_log(DATASETS / "v3", (spaces.Dict(depths), Arm.action_space), resize=20)
    assert (log.observation["depth"][5][-1, 0, 0], log.observation["hand_depth"][5][-1, 0, 0]) == (1, 1000)
    assert [part.metre for part in Dataset(log).spec.images] == [1, 1000]


def test_rows_that_are_shuffled_or_dropped_keep_their_frames():
    file = copy_of("v3") / "data/chunk-000/file-000.parquet"
    parquet.write_table(parquet.read_table(file).take([11, 3, 9, 2, 10, 4, 8]), file)
    log = load_log("robot", cameras=["top", "side", "depth"])
    expected = log.observation["observation.state"][:, 0].tolist()
    assert rows_shown(log.observation[TOP]) == rows_shown(log.observation[SIDE]) == expected
    assert ((log.observation[DEPTH][:][:, -1, 0, 0] - 450) // 100).tolist() == expected


def test_the_cache_holds_the_same_small_frames(monkeypatch):
    full, small = load_log(DATASETS / "v3"), load_log(DATASETS / "v3", resize=20)
    for camera in (TOP, DEPTH, HAND_DEPTH):
        np.testing.assert_array_equal(
            small.observation[camera][:], resized_frames(full.observation[camera][:], (20, 20))
        )
    monkeypatch.setattr(cache, "is_too_large", lambda size: True)
    for _ in range(2):
        cached = load_log(DATASETS / "v3", resize=20)
        assert (Dataset(cached).hash, cached.full_sizes[TOP,]) == (Dataset(small).hash, (48, 64))


@pytest.mark.parametrize(
    ("version", "video", "shorter"),
    [
        ("v2", f"chunk-000/{TOP}/episode_000001.mp4", "episode_000000.mp4"),
        ("v3", f"{TOP}/chunk-000/file-000.mp4", "file-001.mp4"),
    ],
)
def test_a_missing_or_short_video_is_named(version, video, shorter):
    file = copy_of(version) / "videos" / video
    whole = file.read_bytes()
    contents = {"too short": file.with_name(shorter).read_bytes(), "Copy": whole[: len(whole) * 3 // 4], "damaged": b""}
    for problem, content in contents.items():
        file.write_bytes(content)
        with pytest.raises(UserError, match=f"{file.name}.*{problem}"):
            load_log("robot")
    file.unlink()
    with pytest.raises(UserError, match=f"{file.name} is missing"):
        load_log("robot")
    assert set(load_log("robot", cameras="wrist").observation) == {"observation.state", WRIST}
    assert load_log("robot", cameras=[]).observation.shape == (18, 2)


def test_cameras_are_not_passed_over():
    assert TOP in load_log(DATASETS / "v2/data").observation
    for name in ("all/a", "all/b"):
        shutil.copytree(DATASETS / "v2", name, ignore=shutil.ignore_patterns("*.jsonl"))
    with pytest.raises(UserError, match="List each one"):
        load_log("all")
    (copy_of("v2") / "meta/info.json").write_text("")
    with pytest.raises(UserError, match=r"data\.cameras=\[\]"):
        load_log("robot")


@pytest.mark.parametrize("part", ["data", "data/chunk-000"])
def test_a_datasets_tables_are_read_as_the_whole_is(part):
    whole, tables = (load_log(path, cameras=[]) for path in (DATASETS / "v2", DATASETS / "v2" / part))
    assert tables.terminated.sum() == 2  # the longest episode met the time limit
    assert Dataset(tables).hash == Dataset(whole).hash
    with pytest.raises(UserError, match="Give its folder"):
        load_log(DATASETS / "v2/meta/info.json")


def test_a_chunk_that_no_episode_holds_is_refused():
    with pytest.raises(UserError, match="Give at most 7"):
        lightsac.train("fql", "data=file", f"data.path={DATASETS / 'v2'}", "data.cameras=[]", "algo.chunk=8")


def test_a_dataset_cannot_name_a_video_outside_it():
    file = copy_of("v2") / "meta/info.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"video_path": "../{episode_index}.mp4"}))
    with pytest.raises(UserError, match="lies outside"):
        load_log("robot")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cameras": ["tpo"]}, "has no camera tpo"),
        ({"cameras": [], "resize": 32}, "data.resize has no effect"),
        ({"top_percent": 50}, "data.top_percent needs rewards"),
        ({"cameras": ["top", "wrist"], "spaces": (Arm.observation_space, Arm.action_space)}, "not observe .*wrist"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        load_log(DATASETS / "v3", **settings)


def test_any_logs_images_are_chosen_and_resized():
    frames = np.stack([picture(row, 48, 64) for row in range(5)])
    observed = {"top": frames, "wrist": frames[:, :32].transpose(0, 3, 1, 2), "arm": np.ones((5, 2), np.float32)}
    rest = {"actions": np.full((5, 1), 0.5), "rewards": np.ones(5)}
    with h5py.File("demos.hdf5", "w") as file:
        file.create_group("data/demo_0").update(rest | {f"obs/{key}": value for key, value in observed.items()})
    arrays = {"observations": observed} | rest
    for data, prefix in [("demos.hdf5", "obs/"), (arrays, ""), (load_log(arrays), "")]:
        log = load_log(data, cameras=["wrist"], resize=[16, 24])
        assert log.full_sizes == {(f"{prefix}wrist",): (32, 64)}
        assert set(log.observation_space) == set(log.observation) == {f"{prefix}wrist", f"{prefix}arm"}
        assert rows_shown(log.next_observation[f"{prefix}wrist"][:4].transpose(0, 2, 3, 1)) == [1, 2, 3, 4]


def test_from_demonstrations_without_rewards_to_online_learning():
    demos = [f"data.path={DATASETS / 'v3'}", "data=file", *TINY[:2], "steps=4"]
    with pytest.raises(UserError, match="IQL needs rewards"):
        lightsac.train("iql", *demos, "data.cameras=[]", run_dir="iql")
    clone = lightsac.train("bc", *demos, "data.cameras=[top]", "data.resize=24", run_dir="clone")
    reading = {TOP: picture(3, 48, 64), "observation.state": np.array([3, -0.5], np.float32)}
    small = reading | {TOP: load_log(DATASETS / "v3", resize=24).observation[TOP][3]}
    np.testing.assert_allclose(clone.policy.act(reading), clone.policy.act(small), atol=0.01)

    assert clone.evaluate(env=Arm, episodes=1)["returns"] == [0]

    success = {"derive": {"reward": "lead(frame_index) IS NULL"}, "unflagged_ends": "terminated", "mix": 0.5}
    online = {"env": Arm, "init_from": "clone", "reading": success, "eval": {"episodes": 1}}
    tuned = lightsac.train("sac", *demos, "steps=18", **online, run_dir="tuned")
    assert (tuned.results["dataset"]["return_mean"], tuned.results["updates"] > 0) == (1, True)
    assert Arm.action_space.contains(tuned.policy.act(Arm().reset()[0]))
