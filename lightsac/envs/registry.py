"""From an id to an environment. A description from a file builds Gymnasium environments and wrappers, nothing else."""

import contextlib
import io
import json
import warnings
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from packaging.version import Version

from lightsac.core import targets
from lightsac.core.errors import UserError, require
from lightsac.envs import locomotion, probes
from lightsac.envs.pool import SeededPool

locomotion.register()
probes.register()
_NEEDS_OLD_MUJOCO = ("FrankaKitchen", "Fetch", "HandManipulate", "HandReach")
# How their ids start, the modules that register them, and the extra that brings those.
_SUITES = (
    (("AdroitHand", "AntMaze", "PointMaze", *_NEEDS_OLD_MUJOCO), ["gymnasium_robotics"], "robotics"),
    (("dm_control/",), ["dm_control", "shimmy"], "dmc"),
    (("ogbench:",), ["ogbench"], "ogbench"),
)
_POOL = "envpool/"
_ONLY_BATCHED = "{} is a batched simulator. Add env.batched=true, and env.count for its copies."


def name_of(id: str) -> str:
    """`id` is a Gymnasium id, "module:id", or an EnvSpec as JSON."""
    return _described(id).id if id.startswith("{") else id


def time_limit(id: str) -> int | None:
    spec = _spec_of(id)
    return spec.max_episode_steps if spec else None


def is_same_task(one: str, other: str) -> bool:
    """Whatever their time limits."""

    def identity(id: str) -> Any:
        spec = _spec_of(id)
        if spec is None:
            return id
        kwargs = {key: x for key, x in spec.kwargs.items() if key != "render_mode"}
        return spec.id, json.dumps(kwargs, sort_keys=True, default=str), [x.name for x in spec.additional_wrappers]

    return identity(one) == identity(other)


def makes_its_own_batch(id: str) -> bool:
    spec = _spec_of(id)
    return spec is not None and spec.vector_entry_point is not None


def make(id: str, kwargs: dict[str, Any], batch: int | None = None) -> Any:
    name = name_of(id)
    if ":" in name:
        targets.require_allowed(name.partition(":")[0], "env.id")
    for prefixes, modules, extra in _SUITES:
        if not name.startswith(prefixes):
            continue
        for module in modules:
            targets.require_allowed(module, name)
            with contextlib.redirect_stderr(io.StringIO()):  # release notes, and complaints about a missing screen
                require(module, extra)
    if name.startswith(_POOL) and batch is None:
        raise UserError(_ONLY_BATCHED.format(name))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*is out of date")  # D4RL's data needs v4
            named = _checked(_described(id)) if id.startswith("{") else id
            if batch is not None and name.startswith(_POOL):
                return SeededPool(name.removeprefix(_POOL), batch, kwargs)
            if batch is not None:
                return gym.make_vec(named, batch, **kwargs)
            return gym.make(named, **{"disable_env_checker": True} | kwargs)
    except (gym.error.Error, ImportError) as error:
        known = gym.registry.get(name.rpartition(":")[2])
        if batch is None and known is not None and known.entry_point is None:
            raise UserError(_ONLY_BATCHED.format(name)) from error
        raise UserError(
            f"Cannot make the environment {name}: {error} "
            "Set env.id to a registered Gymnasium id, or to module:id for one that a module registers."
        ) from error
    except AssertionError as error:  # from 3.12 on, MuJoCo's joint types no longer equal NumPy's integers
        if not name.rpartition(":")[2].startswith(_NEEDS_OLD_MUJOCO) or Version(version("mujoco")) < Version("3.12"):
            raise
        raise UserError(
            f"Gymnasium-Robotics {version('gymnasium-robotics')} cannot start {name} with MuJoCo {version('mujoco')}. "
            'Run: pip install "mujoco<3.12". Other MuJoCo tasks can move differently under that version, so give it a '
            "virtual environment of its own."
        ) from error
    except TypeError as error:
        if not kwargs and not id.startswith("{"):
            raise
        raise UserError(f"{name} rejects the arguments {kwargs or ''}: {error}") from error


def _spec_of(id: str) -> EnvSpec | None:
    return _described(id) if id.startswith("{") else gym.registry.get(id.rpartition(":")[2])


def _described(id: str) -> EnvSpec:
    try:
        return EnvSpec.from_json(id)
    except (ValueError, TypeError, KeyError, gym.error.Error) as error:
        raise UserError(f"The environment's description cannot be read ({error}). Name one with env.id.") from error


def _checked(spec: EnvSpec) -> EnvSpec:
    registered = gym.registry.get(spec.id)
    if registered is None or registered.entry_point != spec.entry_point:
        targets.find(str(spec.entry_point).replace(":", "."), f"The entry point of {spec.id}", gym.Env)
    for wrapper in spec.additional_wrappers:
        targets.find(wrapper.entry_point.replace(":", "."), f"A wrapper of {spec.id}", gym.Wrapper)
        if wrapper.kwargs is None:
            raise UserError(f"{spec.id} was wrapped in {wrapper.name}, whose arguments were not recorded. Use env.id.")
    return replace(spec, vector_entry_point=registered.vector_entry_point if registered else None)
