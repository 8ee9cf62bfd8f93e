"""A policy's episodes as a log."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lightsac.core import randomness
from lightsac.core.codec import Codec, leaf_of, nest
from lightsac.core.errors import UserError
from lightsac.core.messages import activity
from lightsac.core.randomness import Use, derive
from lightsac.core.spec import MASK_KEY, Spec, observation_leaves
from lightsac.core.tree import from_leaves
from lightsac.datasets.log import Log
from lightsac.envs.episodes import Played, play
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
    max_steps: int = EvalSettings().max_steps,
) -> Log:
    """Exactly `steps` steps, or `episodes` whole episodes. Without a policy, actions are uniformly random."""
    spec = task.spec if policy is None else task.spec.read_as(policy.spec)
    observation_space, action_space = task.spaces[0], copy.deepcopy(task.spaces[1])
    action_space.seed(derive(seed, Use.ACTING))
    rng = None if greedy else np.random.default_rng(derive(seed, Use.ACTING))

    def at_random() -> list[np.ndarray]:
        drawn = [action_space.sample() for _ in range(envs.count)]
        return [np.stack([leaf_of(action, part, "action") for action in drawn]) for part in spec.actions]

    trained = task.spec if policy is None else policy.spec
    with randomness.isolated(seed), closing(task.playing(trained, seed, Use.COLLECTION, every_copy=True)) as envs:
        if not isinstance(envs, SeparateEnvs):
            raise UserError("Episodes are recorded from a single environment. Name the task with --env.")
        played = play(envs, policy or at_random, max_steps, rng)
        rows = _until(played, envs.count, steps, episodes, task.name)
        if task.is_named and not task.settings.changed("kwargs", "wrappers", "action_repeat"):
            described = task.source
        else:
            described = _describe(envs.envs[0].env) if envs.count == 1 else None
    ended = np.stack([row.outcome.last for row in rows])
    if steps:
        wanted = np.arange(ended.size).reshape(ended.shape) < steps
    else:
        wanted = (ended.cumsum(0) - ended) * envs.count + np.arange(envs.count) < episodes
    last = ended | ~np.pad(wanted[1:], [(0, 1), (0, 0)])

    def joined(values: Sequence[Any]) -> np.ndarray:
        """One copy's steps after another's."""
        return np.stack(values, axis=1)[wanted.T]

    def observations(readings: list[Reading]) -> Any:
        nested = nest(spec.observations, [joined(part) for part in zip(*(x.leaves for x in readings), strict=True)])
        if not spec.masked:
            return nested
        masks = Codec(spec).mask_as_declared(joined([reading.mask for reading in readings]))
        return {"observation": nested, MASK_KEY: masks.astype(np.int8)}

    return Log(
        id=task.name,
        source="local",
        observation_space=_recorded_space(spec, observation_space),
        action_space=action_space,
        observation=observations([row.reading for row in rows]),
        action=nest(spec.actions, [joined(part) for part in zip(*(row.actions for row in rows), strict=True)]),
        reward=joined([row.outcome.task_reward for row in rows]).astype(np.float32),
        next_observation=observations([row.outcome.reading for row in rows]),
        terminated=joined([row.outcome.terminated for row in rows]),
        last=last.T[wanted.T],
        env=described,
    )


def _until(played: Iterator[Played], copies: int, steps: int | None, episodes: int | None, name: str) -> list[Played]:
    """Each copy plays its share of the episodes, as in an evaluation."""
    rows: list[Played] = []
    wanted = steps or episodes or 1
    owed = np.bincount(np.arange(episodes or 0) % copies, minlength=copies)
    with activity(f"Recording {wanted:,} {'steps' if steps else 'episodes'} of {name}") as work:
        while work.done < 1:
            rows.append(next(played))
            owed -= rows[-1].outcome.last & (owed > 0)
            work.done = len(rows) * copies / wanted if steps else 1 - owed.sum() / wanted
    return rows


def _describe(env: Any) -> str | None:
    """None where Gymnasium could not rebuild the environment from a description."""
    if env.spec is None or any(wrapper.kwargs is None for wrapper in env.spec.additional_wrappers):
        return None
    try:
        return env.spec.to_json()
    except (TypeError, ValueError):
        return None


def _recorded_space(spec: Spec, space: Space) -> Space:
    """What the policy reads, with any mask beside it."""
    leaves = [(part.path, leaf) for part, (_, leaf) in zip(spec.observations, observation_leaves(space), strict=True)]
    space = from_leaves(leaves, spaces.Dict, spaces.Tuple)
    flags = spaces.MultiBinary(sum(spec.branches)) if spec.masked else None
    return space if flags is None else spaces.Dict({"observation": space, MASK_KEY: flags})
