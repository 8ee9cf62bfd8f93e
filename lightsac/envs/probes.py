"""Small tasks that can be solved only with one particular feature, to show that the feature works."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from lightsac.envs.locomotion import Step

Start = tuple[Any, dict[str, Any]]


class MaskedHybrid(gym.Env):
    """Pull one of four levers and set a dial to that lever's own angle. Lever k pays (k + 1) / 4 at best; a
    locked one costs 1. The locks show only in the mask. Over 10 steps the best return is about 8.3."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Dict(lever=spaces.Discrete(4), dial=spaces.Box(-2, 2, (1,)))

    def __init__(self, masked: bool = True) -> None:
        self.masked = masked

    def reset(self, *, seed: int | None = None, options: Any = None) -> Start:
        super().reset(seed=seed)
        return self._deal()

    def step(self, action: Any) -> Step:
        closeness = 1 - abs(float(action["dial"][0]) - self.angle[0]) / 2
        reward = (action["lever"] + 1) / 4 * closeness if self.free[action["lever"]] else -1.0
        observation, info = self._deal()
        return observation, reward, False, False, info

    def _deal(self) -> Start:
        self.angle = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        self.free = self.np_random.permutation(4) < 2
        return self.angle, {"action_mask": self.free} if self.masked else {}


class Recall(gym.Env):
    """A cue of ±1 shows on the first step only. The last action earns its product with the cue."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, length: int = 4) -> None:
        self.length = length

    def reset(self, *, seed: int | None = None, options: Any = None) -> Start:
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.choice([-1.0, 1.0]), 0
        return np.array([self.cue, 0], np.float32), {}

    def step(self, action: Any) -> Step:
        self.time += 1
        over = self.time == self.length
        return (
            np.array([0, self.time / self.length], np.float32),
            over * self.cue * action[0],
            over,
            False,
            {},
        )


class PixelDrift(gym.Env):
    """A bar drifts left or right around a ring of pixels. Each step earns the action times that direction,
    which no single frame shows. Over 10 steps the best return is 9 on average."""

    observation_space = spaces.Box(0, 255, (8, 8, 1), np.uint8)
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Start:
        super().reset(seed=seed)
        self.column = self.np_random.integers(8)
        self.direction = self.np_random.choice([-1, 1])
        return self._frame(), {}

    def step(self, action: Any) -> Step:
        self.column = (self.column + self.direction) % 8
        return self._frame(), self.direction * action[0], False, False, {}

    def _frame(self) -> np.ndarray:
        frame = np.zeros((8, 8, 1), np.uint8)
        frame[:, self.column] = 255
        return frame


class Lock(gym.Env):
    """A combination lock: the right one of three keys advances a stage, and any other goes back to the start.
    Only opening it pays, which random keys do about once in 3^stages tries."""

    action_space = spaces.Discrete(3)

    def __init__(self, stages: int = 12) -> None:
        self.observation_space = spaces.Discrete(stages + 1)
        self.combination = np.random.default_rng(0).integers(3, size=stages)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Start:
        super().reset(seed=seed)
        self.stage = 0
        return self.stage, {}

    def step(self, action: Any) -> Step:
        self.stage = self.stage + 1 if action == self.combination[self.stage] else 0
        opened = self.stage == len(self.combination)
        return self.stage, float(opened), opened, False, {}


class Reach(gym.Env):
    """Move a point to a goal in a cube. Each step costs 1 until the point is within `tolerance`, which ends the
    episode. Random moves almost never get there."""

    def __init__(self, dimensions: int = 5, tolerance: float = 0.25) -> None:
        self.tolerance, self.action_space = tolerance, spaces.Box(-1, 1, (dimensions,))
        self.observation_space = spaces.Dict(achieved_goal=self.action_space, desired_goal=self.action_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Start:
        super().reset(seed=seed)
        self.point, self.goal = self.np_random.uniform(-1, 1, (2, *self.action_space.shape)).astype(np.float32)  # type: ignore[misc]
        return {"achieved_goal": self.point, "desired_goal": self.goal}, {}

    def step(self, action: Any) -> Step:
        self.point = (self.point + 0.3 * action).clip(-1, 1)
        observation = {"achieved_goal": self.point, "desired_goal": self.goal}
        arrived = bool(self.compute_terminated(self.point, self.goal, {}))
        return observation, self.compute_reward(self.point, self.goal, {}), arrived, False, {"is_success": arrived}

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> Any:
        return self.compute_terminated(achieved, desired, info) - 1.0

    def compute_terminated(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> Any:
        return np.square(achieved - desired).sum(-1) <= self.tolerance**2


def register() -> None:
    for name, limit in {"MaskedHybrid": 10, "Recall": None, "PixelDrift": 10, "Lock": 30, "Reach": 15}.items():
        gym.register(f"lightsac/{name}-v0", f"{__name__}:{name}", max_episode_steps=limit)
    gym.register("lightsac/Touch-v0", "lightsac.envs.touch:Touch", max_episode_steps=10)
