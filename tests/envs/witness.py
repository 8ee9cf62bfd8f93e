"""Holds a short run to the environment itself, with Gymnasium's own functions and none of lightsac's."""

import copy

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

import lightsac
from lightsac.core.batch import each
from lightsac.core.randomness import Use, derive
from lightsac.policy.export.graph import PolicyGraph
from lightsac.policy.trained import TrainedPolicy
from tests.helpers import SMALL, fit, online

COPIES = 2


def on_host(x):
    if isinstance(x, dict):
        return {key: on_host(value) for key, value in x.items()}
    return tuple(map(on_host, x)) if isinstance(x, tuple) else np.array(x.numpy() if torch.is_tensor(x) else x)


def leaves(space, x):
    if isinstance(space, spaces.Dict):
        return [pair for key in sorted(space) for pair in leaves(space[key], x[key])]
    if isinstance(space, spaces.Tuple):
        return [pair for part, value in zip(space, x, strict=True) for pair in leaves(part, value)]
    return [(space, np.asarray(x))]


def mode_of(env):
    return getattr(env.unwrapped, "autoreset_mode", AutoresetMode.NEXT_STEP)


class Witness(gym.Wrapper):
    """Writes down each step as (observation, action, reward, next observation, terminated)."""

    def __init__(self, env, seen):
        super().__init__(env)
        self.seen = seen

    def reset(self, **options):
        observation, info = super().reset(**options)
        self.now = on_host(observation)
        return observation, info

    def step(self, action):
        taken, results = copy.deepcopy(action), super().step(action)
        assert self.action_space.contains(on_host(taken) if torch.is_tensor(taken) else taken), taken
        self.seen.append((self.now, on_host(taken), float(results[1]), on_host(results[0]), bool(results[2])))
        self.now = on_host(results[0])
        return results


class VectorWitness(gym.vector.VectorWrapper):
    """The same, for the steps that are real."""

    def __init__(self, env, seen):
        super().__init__(env)
        self.seen = seen

    def reset(self, **options):
        observations, info = super().reset(**options)
        self.now, self.resetting = [*iterate(self.observation_space, on_host(observations))], [False] * COPIES
        return observations, info

    def step(self, actions):
        taken, results = [*iterate(self.action_space, on_host(actions))], super().step(actions)
        observations, rewards, terminated, truncated = map(on_host, results[:4])
        after, ended = [*iterate(self.observation_space, observations)], terminated | truncated
        for i in np.flatnonzero(np.logical_not(self.resetting)):
            assert self.single_action_space.contains(taken[i]), taken[i]
            is_late = ended[i] and mode_of(self) is AutoresetMode.SAME_STEP
            final = on_host(results[4]["final_obs"][i]) if is_late else after[i]
            self.seen.append((self.now[i], taken[i], float(rewards[i]), final, bool(terminated[i])))
        self.now, self.resetting = after, ended & (mode_of(self) is AutoresetMode.NEXT_STEP)
        return results


def assert_right(make, make_task=None, export=None):
    """Trains in `make()`. The score must be what the policy earns in `make_task()`, which by default is the same."""
    seen, is_vector = [], hasattr(env := make(), "num_envs")
    observation_space = env.single_observation_space if is_vector else env.observation_space
    env.close()
    witness = {"train_wrappers": [lambda env: (VectorWitness if is_vector else Witness)(env, seen)]}
    episodes = COPIES if is_vector else 1
    data = online({"id": make, **witness}, learning_starts=8, replay={"capacity": 50}, eval={"episodes": episodes})
    model = lightsac.SAC(data.spec, compile=False, steps_per_update=4, normalize_observations=False, **SMALL)
    score = fit(model, data, 2, val_check_interval=2).callback_metrics["eval/return_mean"]
    _assert_stored(data, seen, observation_space)
    policy, task = TrainedPolicy(model.actor_of(0)), (make_task or make)()
    np.testing.assert_allclose(score, _earned(task, policy, export), rtol=1e-4, atol=1e-5)
    task.close()
    return model


def _assert_stored(data, seen, observation_space):
    assert len(seen) == len(data.buffer.replay) >= 16
    stored = each(lambda x: x[0].numpy(), data.sampler.windows.single_steps(torch.arange(len(seen))[None]))
    for row, (now, action, reward, then, terminated) in enumerate(seen):
        for found, right in ((stored.observation, now), (stored.next_observation, then)):
            numbers, images = [np.zeros(0)], []
            for part, (space, x) in zip(data.spec.observations, leaves(observation_space, right), strict=True):
                if part.kind == "image":
                    x = np.moveaxis(x, -1, -3) if x.ndim > 2 and x.shape[-1] in (1, 3) else x
                    images += [*x.reshape(-1, *x.shape[-2:])]
                else:
                    numbers.append(x.ravel() if isinstance(space, spaces.Box) else spaces.flatten(space, x[()]))
            np.testing.assert_array_equal(found.vector[row], np.concatenate(numbers).astype(np.float32))
            np.testing.assert_array_equal(found.image[row] if images else [], images)
        _assert_action(stored.action[row], leaves(data.task.spaces[1], action))
        assert (stored.reward[row, 0], stored.discount[row, 0]) == (np.float32(reward), 1 - terminated)


def _assert_action(stored, parts):
    """The boxes come first, in [-1, 1], and then each choice, one-hot."""
    is_box = lambda space: isinstance(space, spaces.Box) and space.dtype != bool  # noqa: E731
    for space, x in sorted(parts, key=lambda part: not is_box(part[0])):
        if is_box(space):
            low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
            own, stored = np.split(stored.astype(float), [x.size])
            resolution = np.finfo("f2" if space.dtype == "f2" else "f4").eps * 4 * np.maximum(abs(low), abs(high))
            error = abs(low + (own + 1) / 2 * (high - low) - x.ravel())
            assert (error <= resolution + 0.5 * (space.dtype.kind != "f")).all()
        else:
            flags = isinstance(space, spaces.Box | spaces.MultiBinary)
            one_hot = np.eye(2)[x.astype(int)].ravel() if flags else spaces.flatten(space, x[()])
            own, stored = np.split(stored, [one_hot.size])
            np.testing.assert_array_equal(own, one_hot)
    assert not stored.size


def _earned(env, policy, export):
    """A plain Gymnasium loop, in which the exported graph must choose what the policy chooses."""
    is_vector, graph = hasattr(env, "num_envs"), PolicyGraph(policy)
    run = export(graph) if export else lambda inputs: _as_list(graph(*map(torch.from_numpy, inputs)))
    kinds = dict(zip(graph.inputs, (x.numpy().dtype for x in graph.example(1, torch.Generator())), strict=True))
    (observation, _), earned, playing = env.reset(seed=derive(0, Use.EVALUATION, 0)), 0.0, np.array(True)
    while playing.any():
        action, inputs = policy.act(observation), leaves(env.observation_space, on_host(observation))
        named = {name: x if is_vector else x[None] for name, (_, x) in zip(graph.observed, inputs, strict=True)}
        outputs = dict(zip(graph.outputs, run([np.array(named[x], kinds[x]) for x in graph.inputs]), strict=True))
        for name, (_, right) in zip(graph.acted, leaves(env.action_space, action), strict=True):
            exported = outputs[name]
            assert exported.dtype == right.dtype
            np.testing.assert_allclose(exported.reshape(right.shape), right, rtol=1e-3, atol=1e-5)
        observation, *results, _ = env.step(torch.as_tensor(action) if torch.is_tensor(observation) else action)
        reward, terminated, truncated = map(on_host, results)
        earned, playing = earned + reward * playing, playing & ~(terminated | truncated)
        if is_vector and mode_of(env) is AutoresetMode.DISABLED and (terminated | truncated).any():
            observation, _ = env.reset(options={"reset_mask": terminated | truncated})
    return np.mean(earned)


def _as_list(outputs):
    return [x.numpy() for x in (outputs if isinstance(outputs, tuple) else [outputs])]
