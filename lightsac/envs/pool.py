"""EnvPool as a VectorEnv that heeds its seed."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from lightsac.core import targets
from lightsac.core.errors import UserError, did_you_mean, require


class SeededPool(VectorEnv):
    """A pool takes its seed only when it is made, so a reset with a seed makes a new one."""

    def __init__(self, task: str, count: int, kwargs: dict[str, Any]) -> None:
        targets.require_allowed("envpool", task)
        envpool = require("envpool", "envpool")
        if task not in (tasks := envpool.list_all_envs()):
            raise UserError(f"EnvPool has no task {task}.{did_you_mean(task, tasks)}")
        if taken := {"seed", "env_seed", "num_envs", "batch_size"} & set(kwargs):
            raise UserError(f"env.kwargs.{min(taken)} follows from seed and env.count. Leave it out.")
        self.make: Callable[..., Any] = partial(envpool.make_gymnasium, task, num_envs=count, **kwargs)
        self.pool, self.num_envs, self.metadata = self.make(), count, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = self.pool.observation_space, self.pool.action_space
        self.observation_space = batch_space(self.single_observation_space, count)
        self.action_space = batch_space(self.single_action_space, count)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self.pool.close()
            self.pool = None  # first, so that two are never held at once
            self.pool = self.make(seed=seed % 2**30)  # its copies count up from a 32-bit integer
        return self.pool.reset(options=options)

    def step(self, actions: Any) -> Any:
        return self.pool.step(actions)

    def close_extras(self, **_: Any) -> None:
        self.pool.close()
