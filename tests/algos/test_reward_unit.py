"""Under `reward_scale=auto`, small rewards are learned from in units of the largest."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import lightsac
from tests.helpers import TINY, assert_same_training, checkpoint, ends, fit, make_log, online, train

SMALL_UNIT = 2.0**-14  # a power of two changes no rounding


def pendulum(unit):
    return lambda: gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda reward: unit * reward)


def faint_task():
    return pendulum(SMALL_UNIT)()


gym.register("Faint-v0", f"{__name__}:faint_task")
FAINT = [f"env.id={__name__}:Faint-v0", "learning_starts=20", *TINY]


def bandit(unit):
    action = np.random.default_rng(0).uniform(-1, 1, (200, 1))
    seen = np.zeros((200, 1))
    return lightsac.OfflineDataModule(make_log(seen, action, unit * action[:, 0], seen, np.ones(200, bool)), seed=0)


def trained(kind, data, updates=6, **settings):
    torch.manual_seed(0)
    model = kind(data.spec, **{"batch_size": 16, "net": {"hidden": [16]}} | settings)
    fit(model, data, updates).save_checkpoint("saved.ckpt")
    return model


@pytest.mark.parametrize("algo", ["SAC", "TD3", "PPO", "IQL", "CQL", "TD3BC", "ReBRAC"])
def test_the_unit_of_small_rewards_changes_nothing(algo):
    def weights(unit, **settings):
        data = bandit(unit)
        if algo in ("SAC", "TD3"):
            data = online(pendulum(unit))
        if algo == "PPO":
            data, settings = online(pendulum(unit), learning_starts=None), settings | {"rollout": 16}
        model = trained(getattr(lightsac, algo), data, **settings)
        return torch.cat([x.flatten() for x in model.parameters()])

    small = weights(2.0**-5)
    assert torch.equal(small, weights(SMALL_UNIT))
    assert not torch.equal(small, weights(SMALL_UNIT, reward_scale=1))


def test_rewards_that_reach_one_stay_as_they_are():
    auto, plain = (trained(lightsac.SAC, online(pendulum(1)), **given) for given in ({}, {"reward_scale": 1}))
    assert (auto.settings.reward_scale, plain.settings.reward_scale) == ("auto", 1)
    torch.testing.assert_close(auto.state_dict(), plain.state_dict(), rtol=0, atol=0)


def test_a_late_prize_takes_the_gain_back():
    model = lightsac.SAC(online().spec, reward_scale="auto")
    learned = []
    for reward in (0.0, 1e-30, -0.25, 0.125, 100.0):
        model.observe_rewards(np.array([reward]))
        learned.append(model.reward_streams(torch.tensor([[reward]]), None).item())
    assert learned == pytest.approx([0, 1, -1, 0.5, 100])


def test_q_is_in_the_logs_units_also_after_loading():
    model = trained(lightsac.TD3BC, bandit(1e-4), 150, lr=0.02, lr_decay="linear")
    for asked in (model, lightsac.TD3BC.load_from_checkpoint("saved.ckpt", map_location="cpu")):
        np.testing.assert_allclose(asked.q([0], [[-0.5], [0.8]]), [-0.5e-4, 0.8e-4], atol=1e-5)


def test_a_run_resumes_with_its_unit():
    train("algo=sac", *FAINT, "steps=25")
    assert_same_training(train("algo=sac", *FAINT, "steps=30"), train("algo=sac", *FAINT, "steps=30", run_dir="whole"))


def test_each_seed_of_a_stack_has_the_unit_that_it_would_have_alone():
    for steps in (25, 30):
        stack = train("algo=sac", *FAINT, f"steps={steps}", "seeds=[0,1]", run_dir="stack")
    alone = [train("algo=sac", *FAINT, "steps=30", f"seed={seed}", run_dir=f"alone-{seed}") for seed in (0, 1)]
    units = [checkpoint(run)["lightsac"]["rewards"]["largest"] for run in alone]
    assert units[0] != units[1]
    for seed, unit in enumerate(units):
        assert checkpoint(stack / f"seed-{seed}")["lightsac"]["rewards"]["largest"] == pytest.approx(unit, rel=1e-3)


@pytest.mark.parametrize("algo", [[], ["algo=td3"]])
def test_an_inherited_critic_keeps_its_unit(algo):
    first = lightsac.load_run(train("algo=sac", *FAINT, "steps=60", run_dir="first"))
    later = lightsac.load_run(train(*algo, "init_from=first", *FAINT, "steps=21", "algo.lr=1e-9"))
    assert later.q([1, 0, 0], [0]) == pytest.approx(first.q([1, 0, 0], [0]), rel=0.5)


@pytest.mark.parametrize("given", [{"learn_alpha": False}, {"reward_shift": 1}, {"rewards": {"curiosity": {}}}])
def test_a_setting_in_the_rewards_units_keeps_them(given):
    data = online(pendulum(SMALL_UNIT))
    model = lightsac.SAC(data.spec, **given)
    model.follow_the_job(data.job())
    assert model.settings.reward_scale == 1


def test_cal_ql_refuses_it(capsys):
    assert "reward_scale" in ends(capsys, 2, "algo=calql", "data=hopper-medium", "algo.reward_scale=auto")
