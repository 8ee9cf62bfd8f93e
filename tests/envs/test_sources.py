"""Whatever a Gymnasium user has: any kind of source, any wrapper, any space. The data is what happened."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import lightsac
from lightsac.core.errors import BadReading
from lightsac.datasets.recording import record
from lightsac.envs.factory import EnvFactory
from lightsac.export import check
from lightsac.export.graph import PolicyGraph
from lightsac.nets.host_actor import HostActor
from lightsac.policy import TrainedPolicy
from tests.helpers import SMALL, fit, online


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


def test_a_wrapper_that_defines_the_task_applies_to_both_and_another_task_can_be_scored():
    doubled = {"id": Costly, "wrappers": [lambda env: wrappers.TransformReward(env, lambda reward: 2 * reward)]}
    assert trained(doubled)[2]["eval/return_mean"] == -100
    assert trained(doubled, eval={"env": lambda: wrappers.TimeLimit(Costly(), 3)})[2]["eval/return_mean"] == -30


def test_normalize_observation_travels_with_the_policy():
    model, data, _ = trained(lambda: wrappers.NormalizeObservation(Costly()))
    seen = data.buffer.replay.column("vector")
    assert seen.max() == 4
    torch.testing.assert_close(model.actor_of(0).normaliser.shift.flatten(), seen.mean(0))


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


def random_space(rng, depth=0):
    kind, shape = rng.integers(7 - 2 * bool(depth)), [(), (1,), (3,), (2, 2)][rng.integers(4)]
    whole = rng.choice(["int64", "int32", "uint8"])
    if kind == 0:
        return spaces.Box(-0.1, 0.3, shape, rng.choice(["float32", "float64", "float16"]))
    if kind == 1:
        return spaces.Box(0, 4, shape, whole)
    if kind == 2:
        return spaces.Discrete(int(rng.integers(2, 5)), start=int(rng.integers(-2, 3)))
    if kind == 3:
        return spaces.MultiDiscrete(rng.integers(2, 4, shape or (1,)), dtype=whole)
    if kind == 4:
        return spaces.MultiBinary(shape or 2)
    parts = [random_space(rng, depth + 1) for _ in range(2)]
    return spaces.Tuple(parts) if kind == 5 else spaces.Dict(z=parts[0], a=parts[1])


class Anything(gym.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), (action, self.action_space)
        return self.observation_space.sample(), self.np_random.normal(), self.np_random.random() < 0.2, False, {}


class Witness(gym.Wrapper):
    """Writes down what passes, flattened by Gymnasium itself."""

    def __init__(self, env, seen):
        super().__init__(env)
        self.seen = seen

    def step(self, action):
        results = super().step(action)
        self.seen.append((spaces.flatten(self.observation_space, results[0]), results[1], results[2]))
        return results


STACKABLE = [
    wrappers.FlattenObservation,
    wrappers.RecordEpisodeStatistics,
    wrappers.OrderEnforcing,
    lambda env: wrappers.TimeLimit(env, 4),
    lambda env: wrappers.FrameStackObservation(env, 2),
    lambda env: wrappers.DelayObservation(env, 1),
    lambda env: wrappers.StickyAction(env, 0.3),
    lambda env: wrappers.TransformReward(env, abs),
]


@pytest.mark.parametrize("seed", range(16))
def test_drawn_spaces_and_wrappers_are_stored_and_exported_as_they_happened(seed):
    rng, seen = np.random.default_rng(seed), []
    task = random_space(rng), random_space(rng)
    stack = [STACKABLE[index] for index in rng.choice(len(STACKABLE), 2, replace=False)]
    model, data, _ = trained(
        {"id": lambda: Anything(*task), "wrappers": [*stack, lambda env: Witness(env, seen)]}, eval=None
    )
    observations, rewards, endings = map(np.array, zip(*seen, strict=True))
    column = data.buffer.replay.column
    np.testing.assert_allclose(column("next_vector").sum(1), observations.sum(1, dtype=float), atol=1e-3)
    np.testing.assert_allclose(column("reward")[:, 0], rewards, atol=1e-6)
    assert column("terminated")[:, 0].tolist() == endings.tolist()
    policy = TrainedPolicy(model.actor_of(0))
    graph = PolicyGraph(policy)

    def run(inputs):
        outputs = graph(*map(torch.from_numpy, inputs))
        return [x.numpy() for x in (outputs if isinstance(outputs, tuple) else [outputs])]

    assert check.largest_difference(run, graph, policy) <= 1e-3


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
