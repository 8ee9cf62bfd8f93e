"""The papers' task suites, each in its real simulator. A suite whose extra is not installed is skipped."""

import sys
from importlib.metadata import version

import gymnasium as gym
import numpy as np
import pytest
import torch
from packaging.version import Version

import lightsac
from lightsac.core.errors import UserError
from lightsac.datasets.dataset import Dataset
from lightsac.datasets.sources import ogbench
from lightsac.envs.factory import EnvFactory
from tests.helpers import SMALL, TINY, assert_same_training, fit, online, results, train

QUICK = ["algo=sac", "compile=false", *TINY]


def test_fetch_starts_or_the_error_names_the_version_that_does():
    if Version(version("mujoco")) >= Version("3.12"):
        with pytest.raises(UserError, match=r'pip install "mujoco<3\.12"'):
            online("FetchReach-v4")
    else:
        run = train("experiment=fetch-reach", *QUICK, "learning_starts=60", "steps=64")
        assert results(run)["success_rate"] in (0, 1)


@pytest.mark.parametrize(
    ("id", "module", "extra"),
    [
        ("dm_control/walker-walk-v0", "dm_control", "dmc"),
        ("ogbench:cube-single-singletask-v0", "ogbench", "ogbench"),
        ("envpool/CartPole-v1", "envpool", "envpool"),
    ],
)
def test_a_missing_extra_is_named(id, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=f"the '{extra}' extra"):
        online({"id": id, "batched": extra == "envpool"})


def test_deepmind_control_counts_simulator_steps_and_its_time_limit_is_no_ending():
    pytest.importorskip("shimmy")
    data = online({"id": "dm_control/cartpole-swingup-v0", "action_repeat": 2}, learning_starts=1000)
    fit(lightsac.SAC(data.spec, compile=False, **SMALL), data, 5)
    replay = data.buffer.replay
    assert (data.step, len(replay)) == (1010, 505) and not replay.column("terminated").any()
    assert (replay.following[:504] < 0).nonzero().flatten().tolist() == [499]


def test_deepmind_control_resumes_bit_for_bit():
    pytest.importorskip("shimmy")
    given = [*QUICK, "env=dmc/cartpole-swingup", "learning_starts=40", "eval.episodes=0"]
    train(*given, "steps=50")
    assert_same_training(train(*given, "steps=60"), train(*given, "steps=60", run_dir="whole"))


def test_envpool_follows_the_seed_and_resumes_bit_for_bit():
    pytest.importorskip("envpool")
    given = [*QUICK, "env.id=envpool/CartPole-v1", "env.batched=true", "env.count=4", "learning_starts=100"]
    train(*given, "steps=120")
    assert_same_training(train(*given, "steps=140"), train(*given, "steps=140", run_dir="whole"))
    task = EnvFactory({"id": "envpool/CartPole-v1", "batched": True, "count": 4})
    first, again, other = (task.training(task.spec, [seed], 0).observe().leaves[0] for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).all()


def record_cube(file, episodes, steps=110):
    """In OGBench's layout, by its own controller, which here always carries the cube to task 2's goal."""
    from ogbench.manipspace.oracles.plan.cube_plan import CubePlanOracle

    task, env = gym.make("cube-single-singletask-task2-v0"), gym.make("cube-single-v0", mode="data_collection")
    task.reset(seed=0)
    np.random.seed(0)
    goal, controller, rows = task.unwrapped.data.mocap_pos[0].copy(), CubePlanOracle(env=env, noise=0.05), []
    for episode in range(episodes):
        observation, info = env.reset(seed=episode)
        controller.reset(observation, info | {"privileged/target_block_pos": goal})
        for step in range(steps):
            action = controller.select_action(observation, info).clip(-1, 1)
            rows.append((observation, action, step == steps - 1, info["qpos"], info["qvel"]))
            observation, _, _, _, info = env.step(action)
    columns = dict(zip(("observations", "actions", "terminals", "qpos", "qvel"), zip(*rows, strict=True), strict=True))
    for end in (".npz", "-val.npz"):
        np.savez(file + end, **columns)
    return np.linalg.norm(np.array(columns["qpos"])[:, 14:17] - goal, axis=1).reshape(episodes, steps) <= 0.04


def test_ogbench_endings_in_mid_episode_stop_every_return():
    pytest.importorskip("ogbench")
    placed = record_cube("cube-single-play-v0", episodes=2)[:, :-1]
    assert placed[:, -10:].all() and not placed[:, :20].any()
    log = ogbench.load(ogbench.EXAMPLE, ".")
    assert log.terminated.tolist() == placed.flatten().tolist() and (log.reward == log.terminated - 1.0).all()
    assert (log.next_observation[:108] == log.observation[1:109]).all()

    data = Dataset(log)
    model = lightsac.CalQL(data.spec, gamma=0.9, n_step=3, **SMALL)
    sampler = data.sampler(model, [0], torch.device("cpu"), lightsac.OfflineDataModule(data).settings)
    first = int(placed[0].argmax())
    batch = sampler.windows.batch(torch.tensor([[first - 3, first - 1, first + 1]]))
    torch.testing.assert_close(batch.discount.flatten(), torch.tensor([0.9**3, 0, 0]))
    torch.testing.assert_close(sampler.returns_to_go[first - 2 : first + 2], torch.tensor([-1.9, -1, 0, 0]))

    run = results(train("algo=iql", *TINY, "data=ogbench/cube-single", "data.path=.", "steps=2", "compile=false"))
    assert (run["env"], run["return_mean"], run["success_rate"]) == ("ogbench:cube-single-singletask-task2-v0", -200, 0)


def test_an_ogbench_dataset_without_rewards_is_refused():
    with pytest.raises(UserError, match="single-task"):
        ogbench.load("cube-single-play-v0")
