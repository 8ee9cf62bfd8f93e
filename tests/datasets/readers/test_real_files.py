"""Files that other projects wrote."""

import gymnasium as gym
import pytest

from lightsac.core.errors import UserError
from lightsac.datasets.sources import load_log


@pytest.mark.parametrize(
    ("path", "rows", "episodes", "terminated", "mean_return"),
    [
        ("minari/D4RL/door/human-v2", 6729, 25, 0, 802.81),
        ("hdf5/pendulum_random_v1.1.0.h5", 99_500, 500, 0, -1223.62),
        ("hdf5/cartpole_random_v1.1.0.h5", 99_999, 4512, 4511, 22.16),
        ("hdf5/physical_10_episodes.hdf5", 20_000, 20, 10, 713.39),
        ("hdf5/maze2d-umaze-v1-sparse.hdf5", 10_000, 137, 136, 815 / 137),
        ("npz/expert_pendulum.npz", 20_000, 100, 0, -149.87),
        ("npz/hopper_expert.npz", 2000, 2, 2, 3717.51),
        ("tables/acrobot_dataset.csv", 9804, 30, 0, -326.23),
        ("tables/pendulum-v1_enormous", 16_231, 82, 0, -142.95),
    ],
)
def test_a_real_file_reads_without_settings(samples, path, rows, episodes, terminated, mean_return):
    log = load_log(samples / path)
    assert (len(log), log.last.sum(), log.terminated.sum()) == (rows, episodes, terminated)
    assert log.returns().mean() == pytest.approx(mean_return, abs=0.01)
    assert isinstance(log.action_space, gym.spaces.Discrete) == ("cartpole" in path or "acrobot" in path)
    assert not any("apart" in note for note in log.notes)


@pytest.mark.parametrize(
    ("path", "env_id", "note"),
    [
        ("npz/hopper_expert.npz", "Hopper-v5", "(44%) lie outside"),
        ("npz/hopper_expert.npz", "Hopper-v5", "data.time_limit=1000"),
    ],
)
def test_quirks_are_reported(samples, path, env_id, note):
    with gym.make(env_id) as env:
        log = load_log(samples / path, spaces=(env.observation_space, env.action_space))
    assert note in " ".join(log.notes)


def test_a_table_without_rewards_is_refused_with_its_columns(samples):
    with pytest.raises(UserError, match=r"no reward column.*state_x_position.*iteration"):
        load_log(samples / "tables/cartpole_at_st.csv")
