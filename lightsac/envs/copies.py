"""The environments inside a VectorEnv: that they are distinct objects, and how to get a second set."""

import copy
import inspect
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from lightsac.core.errors import UserError
from lightsac.core.randomness import Use, derive, seed_globals


def chains(env: Any) -> list[Any]:
    """A bare SyncVectorEnv is only a list of environments, which are stepped as such."""
    return list(env.envs) if type(env) is SyncVectorEnv else [env]


def cores(env: Any) -> list[Any]:
    """The objects that hold the state of `env`, beneath all wrappers."""
    inner = getattr(env, "unwrapped", env)
    return [one.unwrapped for one in inner.envs] if isinstance(inner, SyncVectorEnv) else [inner]


def require_distinct(objects: list[Any], roles: str) -> None:
    if len(set(map(id, objects))) < len(objects):
        raise UserError(
            f"One environment object would serve as {roles}, and each would disturb the other's episodes. Give a "
            "function that makes a new environment at each call. If there can be only one, give that object itself."
        )


def seed_processes(env: Any, seed: int) -> None:
    """The workers of an AsyncVectorEnv inherit the same `np.random`, which resetting with a seed does not touch."""
    inner = getattr(env, "unwrapped", env)
    if isinstance(inner, AsyncVectorEnv):
        seeds = [derive(seed, Use.GLOBALS, index) for index in range(inner.num_envs)]
        inner.set_attr("seed_global_generators", [partial(seed_globals, own) for own in seeds])
        inner.call("seed_global_generators")


def second(env: Any) -> Any:
    """Of a batched simulator, with the same wrappers."""
    if isinstance(env, SyncVectorEnv | AsyncVectorEnv):
        return type(env)(env.env_fns, autoreset_mode=env.autoreset_mode)
    kept: dict[int, Any] = {id(x): x for x in vars(env).values() if inspect.ismodule(x)}
    if isinstance(env, gym.vector.VectorWrapper):
        kept[id(env.env)] = second(env.env)
    try:
        if not isinstance(env, gym.vector.VectorWrapper):
            return copy.deepcopy(env, kept)
        other = kept[id(env)] = object.__new__(type(env))  # ArrayConversion's own copy loses its spaces
        vars(other).update(copy.deepcopy(vars(env), kept))
        return other
    except Exception as error:  # each simulator fails in its own way
        raise UserError(
            f"Evaluation needs a second environment, and this one cannot be copied ({error}). "
            'Give a function that makes it, or eval={"env": ...}.'
        ) from error
