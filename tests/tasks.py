"""Environments, data sources and encoders that tests name by import path."""

import os
import signal
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from torch import nn

from lightsac.datasets.recording import record
from lightsac.envs.factory import EnvFactory

ACTIONS = {
    "box": spaces.Box(np.float32([-2, 0]), np.float32([2, 100])),
    "discrete": spaces.Discrete(3, start=1),
    "multi": spaces.MultiDiscrete([2, 3]),
    "hybrid": spaces.Dict(push=spaces.Box(-2, 2, (1,)), gear=spaces.Discrete(3)),
    "tuple": spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (2,))]),
    "unbounded": spaces.Box(np.float32([-1, -np.inf]), np.float32([1, np.inf])),
}
OBSERVATIONS = {
    "box": spaces.Box(-1, 1, (3,)),
    "discrete": spaces.Discrete(4, start=2),
    "board": spaces.Box(0, 1, (3, 3), np.uint8),
    "image": spaces.Dict(camera=spaces.Box(0, 255, (6, 6, 1), np.uint8), speed=spaces.Box(-1, 1, (1,))),
    "dict": spaces.Dict(goal=spaces.Box(-1, 1, (2,)), arm=spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, (1,))])),
}


class Shapes(gym.Env):
    """Random observations of any layout. It refuses actions that are out of bounds or masked."""

    def __init__(self, action="box", observation="box", mask=None):
        self.action_space, self.observation_space, self.mask = ACTIONS[action], OBSERVATIONS[observation], mask
        self.content = self.observation_space
        if mask == "observation":
            self.observation_space = spaces.Dict(observation=self.content, action_mask=spaces.MultiBinary(3))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe()

    def step(self, action):
        assert self.action_space.contains(action), action
        if self.mask in ("info", "observation"):
            assert self.legal[action["gear"] if isinstance(action, dict) else action - 1]
        reward = float(spaces.flatten(self.action_space, action)[0])
        observation, info = self.observe()
        return observation, reward, bool(self.np_random.random() < 0.1), False, info

    def observe(self):
        self.legal = (self.np_random.permutation(3) < 2).astype(np.int8)
        flat = spaces.flatten_space(self.content)
        observation = spaces.unflatten(self.content, self.np_random.uniform(flat.low + 0.01, flat.high))
        if self.mask == "observation":
            return {"action_mask": self.legal, "observation": observation}, {}
        return observation, {"action_mask": self.legal} if self.mask else {}


class GoalShapes(Shapes):
    """The same beside a goal, which alone decides the reward."""

    def __init__(self, **shape):
        super().__init__(**shape)
        goal = spaces.Box(0, 1, (1,))
        self.observation_space = spaces.Dict(rest=self.observation_space, achieved_goal=goal, desired_goal=goal)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.compute_reward(observation["achieved_goal"], observation["desired_goal"], {}), *rest

    def observe(self):
        (rest, info), goals = super().observe(), self.np_random.random((2, 1), np.float32)
        return {"rest": rest, "achieved_goal": goals[0], "desired_goal": goals[1]}, info

    def compute_reward(self, achieved, desired, info):
        return -abs(achieved - desired).sum(-1)

    def compute_terminated(self, achieved, desired, info):
        return False


class Counter(gym.Env):
    """Counts from 0 in one reused array. Each new instance has the next of the given lengths."""

    observation_space, action_space, made = spaces.Box(0, 99, (1,)), spaces.Box(-1, 1, (1,)), 0

    def __init__(self, lengths=(3, 5)):
        Counter.made += 1
        self.length, self.count = lengths[Counter.made % len(lengths)], np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self.count[:] = 0
        return self.count, {}

    def step(self, action):
        self.count += 1
        return self.count, 1.0, False, self.count[0] == self.length, {}


class Constant(gym.Env):
    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), 1.0, False, False, {}


class Meddle(gym.Wrapper):
    """Misbehaves on one instance's `at`-th step. Settings come from the environment variables, not the config."""

    def __init__(self, env, ruin_seed=None):
        super().__init__(env)
        self.steps, self.ruin_seed, self.first_seed = 0, ruin_seed, None

    def reset(self, *, seed=None, options=None):
        self.first_seed = self.first_seed or seed
        return super().reset(seed=seed, options=options)

    def step(self, action):
        from lightsac.core.randomness import Use, derive

        observation, reward, *rest = super().step(action)
        self.steps += 1
        time.sleep(float(os.environ.get("STEP_SECONDS", 0)))
        is_training = self.first_seed in [derive(seed, Use.ENVIRONMENT, 0, 0, 0) for seed in range(4)]
        if is_training and self.steps == int(os.environ.get("SIGNAL_AT", -1)):
            wanted = os.environ.get("SIGNAL_SEED")
            if wanted is None or self.first_seed == derive(int(wanted), Use.ENVIRONMENT, 0, 0, 0):
                signal.raise_signal(getattr(signal, os.environ.get("SIGNAL", "SIGTERM")))
        doomed = self.ruin_seed is not None and self.first_seed == derive(self.ruin_seed, Use.ENVIRONMENT, 0, 0, 0)
        return observation, 1e38 if doomed and self.steps > 50 else reward, *rest


class Unrepeatable(gym.ObservationWrapper):
    def observation(self, observation):
        return observation + np.random.default_rng().normal(0, 1e-3, observation.shape).astype(np.float32)


class Encoder(nn.Sequential):
    def __init__(self, shape, width=5):
        super().__init__(nn.Flatten(), nn.Linear(int(np.prod(shape)), width), nn.BatchNorm1d(width), nn.Tanh())


def random_log(env: str = "tests.tasks:Shapes-v0", kwargs: dict | None = None, size: int = 200):
    return record(EnvFactory({"id": env, "kwargs": kwargs or {}}), None, seed=0, steps=size)


for name, limit in {"Shapes": 12, "GoalShapes": 12, "Counter": None, "Constant": 5}.items():
    if f"{name}-v0" not in gym.registry:
        gym.register(f"{name}-v0", f"tests.tasks:{name}", max_episode_steps=limit)
