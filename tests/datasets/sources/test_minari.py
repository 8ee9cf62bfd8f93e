import json
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from lightsac.core.errors import UserError
from lightsac.datasets.readers.nested import named_arrays, take_rows
from lightsac.datasets.sources.minari import load
from lightsac.datasets.sources.minari_cache import folder_of, is_cached, locked, read
from lightsac.datasets.sources.minari_write import write

pytestmark = [pytest.mark.usefixtures("empty_caches"), pytest.mark.filterwarnings("error::UserWarning")]

ID, COPY = "tests/toy-v0", "tests/copy-v0"
LINE = spaces.Box(-1000, 1000, (1,), np.float64)


def episode(first, steps, ends="truncations", **changes):
    fields = {
        "observations": np.arange(first, first + steps + 1.0)[:, None],
        "actions": np.zeros((steps, 1)),
        "rewards": np.ones(steps),
        "terminations": np.zeros(steps, bool),
        "truncations": np.zeros(steps, bool),
        "infos": {},
    }
    fields[ends][-1] = True
    return EpisodeBuffer(**fields | changes)


def store(episodes, observations=LINE, actions=LINE, data_format="hdf5", **metadata):
    """Written by Minari itself."""
    folder_of(ID).mkdir(parents=True)
    storage = MinariStorage.new(folder_of(ID) / "data", observations, actions, data_format=data_format)
    storage.update_episodes(episodes)
    storage.update_metadata({"dataset_id": ID, "minari_version": minari.__version__} | metadata)


def assert_same(left, right):
    left, right = dict(named_arrays(left, "")), dict(named_arrays(right, ""))
    assert left.keys() == right.keys()
    for name in left:
        np.testing.assert_array_equal(left[name], right[name])


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_every_step_keeps_its_true_successor(data_format):
    store([episode(0, 1, "terminations"), episode(100, 3)], data_format=data_format)
    for log in (load(ID), load(str(folder_of(ID))), load(str(folder_of(ID) / "data"))):
        assert log.observation.ravel().tolist() == [0, 100, 101, 102]
        assert log.next_observation.ravel().tolist() == [1, 101, 102, 103]
        assert log.terminated.tolist() == [True, False, False, False]
        assert log.last.tolist() == [True, False, False, True]
        assert (log.id, log.env, log.reference, log.observation.dtype) == (ID, None, None, np.float32)


def test_episodes_keep_their_order_past_ten():
    store([episode(10 * index, 1) for index in range(12)])
    assert read(ID).observation.ravel().tolist() == list(range(0, 120, 10))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(5),
        spaces.MultiDiscrete([3, 4]),
        spaces.Dict(goal=spaces.Box(0, 1, (2,)), inner=spaces.Dict(cell=spaces.Discrete(3))),
        spaces.Tuple((spaces.Box(0, 1, (2,)), spaces.Discrete(3))),
    ],
    ids=lambda space: type(space).__name__,
)
def test_any_space_is_read_and_written(space):
    values = batch_space(space, 4).sample()
    store([episode(0, 3, observations=values, actions=take_rows(values, slice(3)))], space, space)
    write(read(ID), COPY, "A copy")
    for log in (read(ID), read(COPY)):
        assert log.observation_space == log.action_space == space
        assert_same(log.action, take_rows(values, slice(3)))
        assert_same(log.next_observation, take_rows(values, slice(1, None)))


def test_images_stay_bytes_and_are_written_without_loss():
    space = spaces.Box(0, 255, (32, 32, 3), np.uint8)
    store([episode(0, 2, observations=batch_space(space, 3).sample())], space)
    write(log := read(ID), COPY, "A copy")
    assert log.observation.dtype == np.uint8
    np.testing.assert_array_equal(read(COPY).observation, log.observation, strict=True)


def test_text_is_left_out_with_a_note():
    observations = {"mission": ["go"] * 3, "place": np.ones((3, 1))}
    store([episode(0, 2, observations=observations)], spaces.Dict(mission=spaces.Text(9), place=LINE))
    log = read(ID)
    assert list(log.observation) == list(log.observation_space) == ["place"]
    assert log.notes == ["observation.mission is text, and is left out."]


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_a_mask_in_the_infos_joins_the_observation(data_format):
    masks = np.array([[1, 0], [1, 1], [0, 1]], np.int8)
    steps = episode(0, 2, actions=np.array([0, 1]), infos={"action_mask": masks})
    store([steps], actions=spaces.Discrete(2), data_format=data_format)
    log = read(ID)
    assert log.observation_space == spaces.Dict(observation=LINE, action_mask=spaces.MultiBinary(2))
    assert_same(log.next_observation, {"observation": np.array([[1], [2]]), "action_mask": masks[1:]})


def test_the_evaluation_environment_and_references_are_the_datasets_own():
    old = json.loads(gym.spec("Pendulum-v1").to_json()) | {
        "autoreset": True,
        "apply_api_compatibility": False,
    }
    specs = {"env_spec": gym.spec("CartPole-v1").to_json(), "eval_env_spec": json.dumps(old)}
    store([episode(0, 2)], ref_min_score=-5, ref_max_score=20, **specs)
    write(read(ID), COPY, "A copy")
    for log in (read(ID), read(COPY)):
        assert gym.envs.registration.EnvSpec.from_json(log.env).id == "Pendulum-v1"
        assert log.reference == (-5, 20)


@pytest.mark.parametrize(
    ("changes", "metadata", "message"),
    [
        ({"rewards": np.array([1, np.nan])}, {}, "episode 1, row 1, column rewards"),
        ({"observations": np.zeros((2, 1))}, {}, "2 steps need 3 observations"),
        ({}, {"total_steps": 9}, "hold 4 steps and its metadata says 9"),
        ({}, {"total_steps": 10**13}, "GB of memory"),
        ({}, {"minari_version": "99.0"}, "upgrade minari"),
    ],
)
def test_a_faulty_dataset_is_refused(changes, metadata, message):
    store([episode(0, 2), episode(0, 2, **changes)], **metadata)
    with pytest.raises(UserError, match=message):
        read(ID)


def test_minari_opens_what_is_written(capsys):
    store([episode(0, 3), episode(100, 2, "terminations")])
    log = read(ID)
    log.env, log.has_next = "Pendulum-v1", ~log.last
    with locked(COPY):
        write(log, COPY, "A copy")
    dataset = minari.load_dataset(COPY)
    assert [part.observations.ravel().tolist() for part in dataset] == [[0, 1, 2], [100, 101, 102]]
    assert [(part.terminations[-1], part.truncations[-1]) for part in dataset] == [(0, 1), (1, 0)]
    assert dataset.env_spec.id == "Pendulum-v1"
    assert COPY in minari.list_local_datasets()
    assert "1 last rows have no successor" in capsys.readouterr().err


def test_a_failed_write_leaves_nothing(monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    store([episode(0, 2)])
    with monkeypatch.context() as patch:
        patch.setattr(MinariStorage, "update_metadata", full_disk)
        with pytest.raises(UserError, match="No space left"):
            write(read(ID), COPY, "A copy")
    assert not folder_of(COPY).exists()
    write(read(ID), COPY, "A copy")
    assert is_cached(COPY)


@pytest.mark.parametrize("id", [ID, "tests/toy", "../toy-v0", "/toy-v0", "my toy-v0", "a/toy-v0", ""])
def test_a_bad_or_taken_id_is_refused(id):
    store([episode(0, 2)])
    with pytest.raises(UserError, match="already exists" if id == ID else "not a Minari id"):
        write(read(ID), id, "A copy")


def spec_with(**changes):
    return json.dumps(json.loads(gym.spec("Pendulum-v1").to_json()) | changes)


@pytest.mark.parametrize("has_spaces", [True, False])
def test_reading_calls_nothing_that_the_metadata_names(has_spaces):
    store([episode(0, 2)], env_spec=spec_with(entry_point="os:mkdir", kwargs={"path": "called"}))
    if has_spaces:
        assert len(load(ID)) == 2
    else:  # Minari itself would make the environment to learn them
        file = folder_of(ID) / "data/metadata.json"
        file.write_text(json.dumps({k: v for k, v in json.loads(file.read_text()).items() if "_space" not in k}))
        with pytest.raises(UserError, match=r"does not store its spaces.*env\.id"):
            load(ID)
        assert len(load(ID, spaces=(LINE, LINE))) == 2
    assert not Path("called").exists()


@pytest.mark.parametrize(("name", "keeps_env"), [("RecordEpisodeStatistics", True), ("ShapedReward", False)])
def test_a_wrapper_that_cannot_be_rebuilt_gives_a_notice(name, keeps_env):
    wrapper = {"name": name, "entry_point": f"somewhere:{name}", "kwargs": None}
    store([episode(0, 2)], env_spec=spec_with(additional_wrappers=[wrapper]))
    log = load(ID)
    assert name in log.notes[0] and "cannot be rebuilt" in log.notes[0]
    assert json.loads(log.env)["additional_wrappers"] == [] if keeps_env else log.env is None


def test_unmet_requirements_give_a_notice():
    store([episode(0, 2)], requirements=["numpy>=1", "gymnasium==0.1", "no-such-package", "old; python_version<'3'"])
    log = load(ID)
    assert log.unmet_requirements == ["gymnasium==0.1", "no-such-package"]
    assert f"gymnasium==0.1 ({gym.__version__} is installed), no-such-package (not installed)" in log.notes[0]
