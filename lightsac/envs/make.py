"""Gymnasium environments from a config."""

import contextlib
import io
import warnings
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from lightsac.core.errors import UserError, require
from lightsac.core.spec import MASK_KEY, Spec
from lightsac.envs import locomotion, probes
from lightsac.settings.options import Count, Options, Target, construct

locomotion.register()
probes.register()
_ROBOTICS = ("AdroitHand", "AntMaze", "PointMaze", "FrankaKitchen", "Fetch", "HandManipulate", "HandReach")


class Task(Options):
    id: str  # a Gymnasium id, "module:id", or an EnvSpec as JSON
    kwargs: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    wrappers: tuple[Target, ...] = ()
    count: Count = 1

    @property
    def name(self) -> str:
        return EnvSpec.from_json(self.id).id if self.id.startswith("{") else self.id

    def make(self, **extra: Any) -> gym.Env:
        if self.name.startswith(_ROBOTICS):
            _import_robotics()
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", message=".*is out of date")  # D4RL's data needs v4
                named = EnvSpec.from_json(self.id) if self.id.startswith("{") else self.id
                env = gym.make(named, **{"disable_env_checker": True} | self.kwargs | extra)
        except (gym.error.Error, ImportError) as error:
            raise UserError(
                f"Cannot make the environment {self.name}: {error} "
                "Set env.id to a registered Gymnasium id, or to module:id for one that a module registers."
            ) from error
        except TypeError as error:
            if not self.kwargs | extra:
                raise
            raise UserError(f"{self.name} rejects the arguments {self.kwargs | extra}: {error}") from error
        for wrapper in self.wrappers:
            env = construct(wrapper, "env.wrappers", gym.Env, env)
        return env

    def inspect(self) -> tuple[Spec, tuple[gym.Space, gym.Space]]:
        with contextlib.closing(self.make()) as env:
            spaces = env.observation_space, env.action_space
            Spec.from_spaces(*spaces)  # refuse unsupported spaces before running any of the environment
            return Spec.from_spaces(*spaces, masked=MASK_KEY in env.reset(seed=0)[1]), spaces


def _import_robotics() -> None:
    with contextlib.redirect_stderr(io.StringIO()):  # it prints release notes when imported
        require("gymnasium_robotics", "robotics")
