import numpy as np
import pytest

from lightsac.envs import registry


def rewards(name, steps, limit=None):
    with registry.make(name, {"max_episode_steps": limit} if limit else {}) as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        return np.array([env.step(env.action_space.sample())[1] for _ in range(steps)])


def test_delayed_rewards_come_every_20_steps_and_at_the_time_limit():
    usual, delayed = rewards("HalfCheetah-v5", 50), rewards("lightsac/DelayedHalfCheetah-v0", 50, limit=50)
    assert np.flatnonzero(delayed).tolist() == [19, 39, 49]
    assert delayed.sum() == pytest.approx(usual.sum())


@pytest.mark.parametrize(("body", "threshold"), [("Hopper", 1), ("HalfCheetah", 5), ("Walker2d", 1), ("Ant", 1)])
def test_sparse_rewards_start_beyond_the_threshold(body, threshold):
    with registry.make(f"lightsac/Sparse{body}-v0", {}) as env:
        for offset, expected in [(-0.2, 0), (0.2, 1)]:
            env.reset(seed=0)
            env.unwrapped.data.qpos[0] = threshold + offset
            assert env.step(np.zeros(env.action_space.shape))[1] == expected
        assert env.spec.max_episode_steps == 1000
