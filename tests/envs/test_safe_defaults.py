"""No action is repeated on a machine, no object serves two roles, and a score is that of the whole task."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper

import lightsac
from lightsac.core import checkpoint as checkpoints
from lightsac.core.codec import Codec
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.envs.factory import EnvFactory
from lightsac.envs.history import STACKED_STEPS
from lightsac.loop.scoring import evaluation_of_saved, score
from lightsac.policy.trained import TrainedPolicy
from lightsac.settings.run import EvalSettings
from tests.helpers import SMALL, fit, online


class Rig(gym.Env):
    """Its sensor is noisy from step `noisy_from` on, where 0 is the reset. All of them share one list of commands."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(-2, 2, (1,))

    def __init__(self, commands, noisy_from=np.inf, length=np.inf):
        self.commands, self.noisy_from, self.length = commands, noisy_from, length

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.read(), {}

    def step(self, action):
        self.commands.append(action)
        self.time += 1
        return self.read(), 1.0, False, self.time == self.length, {}

    def read(self):
        return np.float32([self.time + np.random.default_rng().random() * (self.time >= self.noisy_from)])


def sac(data):
    return lightsac.SAC(data.spec, compile=False, **SMALL)


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(("noisy_from", "repeated"), [(0, 0), (1, 1), (3, 3), (np.inf, 22)])
def test_an_action_is_repeated_only_while_every_reading_has_repeated(noisy_from, repeated, batched):
    commands = []

    def make():
        rig = Rig(commands, noisy_from)
        return VectorWrapper(SyncVectorEnv([lambda: rig])) if batched else rig

    data = online(make)
    fit(sac(data), data, 2).save_checkpoint("saved.ckpt")
    commands.clear()
    data = online(make)
    trainer = fit(sac(data), data, 0)
    trainer.fit_loop.epoch_loop.max_steps = 12
    trainer.fit(sac(data), data, ckpt_path="saved.ckpt")
    assert len(commands) == repeated + 10


@pytest.mark.parametrize(("noisy_from", "repeated"), [(0, 0), (1, 1)])
def test_a_machine_that_is_lent_to_evaluation_gets_no_replays_and_no_trial(noisy_from, repeated):
    commands = []
    rig = gym.Wrapper(wrappers.ClipReward(Rig(commands, noisy_from, length=50), -1, 1))
    data = online(type("Own", (gym.Wrapper,), {})(rig), eval={"episodes": 1})
    fit(sac(data), data, 6, val_check_interval=2)
    assert len(commands) == 26 + 3 * 50 + repeated


def test_an_endless_episode_costs_little_more_than_its_actions_and_replays_exactly():
    task, steps = EnvFactory(lambda: Rig([])), STACKED_STEPS + 5
    envs = task.training(task.spec, [0], 0)
    envs.observe()
    for _ in range(steps):
        envs.step([np.zeros((1, 1), np.float32)])
    history = envs.envs[0].history
    assert len(history._latest) == 5 and history.bytes == 12 * steps
    again = task.training(task.spec, [0], 0)
    assert again.load_state_dict(envs.state_dict(), replay=True) == [] and again.observe().leaves[0].item() == steps


TWO_ROLES = {
    "a function that returns one object": lambda env: online(lambda: env, eval={"episodes": 1}),
    "the same in new wrappers": lambda env: online(lambda: gym.Wrapper(env), eval={"episodes": 1}),
    "an object, and a wrapper of it": lambda env: online(env, eval={"env": gym.Wrapper(env)}),
    "copies": lambda env: online({"id": lambda: env, "count": 2}),
    "seeds": lambda env: (task := EnvFactory(lambda: env)).training(task.spec, [0, 1], 0),
    "a SyncVectorEnv": lambda env: online(SyncVectorEnv([lambda: env] * 4)),
    "the copy of a batch": lambda env: online(VectorWrapper(SyncVectorEnv([lambda: env])), eval={"episodes": 1}),
}


@pytest.mark.parametrize("name", TWO_ROLES)
def test_one_object_in_two_roles_is_refused_before_any_step(name):
    commands = []
    with pytest.raises(UserError, match="One environment object"):
        data = TWO_ROLES[name](Rig(commands, length=5))
        fit(sac(data), data, 2, val_check_interval=1)
    assert not commands


def test_the_processes_of_an_async_vector_env_share_no_draws():
    def noisy():
        return wrappers.TransformReward(Rig([]), lambda _: np.random.random())

    def rewards(seed):
        task = EnvFactory(lambda: AsyncVectorEnv([noisy] * 2))
        envs = task.training(task.spec, [seed], 0)
        found = [x for _ in range(2) for x in envs.step([np.zeros((2, 1), np.float32)]).reward]
        envs.close()
        return found

    first = rewards(0)
    assert len({*first, *rewards(1)}) == 8 and rewards(0) == first


@pytest.mark.parametrize("wrap", [lambda env: env, VectorWrapper], ids=["bare", "wrapped"])
@pytest.mark.parametrize("episodes", [1, 5])
def test_every_task_of_a_vector_env_counts_the_same(wrap, episodes):
    tasks = [lambda length=length: Rig([], length=length) for length in (1, 2, 3, 10)]
    data = online(lambda: wrap(SyncVectorEnv(tasks)), eval={"episodes": episodes})
    assert fit(sac(data), data, 1, val_check_interval=1).callback_metrics["eval/return_mean"] == 4


def test_a_task_with_narrower_bounds_gets_actions_in_its_space():
    commands = []
    wide = Spec.from_spaces(Rig.observation_space, spaces.Box(8, 10, (1,), np.float64))
    policy = TrainedPolicy(lightsac.SAC(wide, **SMALL).actor_of(0))
    evaluation = evaluation_of_saved(wide, None, other=lambda: Rig(commands, length=3))
    score(policy, evaluation, 0, EvalSettings(episodes=1))
    assert [(x.item(), x.dtype) for x in commands] == [(2, np.float32)] * 3


def test_another_id_keeps_the_wrappers_and_the_repeat_of_a_saved_run_and_loses_its_reference():
    stacked = [{"_target_": "gymnasium.wrappers.FrameStackObservation", "stack_size": 2}]
    task = EnvFactory({"id": "Pendulum-v1", "kwargs": {"g": 3}, "wrappers": stacked, "action_repeat": 2})
    same, other = (evaluation_of_saved(task.spec, task.description(), (0, 1), x) for x in (None, "Pendulum-v1"))
    assert (same.reference, other.reference) == ((0, 1), None)
    assert other.task.settings == task.settings.model_copy(update={"kwargs": {}})


@pytest.mark.parametrize("shape", [(2, 16, 16, 3), (2, 3, 16, 16)])
def test_small_stacked_pictures_stay_pictures(shape):
    assert Spec.from_spaces(spaces.Box(0, 255, shape, np.uint8), Rig.action_space).image_shape == (6, 16, 16)


@pytest.mark.parametrize(
    "mask",
    [
        [0, 0, 1, 1, 0],
        torch.tensor([0, 0, 1, 1, 0]),
        (np.array([0, 0, 1]), np.array([1, 0])),
        {"gear": [1, 0], "valve": [0, 0, 1]},
    ],
)
def test_a_mask_by_position_follows_the_declared_order(mask):
    actions = spaces.Dict([("valve", spaces.Discrete(3)), ("gear", spaces.Discrete(2))])
    spec = Spec.from_spaces(Rig.observation_space, actions, masked=True)
    policy = TrainedPolicy(lightsac.SAC(spec, **SMALL).actor_of(0))
    assert policy.act(np.zeros(1), mask) == {"valve": 2, "gear": 0}
    codec = Codec(Spec.from_dict(spec.to_dict()))
    assert codec.mask_as_declared(codec.split(np.zeros(1), mask)[1]).tolist() == [0, 0, 1, 1, 0]


@pytest.mark.parametrize("version", ["release-1", "release-2"])
def test_an_earlier_releases_open_episode_is_replayed_only_while_it_repeats(version):
    saved = checkpoints.read(Path(__file__).parents[1] / "stored" / version / "online")
    state = saved["ReplayDataModule"]["ranks"][0]["acting"]["envs"]

    def steps_taken(gravity):
        task = EnvFactory({"id": "Pendulum-v1", "kwargs": {"g": gravity}})
        envs, taken = task.training(task.spec, [0] * len(state["episodes"]), 0), []
        step = envs.envs[0].env.step
        envs.envs[0].env.step = lambda action: taken.append(action) or step(action)
        envs.load_state_dict(state, replay=True)
        return len(taken)

    assert steps_taken(9.0) == 1 < steps_taken(10.0) == len(state["episodes"][0]["actions"][0])
