import gymnasium as gym
import numpy as np
import pytest

from lightsac.core.errors import UserError
from lightsac.datasets.dataset import CHUNK_BYTES, Dataset
from lightsac.datasets.log import Log
from lightsac.datasets.recording import record
from lightsac.envs.factory import EnvFactory


def pendulums():
    def lasting(steps):
        return lambda: gym.make("Pendulum-v1", max_episode_steps=steps)

    return gym.vector.SyncVectorEnv([lasting(2), lasting(5)])


@pytest.mark.parametrize(
    ("size", "lengths"), [({"episodes": 3}, [2, 2, 5]), ({"steps": 7}, [2, 2, 3]), ({"steps": 1}, [1])]
)
def test_each_task_of_a_vector_environment_is_recorded(size, lengths):
    log = record(EnvFactory(pendulums), None, seed=0, **size)
    assert np.diff(np.flatnonzero(log.last), prepend=-1).tolist() == lengths
    going_on = np.flatnonzero(~log.last)
    assert (log.next_observation[going_on] == log.observation[going_on + 1]).all()


def test_episodes_are_cut_where_the_run_cuts_them():
    assert len(record(EnvFactory("Pendulum-v1"), None, seed=0, episodes=2, max_steps=3)) == 6


def test_many_choices_are_encoded_a_few_rows_at_a_time():
    rows, spaces = 1000, (gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(10_000))
    seen, ends = np.zeros((rows, 1), np.float32), np.ones(rows, bool)
    data = Dataset(Log("wide", "memory", *spaces, seen, np.arange(rows), np.zeros(rows), seen, ends, ends))
    assert max(steps.action.nbytes for steps in data.chunks(ends)) <= CHUNK_BYTES
    assert data.hash == "4b6a0c2ffe680fc1"  # as when all rows were encoded at once


def test_an_infinite_action_of_a_users_own_source_is_refused():
    box, seen, ends = gym.spaces.Box(-1, 1, (1,)), np.zeros((2, 1), np.float32), np.ones(2, bool)
    with pytest.raises(UserError, match="infinite"):
        Dataset(Log("own", "memory", box, box, seen, np.array([[0], [np.inf]]), np.zeros(2), seen, ends, ends))
