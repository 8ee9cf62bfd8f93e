"""Gymnasium's wrappers that need care: those that only aid learning, and those that keep statistics."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import wrappers
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from lightsac.core.arrays import HOST, copied, like
from lightsac.core.errors import UserError

NORMALISES_REWARD = wrappers.NormalizeReward, wrappers.vector.NormalizeReward
REWARD_AIDS = (*NORMALISES_REWARD, wrappers.ClipReward, wrappers.vector.ClipReward)
NORMALISES_OBSERVATION = wrappers.NormalizeObservation, wrappers.vector.NormalizeObservation
VECTORISERS = wrappers.vector.VectorizeTransformAction, wrappers.vector.VectorizeTransformReward
TRANSFORMS_ACTIONS = wrappers.TransformAction, gym.vector.VectorActionWrapper
# These only move values about, so it does not matter whether standardising comes before or after them.
REARRANGERS = {f"{verb}Observation" for verb in ("Delay", "Dtype", "Filter", "Flatten", "Reshape", "TimeAware")}


class TaskReward(gym.Wrapper):
    """Lies beneath the wrappers that aid learning, and adds up what the task itself pays."""

    paid: Any = 0.0

    def step(self, action: Any) -> Any:
        results = self.env.step(action)
        self.paid = self.paid + results[1]
        return results


class BatchedTaskReward(VectorWrapper):
    paid: Any = 0.0

    def step(self, actions: Any) -> Any:
        results = self.env.step(actions)
        self.paid = self.paid + results[1]
        return results


class MeteredStep:
    """Stands in for a layer's `step`, and adds up its rewards. A wrapper would hide that layer from the next one."""

    def __init__(self, layer: Any) -> None:
        self.step = layer.step
        self.paid: Any = 0.0

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        results = self.step(*arguments, **options)
        self.paid = self.paid + results[1]
        return results


@contextmanager
def metered(layer: Any) -> Iterator[MeteredStep]:
    own = vars(layer).get("step")
    layer.step = MeteredStep(layer)
    try:
        yield layer.step
    finally:
        del layer.step
        vars(layer).update({"step": own} if own else {})


class _GuardedStep(MeteredStep):
    """Of a wrapper that must pass on the rewards that it gets, or their sum if it repeats the action."""

    def __init__(self, layer: Any, refusal: str) -> None:
        super().__init__(layer)
        self.layer, self.refusal = layer, refusal

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        beneath = self.layer.env.step
        beneath.paid = 0.0
        results = super().__call__(*arguments, **options)
        got, gave = (np.ravel(like(x, HOST)) for x in (beneath.paid, results[1]))
        if not np.allclose(got, gave, equal_nan=True):
            raise UserError(self.refusal)
        return results


class ActionRepeat(gym.Wrapper):
    def __init__(self, env: gym.Env, times: int) -> None:
        super().__init__(env)
        self.times = times

    def step(self, action: Any) -> Any:
        total = 0.0
        for _ in range(self.times):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


def layers(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the environment itself."""
    yield env
    if isinstance(env, gym.Wrapper | VectorWrapper):
        yield from layers(env.env)


def with_task_reward(env: Any) -> Any:
    return (BatchedTaskReward if hasattr(env, "num_envs") else TaskReward)(env)


def task_reward(env: Any) -> Any:
    """The layer at which the score is read, or None if that is the outermost one."""
    return next((x for x in reversed([*layers(env)]) if isinstance(x, TaskReward | BatchedTaskReward)), None)


def set_aids_aside(env: Any) -> list[str]:
    """Reads the score beneath the innermost reward aid. Returns the names of the reward wrappers outside that point."""
    chain = [*layers(env)]
    aids = [index for index, layer in enumerate(chain) if isinstance(_at_work(layer), REWARD_AIDS)]
    if not aids:
        return []
    if task_reward(innermost := chain[aids[-1]]) is None:
        innermost.env = with_task_reward(innermost.env)
    return [type(layer).__name__ for layer in reversed(chain[: aids[-1] + 1]) if "Reward" in type(layer).__name__]


def guard_the_score(task: Any) -> bool:
    """The score is read beneath the aids, so no wrapper of the task outside one may change rewards.
    Returns whether there is a wrapper of which only its steps can tell."""
    aid, guarded = None, False
    for layer in reversed([*layers(task)]):
        if isinstance(_at_work(layer), REWARD_AIDS):
            aid = type(_at_work(layer)).__name__
        elif aid:
            name = type(layer).__name__
            refusal = (
                f"{name} changes the rewards that {aid} gives it. Returns are read beneath {aid}, which only aids "
                f"learning, so they would leave {name} out. Put {aid} last, or in env.train_wrappers. If {name} only "
                "aids learning too, put both there."
            )
            if isinstance(layer, gym.RewardWrapper | gym.vector.VectorRewardWrapper):
                raise UserError(refusal)
            if is_gymnasiums(layer) or isinstance(layer, ActionRepeat | TaskReward | BatchedTaskReward):
                continue
            if not isinstance(layer.env.step, MeteredStep):
                layer.env.step = MeteredStep(layer.env)
            if not isinstance(layer.step, _GuardedStep):
                layer.step = _GuardedStep(layer, refusal)
            guarded = True
    return guarded


def score_whole_games(env: Any, training: bool) -> None:
    """Ending an episode with each lost life only aids learning."""
    for layer in layers(env):
        if isinstance(layer, wrappers.AtariPreprocessing):
            as_given = vars(layer).setdefault("_trains_on_single_lives", layer.terminal_on_life_loss)
            layer.terminal_on_life_loss = as_given and training


def is_gymnasiums(layer: Any) -> bool:
    return type(layer).__module__.startswith("gymnasium.")


def records_video(env: Any) -> bool:
    return any(type(layer).__name__ == "RecordVideo" for layer in layers(env))


def changes_rewards(layer: Any) -> bool:
    kinds = (*REWARD_AIDS, gym.RewardWrapper, gym.vector.VectorRewardWrapper, ActionRepeat)
    return isinstance(layer, kinds) or type(layer).__name__ in ("RepeatAction", "MaxAndSkipObservation")


def normalises_observations(env: Any) -> bool:
    return any(isinstance(layer, NORMALISES_OBSERVATION) for layer in layers(env))


def leave_normalising_to_the_policy(env: Any) -> None:
    """Makes NormalizeObservation pass values through. Its statistics would stay behind in the training environment."""
    changer = None
    for layer in layers(env):
        if isinstance(layer, NORMALISES_OBSERVATION):
            if changer:
                raise UserError(
                    f"{changer} changes what NormalizeObservation gives it, so the saved policy could not repeat the "
                    "two. Put NormalizeObservation last, or replace both with algo.normalize_observations=true, "
                    "which also clips (algo.observation_clip)."
                )
            setattr(layer, "observations" if isinstance(layer, VectorWrapper) else "observation", _as_float32)
        elif isinstance(layer, gym.ObservationWrapper | gym.vector.VectorObservationWrapper):
            changer = changer if type(layer).__name__ in REARRANGERS else type(layer).__name__


def refuse_aids_inside(env: Any) -> None:
    """Of a VectorEnv, whose own environments are out of reach."""
    inner = env.unwrapped
    described = (
        inner.call("__str__")[0] if isinstance(inner, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv) else ""
    )
    for name in ("ClipReward", "NormalizeReward", "NormalizeObservation"):
        if f"<{name}<" in described:
            raise UserError(
                f"{name} lies inside this VectorEnv, where lightsac cannot keep it out of the score or save its "
                f"statistics. Wrap the VectorEnv in gymnasium.wrappers.vector.{name} instead."
            )


def spaces_of(env: Any) -> tuple[gym.Space, gym.Space]:
    """Of one environment. ClipAction hides the bounds that a policy needs, so they are taken from beneath it."""
    prefix = "single_" if hasattr(env, "num_envs") else ""
    observations, actions = (getattr(env, f"{prefix}{side}_space") for side in ("observation", "action"))
    for layer in layers(env):
        if isinstance(_at_work(layer), wrappers.ClipAction):
            actions = getattr(layer.env, f"{prefix}action_space")
        elif isinstance(layer, SyncVectorEnv) and actions == layer.single_action_space:
            actions = spaces_of(layer.envs[0])[1]
        elif isinstance(layer, wrappers.vector.TransformAction) and layer.action_space != batch_space(
            layer.single_action_space, layer.num_envs
        ):
            raise UserError("TransformAction's action_space is not its single_action_space, batched. Give it both.")
        elif isinstance(layer, TRANSFORMS_ACTIONS) or getattr(layer, f"{prefix}action_space") != actions:
            break  # the bounds beneath it are in other units
    return observations, actions


def stateful(env: Any) -> list[Any]:
    """The layers whose state outlasts an episode: NormalizeReward, and any with `state_dict` and `load_state_dict`."""
    has_own = lambda x: hasattr(type(x), "state_dict") and hasattr(type(x), "load_state_dict")  # noqa: E731
    chain = [_RewardStatistics(x) if isinstance(x, NORMALISES_REWARD) else x for x in layers(env)]
    return [layer for layer in chain if has_own(layer)]


def states_of(stateful_layers: list[Any]) -> list[Any]:
    return [copy.deepcopy(layer.state_dict()) for layer in stateful_layers]


def restore(stateful_layers: list[Any], states: list[Any]) -> None:
    for layer, state in zip(stateful_layers, states, strict=False):  # format 1 has none
        layer.load_state_dict(copy.deepcopy(state))


class _RewardStatistics:
    def __init__(self, wrapper: Any) -> None:
        running = "accumulated_reward" if isinstance(wrapper, VectorWrapper) else "discounted_reward"
        self.places = [(wrapper, running), *((wrapper.return_rms, name) for name in ("mean", "var", "count"))]

    def state_dict(self) -> list[torch.Tensor]:
        return [torch.from_numpy(copied(getattr(owner, name))) for owner, name in self.places]

    def load_state_dict(self, state: list[torch.Tensor]) -> None:
        for (owner, name), value in zip(self.places, state, strict=True):
            setattr(owner, name, value.numpy().copy())


def _at_work(layer: Any) -> Any:
    """The wrapper of single environments that a vector wrapper applies to each, or else the layer itself."""
    return layer.wrapper if isinstance(layer, VECTORISERS) else layer


def _as_float32(observation: Any) -> np.ndarray:
    return np.asarray(observation, np.float32)
