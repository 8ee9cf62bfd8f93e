"""Environments that are stepped one after another, and brought back to mid-episode without pickling them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from lightsac.core.arrays import HOST, Array, like
from lightsac.core.codec import nest
from lightsac.core.errors import BadReading
from lightsac.core.randomness import PrivateGlobals
from lightsac.core.spec import MASK_KEY, Spec
from lightsac.envs import wrappers
from lightsac.envs.boundary import SUCCESS_KEYS, Boundary, call, number
from lightsac.envs.history import History, checksum
from lightsac.envs.interface import Outcome, Reading


class EpisodicEnv:
    """Every episode has its own seed, so its number and its actions so far determine the environment's state."""

    def __init__(self, env: gym.Env, boundary: Boundary, seed_of: Callable[[int], int], name: str) -> None:
        self.env, self.boundary, self.seed_of, self.name = env, boundary, seed_of, name
        self.globals, self.task_reward, self.stateful = (
            PrivateGlobals(),
            wrappers.task_reward(env),
            wrappers.stateful(env),
        )
        self.device: torch.device | None = None  # of an environment that takes tensors
        self.episode = -1
        self.end_episode()

    def where(self) -> str:
        return f"{self.name}, episode {self.episode + 1:,}, step {self.history.steps + (self.reading is not None):,}"

    def end_episode(self) -> None:
        self.episode += 1
        self.history = History()  # each step's action, and then the checksum of what it led to
        self.reading: Reading | None = None
        self.before_reset = wrappers.states_of(self.stateful)

    def reset(self) -> None:
        self.globals.seed(seed := self.seed_of(self.episode))
        with self.globals:
            observation, info = call(self.env.reset, 2, seed=seed)
        reading = self._read(observation, info, terminated=False)
        self.boundary.check(reading.leaves, lambda _: self.where())
        self.reading, self.first_checksum = reading, checksum(reading.leaves)

    def step(self, action: list[np.ndarray]) -> tuple[Reading, tuple[float, ...]]:
        """Nothing is noted until `commit`."""
        # Copies, because some environments clip or scale the action in place.
        parts = [x.copy() if self.device is None else torch.tensor(x, device=self.device) for x in action]
        if self.task_reward:
            self.task_reward.paid = 0.0
        with self.globals:
            observation, reward, terminated, truncated, info = call(
                self.env.step, 5, nest(self.boundary.spec.actions, parts)
            )
        reward = number(reward, "reward", self.where)
        paid = number(self.task_reward.paid, "reward", self.where) if self.task_reward else reward
        terminated = number(terminated, "terminated flag", self.where) != 0
        last = terminated or number(truncated, "truncated flag", self.where) != 0
        success = next((float(np.all(like(info[key], HOST))) for key in SUCCESS_KEYS if key in info), math.nan)
        return self._read(observation, info, terminated), (reward, paid, terminated, last, success)

    def commit(self, action: list[np.ndarray], reading: Reading, reward: float, last: bool) -> None:
        if last:
            self.end_episode()
        else:
            self.history.append([*action, checksum(reading.leaves, reward)])
            self.reading = reading

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {"episode": self.episode, "actions": [], "wrappers": self.before_reset}
        if self.history.steps and self.reading is not None:
            *state["actions"], checksums = self.history.columns()
            state["checksums"] = torch.cat([torch.tensor([self.first_checksum]), checksums])
            state["seen"] = [torch.from_numpy(leaf[0, ...].copy()) for leaf in self.reading.leaves]
        return state

    def load_state_dict(self, state: dict[str, Any], replay: bool) -> bool:
        """Replays the episode. If that leads somewhere else, it ends the episode and returns False."""
        wrappers.restore(self.stateful, state["wrappers"])
        self.episode = state["episode"] - 1
        self.end_episode()
        if not state["actions"] or (replay and self._replays(state)):
            return True
        self.episode = state["episode"]
        self.end_episode()
        return False

    def _replays(self, state: dict[str, Any]) -> bool:
        """An action is repeated only while every reading so far has been the same, since this may be a machine."""
        expected = state["checksums"]
        try:
            self.reset()
            found = self.first_checksum
            for step, action in enumerate(map(list, zip(*(x.numpy() for x in state["actions"]), strict=True))):
                if expected is not None and found != expected[step].item():
                    return False
                reading, (reward, _, _, last, _) = self.step(action)
                if last:
                    return False
                self.commit(action, reading, reward, last=False)
                found = checksum(reading.leaves, reward)
        except BadReading as error:  # it may be a passing fault, and giving up the episode would lose exactness
            error.add_note("This was while replaying the saved episode. To start a new one, add env.resume=restart.")
            raise
        assert self.reading is not None
        pairs = zip(self.reading.leaves, state["seen"], strict=True)
        same = (np.array_equal(a.ravel(), b.ravel(), equal_nan=True) for a, b in pairs)  # a depth may be NaN
        return all(same) and (expected is None or found == expected[-1].item())

    def _read(self, observation: Any, info: Any, terminated: bool) -> Reading:
        leaves, mask = self.boundary.copy(observation, info.get(MASK_KEY), (), self.where)
        if isinstance(leaves[0], torch.Tensor):
            self.device = leaves[0].device
        mask = self.boundary.legal(like(mask, HOST), terminated)
        return Reading([like(leaf, HOST)[None] for leaf in leaves], None if mask is None else mask[None])


class SeparateEnvs:
    def __init__(
        self,
        envs: Sequence[gym.Env],
        spec: Spec,
        seeds: Sequence[Callable[[int], int]],
        name: str,
        close: Callable[[], None],
    ) -> None:
        self.count, self.boundary, self.close = len(envs), Boundary(spec, envs[0].observation_space), close
        self.spec = spec
        names = [name if self.count == 1 else f"{name} (copy {index})" for index in range(self.count)]
        self.envs = [EpisodicEnv(env, self.boundary, *own) for env, *own in zip(envs, seeds, names, strict=True)]  # type: ignore[arg-type]
        self.reading: Reading | None = None

    def observe(self) -> Reading:
        if self.reading is None:
            for env in self.envs:
                if env.reading is None:
                    env.reset()
            self.reading = _together([env.reading for env in self.envs])
        return self.reading

    def step(self, actions: list[Array]) -> Outcome:
        own = [[part[index] for part in actions] for index in range(self.count)]
        readings, scalars = zip(*(env.step(action) for env, action in zip(self.envs, own, strict=True)), strict=True)
        reading = _together(readings)
        self.boundary.check(reading.leaves, lambda index: self.envs[index].where())
        self.reading = reading
        for env, action, seen, (reward, _, _, last, _) in zip(self.envs, own, readings, scalars, strict=True):
            env.commit(action, seen, reward, last)
            self.reading = None if last else self.reading
        reward, paid, terminated, last, success = np.array(scalars).T
        return Outcome(reading, reward, paid, terminated > 0, last > 0, success)

    def end_episodes(self) -> None:
        self.reading = None
        for env in self.envs:
            env.end_episode()

    def rewind(self) -> None:
        for env in self.envs:
            env.episode = -1
        self.end_episodes()

    def state_dict(self) -> dict[str, Any]:
        return {"episodes": [env.state_dict() for env in self.envs]}

    def load_state_dict(self, state: dict[str, Any], replay: bool) -> list[int]:
        self.reading, pairs = None, zip(self.envs, state["episodes"], strict=True)
        return [index for index, (env, saved) in enumerate(pairs) if not env.load_state_dict(saved, replay)]


def _together(readings: Sequence[Any]) -> Reading:
    if len(readings) == 1:
        return readings[0]
    leaves, masks = zip(*readings, strict=True)
    parts = [np.concatenate(part) for part in zip(*leaves, strict=True)]
    return Reading(parts, None if masks[0] is None else np.concatenate(masks))
