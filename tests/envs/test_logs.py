"""Data that is given beside an environment is read with that environment's spaces."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import lightsac
from lightsac.core.errors import UserError
from tests.helpers import SMALL, online


class Windy(gym.Env):
    observation_space = spaces.Dict(place=spaces.Box(-1, 1, (2,)), wind=spaces.Discrete(3, start=-1))
    action_space = spaces.Box(-3, 2, (1,))

    def reset(self, *, seed=None, options=None):
        return {"place": np.zeros(2, np.float32), "wind": 0}, {}


rng = np.random.default_rng(0)
ARRAYS = {
    "observations": {"place": rng.uniform(-1, 1, (40, 2)), "wind": rng.integers(-1, 2, 40)},
    "actions": rng.random((40, 1)),
    "rewards": rng.random(40),
    "terminals": np.arange(40) % 10 == 9,
}


@pytest.mark.parametrize("way", [{"spaces": (Windy.observation_space, Windy.action_space)}, {"eval": {"env": Windy}}])
def test_a_model_of_a_log_fits_the_environment_whose_spaces_it_was_read_with(way):
    offline, mixed = lightsac.OfflineDataModule(ARRAYS, **way), online(Windy, data=ARRAYS, mix=0.5)
    mixed.check(lightsac.IQL(offline.spec, **SMALL))
    assert offline.spec == mixed.dataset.spec == mixed.spec


def test_a_model_with_guessed_spaces_is_refused_with_the_way_out():
    with pytest.raises(UserError, match=r"spaces=\(env.observation_space"):
        online(Windy).check(lightsac.IQL(lightsac.OfflineDataModule(ARRAYS).spec, **SMALL))
