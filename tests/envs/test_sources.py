"""Whatever a Gymnasium user has: any kind of source, any wrapper, any space. The data is what happened."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import lightsac
from lightsac.__main__ import main
from lightsac.core.codec import Codec
from lightsac.core.errors import BadReading, Diverged, UserError
from lightsac.core.spec import Spec
from lightsac.datasets.recording import record
from lightsac.envs.factory import EnvFactory
from lightsac.policy.host_actor import HostActor
from tests.helpers import SMALL, fit, online
from tests.tasks import Unrepeatable


class Costly(gym.Env):
    """Counts from 0 in one reused array. Each of its five steps costs 10, and it edits the action that it gets."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = np.zeros(1, np.float32)
        return self.count, {}

    def step(self, action):
        self.count += 1
        action *= 0
        return self.count, -10.0, False, bool(self.count[0] == 5), {"is_success": bool(self.count[0] == 5)}


def trained(env, updates=2, **options):
    data = online(env, **{"eval": {"episodes": 2}} | options)
    model = lightsac.SAC(data.spec, **SMALL)
    return model, data, fit(model, data, updates, val_check_interval=updates // 2).callback_metrics


def batched(mode, kind=SyncVectorEnv):
    return gym.vector.VectorWrapper(kind([Costly] * 3, autoreset_mode=mode))


SOURCES = {
    "function": lambda: Costly,
    "env": Costly,
    "sync": lambda: SyncVectorEnv([Costly] * 2),
    **{mode.value: lambda mode=mode: batched(mode) for mode in AutoresetMode},
    "async": lambda: batched(AutoresetMode.NEXT_STEP, AsyncVectorEnv),
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_stores_real_steps_and_scores_the_task(name):
    _, data, scores = trained(SOURCES[name]())
    now, then, action = (data.buffer.replay.column(x)[:, 0] for x in ("vector", "next_vector", "action"))
    assert (then - now == 1).all() and set(then.tolist()) == {1, 2, 3, 4, 5} and (action != 0).all()
    assert len(now) == data.step
    assert (scores["eval/return_mean"], scores["eval/success_rate"]) == (-50, 1)


def test_evaluating_in_the_one_environment_leaves_training_as_it_was():
    def weights(**options):
        torch.manual_seed(0)
        return trained(gym.make("Pendulum-v1", max_episode_steps=30), 6, **options)[0].state_dict()

    torch.testing.assert_close(weights(), weights(eval=None), rtol=0, atol=0)


def test_recording_copies_what_the_environment_reuses():
    log = record(EnvFactory(Costly), None, seed=0, episodes=1)
    assert log.observation[:, 0].tolist() == [0, 1, 2, 3, 4] and (log.action != 0).all()


AIDS = {
    "clip": {"wrappers": [lambda env: wrappers.ClipReward(env, -1, 1)]},
    "normalise": {"wrappers": [wrappers.NormalizeReward]},
    "own": {"train_wrappers": [lambda env: wrappers.TransformReward(env, lambda reward: reward / 7)]},
}


@pytest.mark.parametrize("name", AIDS)
def test_an_aid_to_learning_never_reaches_a_reported_return(name):
    _, data, scores = trained({"id": Costly, **AIDS[name]})
    assert scores["eval/return_mean"] == scores["train/return"] == -50
    assert (data.buffer.replay.column("reward") != -10).all()


class Fee(gym.Wrapper):
    def __init__(self, env, fee=1, from_step=1):
        super().__init__(env)
        self.fee, self.from_step = fee, from_step

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - self.fee * (observation[0] >= self.from_step), *rest


CLIP, TENFOLD = (AIDS["clip"]["wrappers"][0], lambda env: wrappers.TransformReward(env, lambda reward: 10 * reward))


@pytest.mark.parametrize("outside", [[Fee], [TENFOLD], [Fee, wrappers.NormalizeReward]])
def test_a_reward_of_the_task_outside_an_aid_is_refused_before_the_run_starts(outside):
    with pytest.raises(UserError, match="Put ClipReward last"):
        data = online({"id": Costly, "wrappers": [CLIP, *outside]})
        data.check(lightsac.SAC(data.spec, **SMALL))


def test_a_wrapper_outside_an_aid_works_until_it_changes_a_reward():
    def task(**fee):
        return Fee(wrappers.RepeatAction(wrappers.NormalizeReward(Fee(Costly())), 2), **fee)

    assert trained({"id": lambda: task(fee=0), "train_wrappers": [Fee]})[2]["eval/return_mean"] == -55
    with pytest.raises(UserError, match="Put NormalizeReward last"):
        trained(task(from_step=5))


def test_the_trial_step_leaves_no_trace_in_a_batch_that_was_given_as_an_object():
    def rewards(outer):
        env = outer(wrappers.vector.NormalizeReward(SyncVectorEnv([Costly] * 2)))
        _, data, scores = trained(env)
        assert scores["eval/return_mean"] == -50
        return data.buffer.replay.column("reward")

    assert torch.equal(rewards(type("Own", (gym.vector.VectorWrapper,), {})), rewards(gym.vector.VectorWrapper))


def test_a_wrapper_that_defines_the_task_applies_to_both_and_another_task_can_be_scored():
    doubled = {"id": Costly, "wrappers": [lambda env: wrappers.TransformReward(env, lambda reward: 2 * reward)]}
    assert trained(doubled)[2]["eval/return_mean"] == -100
    assert trained(doubled, eval={"env": lambda: wrappers.TimeLimit(Costly(), 3)})[2]["eval/return_mean"] == -30


def test_normalize_observation_travels_with_the_policy():
    model, data, _ = trained(lambda: wrappers.NormalizeObservation(Costly()))
    model.trainer.save_checkpoint("saved.ckpt")
    seen = data.buffer.replay.column("vector")
    assert seen.max() == 4
    torch.testing.assert_close(lightsac.load_policy("saved.ckpt").actor.normaliser.shift.flatten(), seen.mean(0))


def test_an_episode_that_never_ends_is_cut_with_a_notice(capsys):
    assert trained(Costly, eval={"max_steps": 2})[2]["eval/return_mean"] == -20
    assert "eval.max_steps" in capsys.readouterr().err


def test_an_environment_that_draws_from_global_generators_repeats():
    def stored():
        noisy = lambda: wrappers.TransformReward(Costly(), lambda _: np.random.random() + torch.rand(()).item())  # noqa: E731
        return trained(noisy)[1].buffer.replay.column("reward")

    assert torch.equal(stored(), stored())


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda o, r: (o * np.nan, r), r"episode 1, step 3: observation\[0\] is nan"),
        (lambda o, r: (o, np.inf), "step 3: the reward is inf"),
        (lambda o, r: (o, None), "must be one number"),
        (lambda o, r: (o, np.ones(2)), "must be one number"),
        (lambda o, r: (np.ones(2), r), "observation_space says"),
    ],
)
def test_a_bad_reading_is_named_and_never_stored(edit, named):
    class Faulty(Costly):
        def step(self, action):
            results = super().step(action)
            return (*edit(*results[:2]), *results[2:]) if self.count[0] == 3 else results

    data = online(Faulty)
    with pytest.raises(BadReading, match=named):
        fit(lightsac.SAC(data.spec, normalize_observations=True, **SMALL), data, 1)
    assert len(data.buffer.replay) == data.learner.normaliser.count == 2


def test_an_environment_that_ignores_its_seed_gets_a_notice(capsys):
    online("Pendulum-v1")
    assert not capsys.readouterr().err
    online(lambda: Unrepeatable(gym.make("Pendulum-v1")))
    assert "starts differently from the same seed" in capsys.readouterr().err


def test_nan_in_an_evaluation_is_named():
    broken = lambda: wrappers.TransformReward(Costly(), lambda _: np.nan)  # noqa: E731
    with pytest.raises(BadReading, match="episode 1, step 1: the reward is nan"):
        trained(Costly, eval={"env": broken})
    model, data, _ = trained(Costly)
    model.policy.apply(lambda layer: [weight.data.fill_(np.nan) for weight in layer.parameters()])
    with pytest.raises(Diverged, match="action is NaN"):
        data.evaluator.scores(model)


class Board(gym.Env):
    """One step, which pays for naming the top left cell."""

    observation_space, action_space = spaces.Box(0, 1, (3, 3), np.uint8), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cells = self.np_random.integers(2, size=(3, 3), dtype=np.uint8)
        return self.cells, {}

    def step(self, action):
        return self.cells, float(action == self.cells[0, 0]), True, False, {}


def test_a_board_of_zeros_and_ones_is_learned():
    torch.manual_seed(0)
    data = online(Board, learning_starts=100, eval={"episodes": 30})
    model = lightsac.SAC(data.spec, compile=False, lr=0.02, alpha=0.05, batch_size=64, net={"hidden": [16]})
    assert fit(model, data, 80, val_check_interval=80).callback_metrics["eval/return_mean"] == 1


@pytest.mark.parametrize(
    ("space", "read_as"),
    [
        (spaces.Box(0, 1, (3, 3), np.uint8), "a vector of 9"),
        (spaces.Box(0, 1, (40, 40), np.uint8), "divided by 1, through a CNN"),
        (spaces.Box(0, 255, (8, 8, 3), np.uint8), "divided by 255, through a CNN"),
        (spaces.Box(0, 1, (40, 40), np.float32), "a vector of 1600"),
    ],
)
def test_what_counts_as_an_image_and_its_scale_follow_the_space(space, read_as):
    assert read_as in Spec.from_spaces(space, Board.action_space).describe_observations()


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-0.1, 0.1, (2,), np.float64),
        spaces.Box(-0.3, 0.7, (2,), np.float16),
        spaces.Box(3, 250, (2,), np.uint8),
        spaces.MultiDiscrete([2, 3], np.int32),
        spaces.MultiDiscrete([2, 3], np.uint8, start=[254, 0]),
    ],
    ids=str,
)
def test_the_most_extreme_actions_lie_in_their_space(space):
    codec = Codec(Spec.from_spaces(Costly.observation_space, space))
    extremes = np.float32([[x, -x, x, -x, x][: codec.spec.action_size] for x in (-1, 1, 1.5)])
    for actions in (extremes, torch.from_numpy(extremes)):
        assert all(space.contains(np.asarray(action)) for action in codec.unpack(actions)[0])


@pytest.mark.parametrize(("name", "activation"), [("SAC", "relu"), ("PPO", "tanh")])
def test_acting_in_numpy_is_acting_in_pytorch(name, activation):
    spec = online({"id": "tests.tasks:Shapes-v0", "kwargs": {"action": "hybrid", "mask": "info"}}).spec
    model = getattr(lightsac, name)(spec, normalize_observations=True, net={"hidden": [8, 8], "activation": activation})
    model.normaliser.update(0.1 * torch.randn(1, 9, 3))
    example, noise, host = model.actor.example(50), torch.randn(1, 50, 4), HostActor(model.actor)
    legal = torch.rand(1, 50, 3).argsort() > 0
    expected, _ = model.actor(example._replace(legal=legal), torch.zeros(1, 50, 0), noise)
    assert host.applies(example._replace(vector=example.vector[0].numpy()))
    np.testing.assert_allclose(host(example.vector.numpy(), legal.numpy(), noise.numpy()), expected.detach(), atol=1e-5)
    model.policy.mlp.register_forward_hook(lambda *_: None)
    assert not host.applies(example._replace(vector=example.vector[0].numpy()))


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("settings", [{}, {"dueling": False, "quantiles": 3}])
def test_dqn_explores_in_numpy_as_in_pytorch(settings, masked):
    spec = Spec.from_spaces(spaces.Box(-1, 1, (3,)), spaces.MultiDiscrete([3, 4]))
    model = lightsac.DQN(spec, net={"hidden": [8]}, **settings)
    model.policy.epsilon.fill_(0.4)
    example, noise, host = model.actor.example(200), torch.randn(1, 200, 7), HostActor(model.actor)
    legal = torch.rand(1, 200, 7).argsort() > 1 if masked else None
    expected, _ = model.actor(example._replace(legal=legal), torch.zeros(1, 200, 0), noise)
    assert host.applies(example._replace(vector=example.vector[0, :1].numpy()))
    found = host(example.vector.numpy(), legal.numpy() if masked else None, noise.numpy())
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("reward", "error"), [(lambda _: np.nan, BadReading), (lambda _: 1 / 0, ZeroDivisionError)])
def test_a_failure_in_evaluation_says_so(reward, error):
    with pytest.raises(error, match="n evaluation"):
        trained(Costly, eval={"env": lambda: wrappers.TransformReward(Costly(), reward)})


def test_a_wrapper_that_is_given_by_its_path_alone_is_shown_the_form():
    with pytest.raises(UserError, match=r"\{_target_:boat\.Fuel\}"):
        EnvFactory({"id": Costly, "wrappers": ["boat.Fuel"]})


def test_the_listed_reset_seeds_repeat_the_returns_in_a_plain_loop(capsys):
    data = online("Pendulum-v1")
    fit(lightsac.SAC(data.spec, compile=False, **SMALL), data, 1).save_checkpoint("policy.ckpt")
    main(["evaluate", "policy.ckpt", "--env=Pendulum-v1", "--episodes=2", "--json"])
    said, policy = json.loads(capsys.readouterr().out), lightsac.load_policy("policy.ckpt")
    for seed, reported in zip(said["reset_seeds"], said["returns"], strict=True):
        env = gym.make("Pendulum-v1")
        observation, earned = env.reset(seed=seed)[0], 0.0
        for _ in range(200):
            observation, reward, *_ = env.step(policy.act(observation))
            earned += reward
        assert earned == pytest.approx(reported)
