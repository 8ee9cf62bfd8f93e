"""A policy's episodes as a log."""

import copy
from itertools import count
from typing import Any

import numpy as np
from gymnasium import spaces
from tqdm import tqdm

from lightsac.core import randomness
from lightsac.core.codec import Codec
from lightsac.core.randomness import Use, derive
from lightsac.core.spec import MASK_KEY, Spec
from lightsac.datasets.log import Log
from lightsac.envs.episodes import MAX_STEPS, Played, play
from lightsac.envs.make import Task
from lightsac.policy import TrainedPolicy


def record(
    task: Task,
    policy: TrainedPolicy | None,
    seed: int,
    steps: int | None = None,
    episodes: int | None = None,
    greedy: bool = True,
) -> Log:
    """Exactly `steps` steps, or `episodes` whole episodes. Without a policy, actions are uniformly random."""
    rng = None if greedy else np.random.default_rng(derive(seed, Use.ACTING))
    rows: list[Played] = []
    bar = tqdm(total=steps or episodes, unit="step" if steps else "episode", disable=None, leave=False)
    with task.make() as env, randomness.isolated(seed), bar:
        env.action_space.seed(derive(seed, Use.ACTING))
        for episode in range(episodes) if episodes else count():
            limit = min(steps - len(rows), MAX_STEPS) if steps else MAX_STEPS
            if not limit:
                break
            start = derive(seed, Use.COLLECTION, episode)
            rows += [copy.deepcopy(row) for row in play(env, policy, start, limit, rng)]
            bar.update(len(rows) - bar.n if steps else 1)
        observation_space, action_space = env.observation_space, env.action_space
        env_json = task.id if not task.kwargs and not task.wrappers else _describe(env)
    played = Played(*zip(*rows, strict=True))
    observation, next_observation = _stack(played.observation), _stack(played.next_observation)
    codec = Codec(Spec.from_spaces(observation_space, action_space))
    if rows[0].mask is not None and codec.spec.branches:
        flags = spaces.MultiBinary(sum(codec.spec.branches))
        observation_space = spaces.Dict({"observation": observation_space, MASK_KEY: flags})
        observation = {"observation": observation, MASK_KEY: _masks(codec, rows, "mask")}
        next_observation = {
            "observation": next_observation,
            MASK_KEY: _masks(codec, rows, "next_mask"),
        }
    return Log(
        id=task.name,
        source="local",
        observation_space=observation_space,
        action_space=action_space,
        observation=observation,
        action=_stack(played.action),
        reward=np.array(played.reward, np.float32),
        next_observation=next_observation,
        terminated=np.array(played.terminated),
        last=np.array(played.last),
        env=env_json,
    )


def _describe(env: Any) -> str | None:
    """None where Gymnasium could not rebuild the environment from a description."""
    if any(wrapper.kwargs is None for wrapper in env.spec.additional_wrappers):
        return None
    try:
        return env.spec.to_json()
    except (TypeError, ValueError):
        return None


def _masks(codec: Codec, rows: list[Played], name: str) -> np.ndarray:
    found = (codec.split(row.observation, getattr(row, name))[1] for row in rows)
    return np.array([np.ones(sum(codec.spec.branches)) if mask is None else mask for mask in found], np.int8)


def _stack(items: Any) -> Any:
    if isinstance(items[0], dict):
        return {key: _stack([item[key] for item in items]) for key in items[0]}
    if isinstance(items[0], tuple):
        return tuple(_stack(part) for part in zip(*items, strict=True))
    return np.array(items)
