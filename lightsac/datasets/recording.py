"""A policy's episodes as a log."""

import copy
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lightsac.core import randomness
from lightsac.core.codec import leaf_of, nest
from lightsac.core.errors import UserError
from lightsac.core.messages import activity
from lightsac.core.randomness import Use, derive
from lightsac.core.spec import MASK_KEY, Part, Spec, observation_leaves
from lightsac.datasets.log import Log
from lightsac.envs.episodes import play
from lightsac.envs.factory import EnvFactory
from lightsac.envs.interface import Reading
from lightsac.envs.separate import SeparateEnvs
from lightsac.policy.trained import TrainedPolicy
from lightsac.settings.run import EvalSettings


def record(
    task: EnvFactory,
    policy: TrainedPolicy | None,
    seed: int,
    steps: int | None = None,
    episodes: int | None = None,
    greedy: bool = True,
) -> Log:
    """Exactly `steps` steps, or `episodes` whole episodes. Without a policy, actions are uniformly random."""
    spec = task.spec if policy is None else task.spec.read_as(policy.spec)
    observation_space, action_space = task.spaces[0], copy.deepcopy(task.spaces[1])
    action_space.seed(derive(seed, Use.ACTING))
    rng = None if greedy else np.random.default_rng(derive(seed, Use.ACTING))

    def at_random() -> list[np.ndarray]:
        action = action_space.sample()
        return [leaf_of(action, part, "action")[None] for part in spec.actions]

    rows, done = [], 0
    wanted = steps or episodes or 1
    with (
        activity(f"Recording {wanted:,} {'steps' if steps else 'episodes'} of {task.name}") as work,
        randomness.isolated(seed),
        closing(task.playing(spec, seed, Use.COLLECTION)) as envs,
    ):
        if not isinstance(envs, SeparateEnvs):
            raise UserError("Episodes are recorded from a single environment. Name the task with --env.")
        for row in play(envs, policy or at_random, EvalSettings().max_steps, rng):
            rows.append(row)
            if steps or row.outcome.last[0]:
                done += 1
                work.done = done / wanted
            if done == wanted:
                break
        plain = task.is_named and not task.settings.changed("kwargs", "wrappers", "action_repeat")
        described = task.source if plain else _describe(envs.envs[0].env)
    reward, terminated, last = (
        np.concatenate([getattr(row.outcome, name) for row in rows]) for name in ("task_reward", "terminated", "last")
    )
    last[-1] = True
    actions = [np.concatenate(part) for part in zip(*(row.actions for row in rows), strict=True)]
    return Log(
        id=task.name,
        source="local",
        observation_space=_recorded_space(spec, observation_space),
        action_space=action_space,
        observation=_observations(spec, [row.reading for row in rows]),
        action=nest(spec.actions, actions),
        reward=reward.astype(np.float32),
        next_observation=_observations(spec, [row.outcome.reading for row in rows]),
        terminated=terminated,
        last=last,
        env=described,
    )


def _describe(env: Any) -> str | None:
    """None where Gymnasium could not rebuild the environment from a description."""
    if env.spec is None or any(wrapper.kwargs is None for wrapper in env.spec.additional_wrappers):
        return None
    try:
        return env.spec.to_json()
    except (TypeError, ValueError):
        return None


def _observations(spec: Spec, readings: list[Reading]) -> Any:
    leaves = [np.concatenate(part) for part in zip(*(reading.leaves for reading in readings), strict=True)]
    nested = nest(spec.observations, leaves)
    if not spec.masked:
        return nested
    return {"observation": nested, MASK_KEY: np.concatenate([reading.mask for reading in readings]).astype(np.int8)}


def _recorded_space(spec: Spec, space: Space) -> Space:
    """What the policy reads, with any mask beside it."""
    parts: list[Part] = list(spec.observations)
    space = _as_space(nest(parts, [leaf for _, leaf in observation_leaves(space)]))
    flags = spaces.MultiBinary(sum(spec.branches)) if spec.masked else None
    return space if flags is None else spaces.Dict({"observation": space, MASK_KEY: flags})


def _as_space(nested: Any) -> Space:
    if isinstance(nested, dict):
        return spaces.Dict({key: _as_space(x) for key, x in nested.items()})
    return spaces.Tuple(map(_as_space, nested)) if isinstance(nested, tuple) else nested
