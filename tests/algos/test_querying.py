"""A model in memory acts as its checkpoint does, and gives Q in the task's own units."""

import numpy as np
import pandas as pd
import pytest
import torch

import lightsac
from tests.helpers import SMALL, fit, make_log, online
from tests.tasks import random_log

QUICK = {"net": {"hidden": [16]}, "batch_size": 32, "lr": 0.02, "lr_decay": "linear"}


def bandit(ends=True):
    """The reward is -21 + 2 * action, for observations far from 0 and actions in [0, 10]."""
    rng = np.random.default_rng(0)
    seen, action = rng.normal(500, 100, (200, 1)), rng.uniform(0, 10, (200, 1))
    log = make_log(seen, action, 2 * action[:, 0] - 21, seen, np.broadcast_to(ends, 200), low=0, high=10)
    return lightsac.OfflineDataModule(log, seed=0)


def test_q_undoes_every_scaling_also_in_a_model_that_was_loaded_without_data():
    torch.manual_seed(0)
    data, strength = bandit(), {"extrinsic": {"strength": 0.5}}
    scaling = {"return_range": 4, "reward_scale": 2, "reward_shift": 3, "rewards": strength}
    model = lightsac.TD3BC(data.spec, n_step=1, **scaling, **QUICK)
    fit(model, data, 150).save_checkpoint("saved.ckpt")
    for asked in (model, lightsac.TD3BC.load_from_checkpoint("saved.ckpt", map_location="cpu")):
        assert asked.q([500], [0]) == pytest.approx(-21, abs=0.7)
        np.testing.assert_allclose(asked.q([500], [[2], [8]]), [-17, -5], atol=0.7)
        np.testing.assert_allclose(asked.q([[450], [550]], [5]), [-11, -11], atol=0.7)
    with pytest.raises(lightsac.UserError, match="outside"):
        model.q([500], [11])


def test_a_shift_is_undone_only_where_the_steps_left_are_known():
    endless, mixed = bandit(ends=False), bandit(ends=np.arange(200) % 2)
    model = lightsac.TD3BC(endless.spec, reward_shift=1, gamma=0.9, **QUICK)
    fit(model, endless, 1)
    assert model.q([500], [5]) == pytest.approx(model.q([500], [5], as_learned=True) - 10)
    fit(model, mixed, 1)
    with pytest.raises(lightsac.UserError, match="as_learned"):
        model.q([500], [5])


def test_q_undoes_a_learned_scale():
    data = online("tests.tasks:Constant-v0")
    model = lightsac.FlashSAC(data.spec, batch_size=8, net={"policy_hidden": [4], "critic_hidden": [4]})
    fit(model, data, 1)
    divisor = model.reward_scaler.divisor().item()
    assert divisor != 1 and model.q([1], [0]) == pytest.approx(divisor * model.q([1], [0], as_learned=True))


def test_a_model_acts_as_its_checkpoint_does_by_name_too_and_follows_its_weights():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"obs_t": rng.random(40), "action_v": rng.random(40), "reward": rng.random(40)})
    data = lightsac.OfflineDataModule(frame.assign(terminated=np.arange(40) % 10 == 9))
    model, row = lightsac.IQL(data.spec, lr=0.1, **SMALL), {"obs_t": 0.3}
    untrained = model.act(row)
    fit(model, data, 2).save_checkpoint("saved.ckpt")
    action = model.act(row)
    assert action == lightsac.load_policy("saved.ckpt").act(row) != untrained
    assert model.q(row, action) == pytest.approx(model.q([0.3], [action["action_v"]]))
    assert model.q(frame[:5], frame[:5]).shape == (5,)


def test_an_algorithm_without_a_critic_has_no_q_and_may_name_a_network_q():
    class Own(lightsac.BC):
        def build(self):
            super().build()
            self.q = torch.nn.Linear(1, 1)

    spec = lightsac.OfflineDataModule(random_log()).spec
    assert isinstance(Own(spec).q, torch.nn.Linear) and "q.weight" in Own(spec).state_dict()
    with pytest.raises(lightsac.UserError, match="no Q function"):
        lightsac.BC(spec).q(np.zeros(3), [0, 50])
