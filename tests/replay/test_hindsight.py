"""Relabelled rows are steps that the environment itself would give for the other goal."""

from collections import Counter
from functools import partial

import gymnasium as gym
import pytest
import torch
from gymnasium import spaces, wrappers
from gymnasium.vector import SyncVectorEnv

import lightsac
from lightsac.core.errors import UserError
from lightsac.envs.probes import Reach
from lightsac.envs.registry import make
from tests.helpers import SMALL, TINY, assert_same_training, fit, online, train

STRATEGIES = ["future", "final", "episode"]


class Labelled(gym.Env):
    """The goal that a step reaches is (the episode's own number, the step's). Episodes of 3 steps end in a fall,
    and those of 5 in a time limit. The task's own goal is never reached."""

    action_space, goal = spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1e6, (2,))
    observation_space = spaces.Dict(achieved_goal=goal, desired_goal=goal, length=spaces.Box(3, 5, ()))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.number, self.length, self.time = self.np_random.integers(10**6), self.np_random.choice([3, 5]), 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        return self.observe(), -1.0, self.time == self.length == 3, self.time == 5, {}

    def observe(self):
        return {"achieved_goal": [self.number, self.time], "desired_goal": [-1, -1], "length": self.length}

    def compute_reward(self, achieved, desired, info):
        return self.compute_terminated(achieved, desired, info) - 1.0

    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired).all(-1)


class BatchOfLabelled(gym.vector.VectorWrapper):
    """Its copies spend a step on each reset, so an episode's rows lie at uneven distances."""

    compute_reward, compute_terminated = Labelled.compute_reward, Labelled.compute_terminated

    def __init__(self):
        super().__init__(SyncVectorEnv([Labelled] * 3))


def filled(env, strategy="future", steps=60, seeds=(0,), replay=None, **settings):
    data = online(env, learning_starts=steps, seed=list(seeds), replay={"hindsight": strategy, **(replay or {})})
    models = [lightsac.SAC(data.spec, compile=False, **SMALL, **settings) for _ in seeds]
    fit(lightsac.SAC.stack(models) if len(seeds) > 1 else models[0], data, 2)
    return data


SOURCES = {
    "one": {"env": Labelled},
    "copies and seeds": {"env": {"id": Labelled, "count": 2}, "seeds": (0, 1)},
    "batched": {"env": BatchOfLabelled},
    "overwritten": {"env": BatchOfLabelled, "steps": 150, "replay": {"capacity": 23}},
    "prioritised": {"env": Labelled, "replay": {"prioritized": True}},
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_goal_comes_from_the_right_step_of_the_rows_own_episode(strategy, source):
    data = filled(strategy=strategy, gamma=0.5, reward_scale=2, reward_shift=1, **SOURCES[source])
    replay = data.buffer.replay
    before, batch = replay.table[: len(replay)].clone(), data.sampler.sample(2000)
    assert torch.equal(replay.table[: len(replay)], before)
    now, then = batch.observation.vector, batch.next_observation.vector
    assert torch.equal(now[..., 2:], then[..., 2:]) and (then[:, 1600:, 2:4] == -1).all()

    number, time, goal_number, goal_time, length = then[:, :1600].unbind(-1)
    held = replay.column("next_vector")
    newest = (held[:, 1] * (held[:, 0] == number[..., None])).amax(-1)
    assert torch.equal(goal_number, number) and (goal_time >= 1).all() and (goal_time <= newest).all()
    assert {"future": goal_time >= time, "final": goal_time == newest, "episode": goal_time > 0}[strategy].all()
    reached, fell = goal_time == time, (time == 3) & (length == 3)
    assert torch.equal(batch.reward[:, :1600, 0], 2 * (reached.float() - 1) + 1)
    assert torch.equal(batch.discount[:, :1600, 0], 0.5 * ~(reached | fell))


@pytest.mark.parametrize(("strategy", "steps"), [("future", [2, 3, 4, 5]), ("episode", [1, 2, 3, 4, 5])])
def test_each_allowed_step_is_as_likely_as_another(strategy, steps):
    data = filled(Labelled, strategy)
    held = data.buffer.replay.column("next_vector")
    row = ((held[:, 1] == 2) & (held[:, 4] == 5)).nonzero()[0]
    counts = Counter(data.sampler.windows.batch(row.expand(1, 5000)).observation.vector[0, :4000, 3].tolist())
    assert counts == pytest.approx(dict.fromkeys(steps, 4000 / len(steps)), rel=0.1)


@pytest.mark.parametrize("continuing", [False, True])
def test_relabelled_rows_are_what_a_maze_gives_when_stepped_towards_that_goal(continuing):
    """The maze's compute_terminated takes one norm over a whole batch, without complaint."""
    task = {"id": "PointMaze_UMaze-v3", "kwargs": {"continuing_task": continuing}}
    batch, env = filled(task, "episode", steps=250).sampler.sample(100), make(*task.values())
    env.reset(seed=0)
    for vector, action, reward, discount in zip(batch.observation.vector[0], *(x[0] for x in batch[1:4]), strict=True):
        _, env.unwrapped.goal, position, velocity = vector.double().numpy().reshape(4, 2)
        env.unwrapped.point_env.set_state(position, velocity)
        _, paid, terminated, *_ = env.unwrapped.step(action.numpy())
        assert (reward.item(), discount.item() == 0) == (paid, terminated)
    assert 0.2 < batch.reward.mean() < 0.8 and (batch.discount == 0).any() != continuing


def test_it_solves_a_goal_task_that_plain_sac_does_not():
    def success(strategy):
        torch.manual_seed(0)
        data = online("lightsac/Reach-v0", replay={"hindsight": strategy}, learning_starts=600, eval={"episodes": 20})
        settings = {"lr": 5e-3, "tau": 0.1, "gamma": 0.8, "batch_size": 128, "alpha": 0.01, "net": {"hidden": [64]}}
        trainer = fit(lightsac.SAC(data.spec, compile=False, **settings), data, 400, val_check_interval=400)
        return trainer.callback_metrics["eval/success_rate"]

    assert success("future") >= 0.8 and success(None) <= 0.1


def test_relabelled_goals_are_no_outliers_to_the_normaliser_where_the_tasks_goal_is_constant():
    data = filled(Labelled, normalize_observations=True)
    assert data.learner.prepare(data.sampler.sample(200)).observation.vector.abs().max() < 3


def test_it_resumes_bit_for_bit_with_seeds_priorities_and_a_full_ring():
    given = ["algo=sac", "env.id=lightsac/Reach-v0", "env.count=2", "learning_starts=20", "seeds=[0,1]", *TINY]
    given += ["replay.hindsight=episode", "replay.prioritized=true", "replay.capacity=24", "compile=false"]
    given += ["algo.normalize_observations=true", "replay.beta=1", "eval.episodes=0"]
    train(*given, "steps=36")
    assert_same_training(train(*given, "steps=70"), train(*given, "steps=70", run_dir="whole"))


def test_a_seed_gets_the_same_goals_alone_and_beside_another():
    alone, together = (filled(Labelled, seeds=seeds).sampler.sample(50) for seeds in [(1,), (0, 1)])
    assert torch.equal(alone.observation.vector[0], together.observation.vector[1])


class Bonus(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + 0.5, *rest


def reach_with(**methods):
    return type("Changed", (Reach,), methods)


REFUSED = {
    "do not flatten it": lambda: wrappers.FlattenObservation(Reach()),
    "needs a Dict observation": "Pendulum-v1",
    "ClipReward changes the rewards": lambda: wrappers.ClipReward(Reach(), -0.5),
    "ActionRepeat changes the rewards": {"id": Reach, "action_repeat": 2},
    "gave the reward -0.5 and terminated=False, where compute_reward gives -1": lambda: Bonus(Reach()),
    "Use env.count": lambda: gym.vector.VectorWrapper(SyncVectorEnv([Reach] * 2)),
    "calls compute_terminated.* gives 1 flags": type(
        "One",
        (BatchOfLabelled,),
        {"compute_reward": lambda _, x, *rest: x[:, 0], "compute_terminated": lambda *_: False},
    ),
    "gives 1 rewards": reach_with(compute_reward=lambda *_: -1.0),
    "With an empty info": type("Informed", (Labelled,), {"compute_reward": lambda *given: given[3]["cost"]}),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_task_that_cannot_be_relabelled_is_refused_before_the_run_starts(reason):
    data = online(REFUSED[reason], replay={"hindsight": "future"})
    model = lightsac.SAC(data.spec, compile=False, **SMALL)
    with pytest.raises(UserError, match=reason):
        data.check(model)


def test_a_goal_that_rounding_moved_across_the_edge_is_no_mismatch():
    rules = online(partial(Reach, 1, 0.1)).task.goal_rules()
    reached, goal, paid, ended = torch.tensor([[0.1]]), torch.zeros(1, 1), torch.zeros(1), torch.tensor([True])
    rules.verify(reached + 1e-7, goal, paid, ended)
    with pytest.raises(UserError, match="relabelled steps would be wrong"):
        rules.verify(reached + 1e-3, goal, paid, ended)


def test_a_second_n_of_the_algorithms_own_is_refused():
    data = online(Reach, replay={"hindsight": "future"})
    with pytest.raises(UserError, match="n-step returns with hindsight replay"):
        data.check(lightsac.DEMMESAC(data.spec, entropy_n_step=2, **SMALL))
