"""Each of Gymnasium's own wrappers gives the right result in training, evaluation and export, or is refused."""

import importlib
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector

import lightsac
from lightsac.core.errors import UserError
from lightsac.envs.factory import EnvFactory
from tests.envs.witness import COPIES, assert_right
from tests.helpers import online
from tests.tasks import random_log

BOX, PIXELS = spaces.Box(-4, 6, (2,)), spaces.Box(0, 255, (20, 20, 3), np.uint8)
WIDE = spaces.Box(-10, 10, (2,))


class Plain(gym.Env):
    """It pays far more than an aid to learning lets through, by how the action meets the observation."""

    def __init__(self, space=BOX):
        self.observation_space, self.action_space, self.render_mode = space, spaces.Box(0, 2, (2,)), "rgb_array"
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1000}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = 30 + float(spaces.flatten(self.observation_space, self.shown)[:2] @ action)
        return self.observe(), reward, bool(self.np_random.random() < 0.15), False, {}

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.shown = self.observation_space.sample()
        return self.shown

    def render(self):
        return self.np_random.integers(256, size=PIXELS.shape, dtype=np.uint8)


def plain(space=BOX):
    return wrappers.TimeLimit(Plain(space), 6)


def pixels():
    return plain(PIXELS)


def nested():
    return plain(spaces.Dict(a=BOX, b=spaces.Discrete(3)))


def filmed(wrapper, **arguments):
    """Wrappers of `render` reach the policy only through AddRenderObservation."""
    return lambda env: wrappers.AddRenderObservation(wrapper(env, **arguments))


def pong():
    return gym.make("ale_py:ALE/Pong-v5", frameskip=1, max_episode_steps=60)


def in_jax(make, kind):
    return lambda: kind.ArrayConversion(make(), env_xp=np, target_xp=importlib.import_module("jax.numpy"))


def batch(make=plain, mode=AutoresetMode.NEXT_STEP):
    return lambda: SyncVectorEnv([make] * COPIES, autoreset_mode=mode)


def case(on=plain, needs=(), wrap=None, aid=False, **arguments):
    """An `aid` must leave the score as it is without the wrapper."""
    return on, needs, wrap, aid, arguments


ARRAY_API, JAX = ["array_api_compat"], ["array_api_compat", "jax", "flax"]
SINGLE = {
    "AddRenderObservation": case(render_only=False),
    "AddWhiteNoise": case(wrap=filmed, probability_of_noise_per_pixel=0.5),
    "ArrayConversion": case(needs=ARRAY_API, env_xp=np, target_xp=torch),
    "AtariPreprocessing": case(pong, ["ale_py", "cv2"], noop_max=3, screen_size=24),
    "Autoreset": case(),
    "ClipAction": case(),
    "ClipReward": case(aid=True, max_reward=1),
    "DelayObservation": case(delay=2),
    "DiscretizeAction": case(bins=3),
    "DiscretizeObservation": case(bins=3),
    "DtypeObservation": case(dtype=np.int16),
    "FilterObservation": case(nested, filter_keys=["b"]),
    "FlattenObservation": case(nested),
    "FrameStackObservation": case(pixels, stack_size=2),
    "GrayscaleObservation": case(pixels),
    "HumanRendering": case(needs=["pygame"]),
    "JaxToNumpy": case(in_jax(plain, wrappers), JAX),
    "JaxToTorch": case(in_jax(plain, wrappers), JAX),
    "MaxAndSkipObservation": case(skip=2),
    "NormalizeObservation": case(aid=True),
    "NormalizeReward": case(aid=True),
    "NumpyToTorch": case(needs=ARRAY_API),
    "ObstructView": case(wrap=filmed, obstructed_pixels_ratio=0.2, obstruction_width=2),
    "OrderEnforcing": case(),
    "PassiveEnvChecker": case(),
    "RecordEpisodeStatistics": case(),
    "RecordVideo": case(needs=["moviepy"], video_folder="films", episode_trigger=lambda episode: episode == 1),
    "RenderCollection": case(wrap=lambda wrapper: wrapper),
    "RepeatAction": case(num_repeats=2),
    "RescaleAction": case(min_action=np.float32(-7), max_action=np.float32(3)),
    "RescaleObservation": case(min_obs=np.float32(0), max_obs=np.float32(1)),
    "ReshapeObservation": case(shape=(2, 1)),
    "ResizeObservation": case(pixels, ["cv2"], shape=(8, 6)),
    "StickyAction": case(repeat_action_probability=0.5),
    "TimeAwareObservation": case(),
    "TimeLimit": case(max_episode_steps=2),
    "TransformAction": case(func=lambda action: abs(action) / 5, action_space=WIDE),
    "TransformObservation": case(func=np.negative, observation_space=WIDE),
    "TransformReward": case(func=lambda reward: -2 * reward),
}
VECTOR = {
    "ArrayConversion": case(batch(), ARRAY_API, env_xp=np, target_xp=torch),
    "ClipAction": case(batch()),
    "ClipReward": case(batch(), aid=True, max_reward=1),
    "DictInfoToList": case(batch()),
    "DtypeObservation": case(batch(), dtype=np.int16),
    "FilterObservation": case(batch(nested), filter_keys=["b"]),
    "FlattenObservation": case(batch(nested)),
    "GrayscaleObservation": case(batch(pixels)),
    "HumanRendering": case(batch(), ["pygame", "cv2"]),
    "JaxToNumpy": case(in_jax(batch(), vector), JAX),
    "JaxToTorch": case(in_jax(batch(), vector), JAX),
    "NormalizeObservation": case(batch(), aid=True),
    "NormalizeReward": case(batch(mode=AutoresetMode.SAME_STEP), aid=True),
    "NumpyToTorch": case(batch(mode=AutoresetMode.DISABLED), ARRAY_API),
    "RecordEpisodeStatistics": case(batch(mode=AutoresetMode.SAME_STEP)),
    "RecordVideo": case(batch(), ["moviepy"], video_folder="films", episode_trigger=lambda episode: episode == 1),
    "RescaleAction": case(batch(), min_action=np.float32(-7), max_action=np.float32(3)),
    "RescaleObservation": case(batch(), min_obs=np.float32(0), max_obs=np.float32(1)),
    "ReshapeObservation": case(batch(), shape=(2, 1)),
    "ResizeObservation": case(batch(pixels), ["cv2"], shape=(8, 6)),
    "TransformAction": case(batch(), func=lambda actions: abs(actions) / 5, single_action_space=WIDE),
    "TransformObservation": case(batch(), func=np.negative, single_observation_space=WIDE),
    "TransformReward": case(batch(), func=lambda reward: -2 * reward),
    "VectorizeTransformAction": case(batch(), wrapper=wrappers.ClipAction),
    "VectorizeTransformObservation": case(batch(), wrapper=wrappers.ReshapeObservation, shape=(1, 2)),
    "VectorizeTransformReward": case(batch(), aid=True, wrapper=wrappers.ClipReward, max_reward=1),
}
TABLE = {**SINGLE, **{f"vector.{name}": row for name, row in VECTOR.items()}}


def test_the_table_has_every_wrapper_of_gymnasium():
    assert set(wrappers.__all__) - {"vector"} <= set(SINGLE) and set(vector.__all__) <= set(VECTOR)


@pytest.mark.parametrize("name", TABLE)
def test_a_wrapper_is_right_in_training_evaluation_and_export(name, monkeypatch):
    on, needs, wrap, aid, arguments = TABLE[name]
    for module in needs:
        pytest.importorskip(module)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    kind = getattr(vector if "." in name else wrappers, name.removeprefix("vector."))
    wrapper = (wrap or partial)(kind, **arguments)
    model = assert_right(lambda: wrapper(on()), on if aid else None)
    assert model.normaliser.enabled == name.endswith("NormalizeObservation")
    assert bool(model.spec.images) >= (name == "FrameStackObservation")


def with_clipped_observations(env):
    return wrappers.TransformObservation(wrappers.NormalizeObservation(env), lambda x: x.clip(-10, 10), None)


REFUSED = {
    "algo.normalize_observations=true": {"id": lambda: with_clipped_observations(plain())},
    "Move it to env.wrappers": {
        "id": plain,
        "train_wrappers": [
            wrappers.NormalizeReward,
            partial(wrappers.RescaleObservation, min_obs=np.float32(0), max_obs=np.float32(1)),
        ],
    },
    "wrappers.vector.ClipReward instead": {
        "id": lambda: vector.RecordEpisodeStatistics(batch(lambda: wrappers.ClipReward(plain(), 0))())
    },
    "finite bounds": {"id": lambda: wrappers.TransformAction(wrappers.ClipAction(plain()), np.cbrt, None)},
    "Give it both": {"id": lambda: vector.TransformAction(batch()(), np.abs, spaces.Box(-2, 2, (COPIES, 2)))},
    "cannot wrap plain": {"id": plain, "wrappers": [{"_target_": "gymnasium.wrappers.ClipReward"}]},
}


@pytest.mark.parametrize("advice", REFUSED)
def test_a_stack_that_would_mislead_is_refused_with_advice(advice):
    with pytest.raises(UserError, match=advice):
        online(REFUSED[advice])


def test_normalize_observation_in_evaluation_alone_is_refused():
    data = lightsac.OfflineDataModule(random_log(size=20))
    with pytest.raises(UserError, match=r"algo\.normalize_observations=true"):
        data.evaluate_in(EnvFactory({"id": "tests.tasks:Shapes-v0", "wrappers": [wrappers.NormalizeObservation]}))


def test_a_vector_env_given_as_an_object_is_copied_with_its_conversion():
    pytest.importorskip("array_api_compat")
    task = EnvFactory(vector.NumpyToTorch(batch()()))
    second = task.playing(task.spec, 0, 0).env
    assert second.unwrapped is not task.source.unwrapped and torch.is_tensor(second.reset()[0])
