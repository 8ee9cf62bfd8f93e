"""A policy that goes on under another algorithm starts by acting as it did, and stays near that at first."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from gymnasium import spaces

import lightsac
from lightsac.core.spec import Spec
from lightsac.run.transfer import transfer
from tests.helpers import (
    RANDOM_LOG,
    SHAPES,
    SMALL,
    TINY,
    assert_same_training,
    checkpoint,
    ends,
    fit,
    traced_only,
    train,
)

VECTOR, PICTURE = spaces.Box(-9, 9, (3,)), spaces.Box(0, 255, (12, 12, 3), np.uint8)
NARROW, WIDE = spaces.Box(0, 1, (2,)), spaces.Box(-2, 3, (2,))
FAMILIES = [lightsac.BC, lightsac.IQL, lightsac.TD3BC, lightsac.TD3, lightsac.SAC, lightsac.TQC, lightsac.CQL]


def made(algorithm, observation=VECTOR, action=NARROW, **net):
    settings = SMALL | {"net": SMALL["net"] | net, "normalize_observations": True}
    return algorithm(Spec.from_spaces(observation, action), **settings)


def assert_takes_over(old, new, observation=VECTOR):
    old.normaliser.update(3 + 2 * torch.randn(1, 9, old.spec.vector_size))
    transfer(old.weights_of(0), new, "old")
    readings = np.stack([observation.sample() for _ in range(8)])
    torch.testing.assert_close(new.act(readings), old.act(readings), atol=1e-5, rtol=0)


@pytest.mark.parametrize("first", FAMILIES)
def test_every_pair_acts_alike(first):
    for then in FAMILIES:
        assert_takes_over(made(first), made(then))


@pytest.mark.parametrize("log_std", ["clamp", "tanh", "affine", "shared"])
def test_a_clone_explores_with_a_small_spread(log_std):
    hybrid = spaces.Tuple([NARROW, spaces.Discrete(3)])
    assert_takes_over(made(lightsac.BC, action=hybrid), new := made(lightsac.SAC, action=hybrid, log_std=log_std))
    torch.testing.assert_close(new.policy(new.actor.example(4)).log_std.exp(), torch.full((1, 4, 2), 0.1))
    assert_takes_over(new, made(lightsac.IQL, action=hybrid))


def test_other_bounds_leave_the_actions_in_the_tasks_units():
    assert_takes_over(made(lightsac.BC), wider := made(lightsac.TD3, action=WIDE))
    assert_takes_over(wider, made(lightsac.SAC, action=spaces.Box(-5, 1, (2,))))


def test_new_critics_see_with_the_clones_encoder():
    assert_takes_over(old := made(lightsac.BC, PICTURE), new := made(lightsac.SAC, PICTURE), PICTURE)
    seen = new.actor.example(2)
    for critic in (new.critic, new.critic_target):
        torch.testing.assert_close(critic.encoder(seen), old.policy.encoder(seen))


def test_crossq_takes_only_a_policy_with_its_trunk(capsys):
    trunk = {"_target_": "lightsac.nets.trunks.RenormalisedMLP"}
    assert_takes_over(made(lightsac.BC, trunk=trunk), made(lightsac.CrossQ, critic_hidden=[8]))
    train("algo=bc", RANDOM_LOG, *TINY, "steps=1", run_dir="clone")
    assert "net.trunk" in ends(capsys, 2, "init_from=clone", "algo=crossq", SHAPES, "net.critic_hidden=[8]")


def narrow_log() -> lightsac.Log:
    from tests.tasks import random_log

    log = random_log()
    space = spaces.Box(log.action_space.low / 2, log.action_space.high / 2)
    return replace(log, action=log.action / 2, action_space=space, env=None)


def test_a_clone_goes_on_online_tethered_and_resumes():
    clone = train("algo=bc", f"data._target_={__name__}.narrow_log", *TINY[:2], "steps=2", run_dir="clone")
    online = ["init_from=clone", "algo=sac", SHAPES, RANDOM_LOG, "data.mix=0.5", *TINY, "algo.policy_lr=0.01"]
    whole = train(*online, "steps=40", run_dir="whole")
    config = yaml.safe_load((whole / "config.yaml").read_text())
    assert (config["learning_starts"], config["algo"]["alpha"], config["algo"]["tether"]) == (0, 0.001, 10_000)
    train(*online, "steps=20")
    assert_same_training(train(*online, "steps=40"), whole)
    assert "policy.rescaling" in checkpoint(whole)["state_dict"]

    readings = narrow_log().observation
    free = train(*online, "steps=40", "algo.tether=0", run_dir="free")
    first, tethered, untethered = (lightsac.load_policy(run).act(readings) for run in (clone, whole, free))
    assert np.abs(tethered - first).max() < 0.01 < 0.5 < np.abs(untethered - first).max()


@pytest.mark.parametrize(("typed", "expected"), [([], (0.05, 0.5, 0)), (["algo.penalty_weight=1"], (1, 0, 20_000))])
def test_cql_goes_online_as_near_its_log_as_it_was(typed, expected):
    near = ["algo.penalty_weight=0.05", "algo.cloning_weight=0.5", "algo.bc_steps=0"]
    train("algo=cql", RANDOM_LOG, *TINY[:2], *near, "steps=2", run_dir="offline")
    run = train("init_from=offline", "algo=cql", SHAPES, RANDOM_LOG, "data.mix=0.5", *TINY, *typed, "steps=4")
    algo = yaml.safe_load((run / "config.yaml").read_text())["algo"]
    assert (algo["penalty_weight"], algo["cloning_weight"], algo["bc_steps"]) == expected


def test_a_tether_needs_a_policy_to_hold_to(capsys):
    assert "without init_from" in ends(capsys, 2, "algo=sac", SHAPES, "algo.tether=5")


def test_the_tether_grows_and_lets_go_also_when_compiled(monkeypatch):
    monkeypatch.setattr("lightsac.engine.inductor.compiled", traced_only)
    models = []
    for compile in (True, False):
        torch.manual_seed(0)
        data = lightsac.OfflineDataModule(narrow_log(), seed=0)
        optimizer = {"_target_": "torch.optim.Adam", "eps": 1e-3}
        models.append(lightsac.SAC(data.spec, compile, tether=4, lr=0.1, optimizer=optimizer, **SMALL))
        fit(models[-1], data, 6)
    assert len(models[0]._run_update.graphs) == 2 and models[0].tether.pulls == 4
    torch.testing.assert_close(models[0].state_dict(), models[1].state_dict(), atol=1e-4, rtol=1e-4)
