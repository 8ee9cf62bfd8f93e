"""Drawn spaces, wrapper stacks and ways of batching. LIGHTSAC_DRAWS=500 tries more of them."""

import os
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from lightsac.policy.export.formats import WRITERS
from tests.envs.witness import COPIES, assert_right, leaves

SHAPES = [(), (1,), (3,), (2, 2), (1, 2, 1)]
WHOLE = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"]
BOUNDS = [(-0.1, 0.3), (0.7, 0.7), (-1e-3, 0), (1000.1, 1000.9), (-3e3, 1e4), (-1, 1)]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_space(rng, depth=0):
    kind, shape, whole = rng.integers(9 if depth < 2 else 6), pick(rng, SHAPES), pick(rng, WHOLE)
    first = rng.integers(0 if whole.startswith("u") else -100, 100, shape)
    if kind == 0:
        dtype = pick(rng, ["float16", "float32", "float64"])
        low, high = np.moveaxis(np.array(BOUNDS, dtype)[rng.integers(len(BOUNDS), size=shape)], -1, 0)
        return spaces.Box(np.array(low), np.array(high), shape, dtype)
    if kind == 1:
        return spaces.Box(np.array(first, whole), np.array(first + rng.integers(5, size=shape), whole), shape, whole)
    if kind == 2:
        return spaces.Discrete(rng.integers(1, 5), start=int(first.flat[0]), dtype=whole)
    if kind == 3:
        return spaces.MultiDiscrete(rng.integers(1, 4, shape or (1,)), whole, start=first.reshape(shape or (1,)))
    if kind == 4:
        return spaces.MultiBinary(shape or 2)
    if kind == 5:
        return spaces.Box(0, 1, shape, bool)
    parts = [random_space(rng, depth + 1) for _ in range(rng.integers(1, 4))]
    return spaces.Tuple(parts) if kind == 6 else spaces.Dict(list(zip("zaM", parts, strict=False)))


class Anything(gym.Env):
    """Its reward depends on every part of the action, so a score is right only if they all are."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.observation_space, self.action_space = random_space(rng), random_space(rng)
        self.metadata = {}  # a VectorEnv writes its mode here

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        reward = self.np_random.normal() + sum(x.sum(dtype=float) for _, x in leaves(self.action_space, action))
        return self.observation_space.sample(), reward, self.np_random.random() < 0.2, False, {}


STACKABLE = [
    wrappers.FlattenObservation,
    wrappers.RecordEpisodeStatistics,
    wrappers.Autoreset,
    partial(wrappers.TimeLimit, max_episode_steps=3),
    partial(wrappers.FrameStackObservation, stack_size=2),
    partial(wrappers.DelayObservation, delay=1),
    partial(wrappers.StickyAction, repeat_action_probability=0.3),
    partial(wrappers.TransformReward, func=abs),
    lambda env: wrappers.TimeAwareObservation(wrappers.TimeLimit(env, 5), flatten=False),
]


def drawn(seed):
    rng = np.random.default_rng([seed, 1])
    stack, mode = rng.choice(STACKABLE, rng.integers(4), replace=False), pick(rng, [None, None, *AutoresetMode])

    def single():
        env = Anything(seed)
        for wrapper in stack:
            env = wrapper(env)
        return env

    return lambda: gym.vector.VectorWrapper(SyncVectorEnv([single] * COPIES, autoreset_mode=mode)) if mode else single()


@pytest.mark.parametrize("seed", range(int(os.environ.get("LIGHTSAC_DRAWS", 24))))
def test_steps_actions_scores_and_the_exported_graph_are_the_environments_own(seed):
    assert_right(drawn(seed))


@pytest.mark.parametrize("ending", WRITERS)
def test_a_written_export_acts_as_the_policy_does_in_every_type(ending):
    def make():
        env = Anything(0)
        boxes = {dtype: spaces.Box(1, 7, (), dtype) for dtype in ["float16", "float64", "int8", "uint8", "uint32"]}
        others = spaces.Discrete(3, start=5, dtype="uint16"), spaces.Box(0, 1, (2,), bool), spaces.MultiBinary(2)
        env.observation_space = env.action_space = spaces.Tuple([spaces.Dict(boxes), *others])
        return env

    assert_right(make, export=lambda graph: WRITERS[ending](graph, Path(f"policy{ending}")))
