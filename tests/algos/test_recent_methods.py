"""CrossQ, TQC, FlashSAC, SimBa, ReBRAC, EDAC and FQL: worked values, learning, and what every algorithm promises."""

from itertools import permutations

import gymnasium as gym
import numpy as np
import pytest
import torch

import lightsac
from lightsac.algos.edac import similarity
from lightsac.core import randomness
from lightsac.core.batch import Batch, Observation
from lightsac.datasets.recording import record
from lightsac.envs.factory import EnvFactory
from lightsac.nets.batch_norm import BatchRenorm
from lightsac.policy.export import check
from lightsac.policy.export.formats import WRITERS
from lightsac.policy.export.graph import PolicyGraph
from lightsac.policy.host_actor import HostActor
from lightsac.policy.trained import TrainedPolicy
from lightsac.replay.windows import Windows
from tests.helpers import fit, make_log, online, plain_trainer
from tests.release.record import caught
from tests.tasks import random_log

RENORMALISED_SOON = {"_target_": "lightsac.nets.trunks.RenormalisedMLP", "warm_up": 3}
METHODS = {
    "crossq": ("CrossQ", {"trunk": RENORMALISED_SOON}),
    "tqc": ("TQC", {}),
    "flashsac": ("FlashSAC", {}),
    "simba": ("SAC", {"trunk": lightsac.Simba}),
    "rebrac": ("ReBRAC", {}),
    "edac": ("EDAC", {}),
    "fql": ("FQL", {}),
}


def build(method, spec, seed=0, hidden=(4,), **settings):
    torch.manual_seed(seed)
    name, net = METHODS[method]
    net = net | {"policy_hidden": hidden, "critic_hidden": hidden}
    return getattr(lightsac, name)(spec, **{"batch_size": 8, "net": net} | settings)


def data_for(method, seed=0):
    if getattr(lightsac, METHODS[method][0]).needs_data:
        return lightsac.OfflineDataModule(random_log(size=30), seed=seed)
    return online(seed=seed, replay={"capacity": 100})


def whole_batch(data, model):
    replay = data.dataset.replay(~data.held_out_episodes, torch.device("cpu"))
    return Windows(replay, model).batch(torch.arange(len(replay))[None])


def make_constant(critic, values):
    critic.mlp.layers[-1].weight.data.zero_()
    critic.mlp.layers[-1].bias.data.copy_(torch.tensor(values)[:, None])


def one_state(action, reward):
    """A log of one-step episodes."""
    zeros = np.zeros((len(action), 1))
    return lightsac.OfflineDataModule(make_log(zeros, action, reward, zeros, np.ones(len(action))), seed=0)


# What every algorithm promises


@pytest.mark.parametrize("method", METHODS)
def test_it_resumes_bit_for_bit_and_loads_as_it_was_trained(method):
    def run(updates, path=None):
        data = data_for(method)
        model = build(method, data.spec, seed=bool(path))
        trainer = plain_trainer(updates)
        trainer.fit(model, data, ckpt_path=path)
        trainer.save_checkpoint(f"{updates}.ckpt")
        return model

    run(4)
    whole = run(9)
    torch.testing.assert_close(run(9, "4.ckpt").state_dict(), whole.state_dict(), atol=0, rtol=0)
    observations = np.random.default_rng(0).normal(size=(5, 3))
    trained, loaded = TrainedPolicy(whole.actor_of(0)), lightsac.load_policy("9.ckpt")
    np.testing.assert_array_equal(loaded.act(observations), trained.act(observations))
    assert HostActor(whole.actor).is_stock == (method in ("tqc", "edac"))


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_learns_the_same_beside_another_as_alone(method):
    data, settings = data_for(method, seed=[0, 1]), {"optimizer": torch.optim.SGD, "lr": 0.01}
    together = lightsac.Algorithm.stack([build(method, data.spec, seed, **settings) for seed in (0, 1)])
    fit(together, data, 6)
    fit(alone := build(method, data.spec, 1, **settings), data_for(method, seed=1), 6)
    torch.testing.assert_close(together.weights_of(1)["state_dict"], dict(alone.state_dict()), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("method", "ending"), [("crossq", ".pt2"), ("flashsac", ".onnx"), ("simba", ".pt2"), ("fql", ".onnx")]
)
def test_a_new_kind_of_policy_is_exported(method, ending, tmp_path):
    data = data_for(method)
    fit(model := build(method, data.spec), data, 6)
    graph = PolicyGraph(policy := TrainedPolicy(model.actor_of(0)))
    assert check.largest_difference(WRITERS[ending](graph, tmp_path / f"policy{ending}"), graph, policy) < 1e-5
    assert ("noise" in graph.inputs) == (method == "fql")


@pytest.mark.parametrize("method", ["crossq", "flashsac"])
def test_acting_and_scoring_leave_the_batch_statistics_alone(method):
    data = lightsac.OfflineDataModule(random_log(size=30))
    model = build(method, data.spec)
    before, batch = {key: x.clone() for key, x in model.state_dict().items()}, whole_batch(data, model)
    assert model.td_error(batch).shape == (1, 30)
    with (actor := model.actor).acting():
        actor.choose(batch.observation, None)
    torch.testing.assert_close(dict(model.state_dict()), before, atol=0, rtol=0)
    assert all(module.training for module in model.modules())


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("CrossQ", {"tau": 0.1}, "tau has no effect in CrossQ"),
        ("CrossQ", {"net": {"trunk": lightsac.Simba, "critic_hidden": [4]}}, "CrossQ needs batch normalisation"),
        ("CrossQ", {"net": {"trunk": RENORMALISED_SOON | {"warm_up": -1}}}, "rejects its arguments"),
        ("TQC", {"quantiles": 2}, "dropped_quantiles=2 must be below quantiles=2"),
        ("FlashSAC", {"reward_scale": 2}, "reward_scale has no effect in FlashSAC"),
        ("SAC", {"net": {"trunk": lightsac.Simba, "hidden": [4, 8]}}, "share one width"),
        ("ReBRAC", {"net": {"trunk": lightsac.Simba, "critic_layer_norm": True}}, "no effect in a trunk"),
        ("EDAC", {"critics": 1}, "needs critics=2 or more"),
        ("FQL", {"net": {"log_std": "tanh"}}, "log_std has no effect in FQL"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_by_name(name, settings, message):
    with pytest.raises(lightsac.UserError, match=message):
        getattr(lightsac, name)(online().spec, **settings)


@pytest.mark.parametrize("name", ["SACV", "DEMMESAC", "CQL", "IQL", "BC", "TQC", "FlashSAC", "ReBRAC", "EDAC", "FQL"])
def test_simba_serves_as_the_trunk_of(name):
    data = online() if name == "FlashSAC" else lightsac.OfflineDataModule(random_log(size=30))
    model = getattr(lightsac, name)(data.spec, batch_size=8, net={"trunk": lightsac.Simba, "hidden": [4]})
    first = model.policy.mlp.trunks[0][1][1].weight.clone()
    fit(model, data, 2).save_checkpoint("simba.ckpt")
    assert not torch.equal(lightsac.load_policy("simba.ckpt").actor.policy.mlp.trunks[0][1][1].weight, first)


def test_the_simba_preset_brings_its_networks():
    config = caught("lightsac.run.job.run", ["algo=simba", "env=hopper"])
    assert config.net["trunk"] == {"_target_": "lightsac.nets.trunks.Simba"} and config.algo["normalize_observations"]


# Worked values


def test_a_constant_unit_leaves_renormalisation_a_finite_gradient():
    x = torch.ones(1, 4, 2, requires_grad=True)
    (BatchRenorm(1, 2, warm_up=0)(x) * torch.rand(1, 4, 2)).sum().backward()
    assert x.grad.isfinite().all()


def test_tqc_pools_the_critics_before_it_drops_quantiles():
    model = build("tqc", online().spec, quantiles=2, dropped_quantiles=1, alpha=1e-20, learn_alpha=False)
    make_constant(model.critic_target, [[1.0, 2.0], [3.0, 4.0]])
    make_constant(model.critic, [[0.0, 3.0], [0.0, 3.0]])
    state, zero = Observation(torch.zeros(1, 1, 3)), torch.zeros(1, 1, 1)
    batch = Batch(state, torch.zeros(1, 1, 2), zero, zero + 1, state)
    assert model.critic_loss(batch)["loss"].item() == pytest.approx(0.25)  # 0.28125 if each dropped its own
    assert model.td_error(batch).item() == pytest.approx(0)


def test_rebrac_penalises_only_a_next_action_that_the_log_holds():
    zeros, actions = np.zeros((4, 1)), [[0.1], [0.5], [0.9], [-0.3]]
    data = lightsac.OfflineDataModule(make_log(zeros, actions, [0] * 4, zeros, [0, 0, 0, 1], last=[0, 1, 0, 1]))
    model = build("rebrac", data.spec, gamma=0.5, critic_bc_weight=2, target_noise=0)
    make_constant(model.policy_target, [[0.0]])
    make_constant(model.critic_target, [[4.0], [6.0]])
    expected = [0.5 * (4 - 2 * 0.5**2), 0.5 * 4, 0.5 * (4 - 2 * 0.3**2), 0]
    assert model.backup(whole_batch(data, model)).flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("gradients", "expected"), [([[3, 4]] * 5, 5), ([[2, 0], [0, 3]], 0), ([[2, 0], [-1, 0]], -2), ([[0, 0]] * 2, 0)]
)
def test_edacs_similarity_has_the_worked_values(gradients, expected):
    assert similarity(torch.tensor(gradients).float()).item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("weight", [0, 0.7])
def test_edacs_loss_and_gradient_match_critics_taken_one_by_one(weight, monkeypatch):
    monkeypatch.setattr(randomness, "normal", lambda shape, like: like.new_full(shape, 0.3))
    data = lightsac.OfflineDataModule(random_log(size=12))
    model = build("edac", data.spec, critics=3, diversity_weight=weight, hidden=(8, 8)).double()
    batch, weights = model.prepare(whole_batch(data, model)), list(model.critic.parameters())
    action, expected, directions = batch.action[0].clone().requires_grad_(), 0, []
    for w0, b0, w1, b1, w2, b2 in zip(*weights, strict=True):
        q = ((torch.cat([batch.observation.vector[0], action], 1) @ w0 + b0).relu() @ w1 + b1).relu() @ w2 + b2
        expected = expected + (q - model.backup(batch)[0]).square().mean()
        (gradient,) = torch.autograd.grad(q.sum(), action, create_graph=True)
        directions.append(gradient / (gradient.norm(dim=1, keepdim=True) + 1e-10))
    expected = expected + weight * sum((a * b).sum(1).mean() for a, b in permutations(directions, 2)) / 2

    found = model.critic_loss(batch)["loss"][0]

    both = [[x, *torch.autograd.grad(x, weights)] for x in (found, expected)]
    torch.testing.assert_close(*both, atol=1e-9, rtol=1e-7)


@pytest.mark.parametrize("settings", [{}, {"normalize_q": True, "target_q": "min"}])
def test_an_fql_update_matches_one_joint_step_of_the_three_losses(settings, monkeypatch):
    data = lightsac.OfflineDataModule(random_log(size=12))
    settings = settings | {"optimizer": torch.optim.SGD, "lr": 0.1, "tau": 0.3, "distillation_weight": 2}
    model, old = (build("fql", data.spec, **settings).double() for _ in range(2))
    for own in (model, old):
        own.critic_target.mlp.layers[0].weight.data += 0.2
    batch = model.prepare(whole_batch(data, model))
    (s, a), (next_z, z, start), t = batch[:2], 2 * torch.randn(3, 1, 12, 2).double(), torch.rand(1, 12, 1).double()
    draws = [next_z, z, start]
    monkeypatch.setattr(randomness, "normal", lambda *_: draws.pop(0))
    monkeypatch.setattr(randomness, "uniform", lambda *_: t)

    def field(network, observation, *inputs):
        return network.mlp(torch.cat([observation.vector, *inputs], -1))[0]

    x, action = z, field(old.policy, s, z)
    for i in range(10):
        x = x + field(old.flow, s, x, 0 * t + i / 10) / 10
    later = old.critic_target(batch.next_observation, field(old.policy, batch.next_observation, next_z).clamp(-1, 1))
    target = batch.reward + batch.discount * (later.amin(0) if "target_q" in settings else later.mean(0)).detach()
    q = lightsac.target_of(old.critic)(s, action.clamp(-1, 1)).mean(0)
    loss = (field(old.flow, s, (1 - t) * start + t * a, t) - (a - start)).square().mean()
    loss += 2 * (action - x.clamp(-1, 1).detach()).square().mean()
    loss -= q.mean() / (q.abs().mean().item() if "normalize_q" in settings else 1)
    (loss + (old.critic(s, a) - target).square().mean()).backward()
    expected = {key: x - 0.1 * x.grad for key, x in old.named_parameters() if x.requires_grad}
    for key, x in old.critic.named_parameters():
        expected[f"critic_target.{key}"] = 0.7 * old.critic_target.get_parameter(key) + 0.3 * x

    model.update(batch)

    assert action.abs().max() > 1  # so that the clips matter
    torch.testing.assert_close(dict(model.named_parameters()), expected, atol=1e-9, rtol=0)


def test_return_range_scales_by_whole_episodes_and_needs_a_log():
    zeros, last = np.zeros((7, 1)), [0, 1, 0, 1, 0, 1, 1]  # the log ends inside its fourth episode
    data = lightsac.OfflineDataModule(make_log(zeros, zeros, [1, 1, 2, 2, 3, 4, -9], zeros, [0] * 7, last))
    model = lightsac.CQL(data.spec, return_range=10, reward_scale=3, batch_size=4, net={"hidden": [4]})
    fit(model, data, 1)
    assert whole_batch(data, model).reward.flatten().tolist() == pytest.approx([6, 6, 12, 12, 18, 24, -54])
    with pytest.raises(lightsac.UserError, match="return_range needs a log"):
        fit(lightsac.SAC((data := online()).spec, return_range=10), data, 1)


# Learning


class Steer(gym.Env):
    """The first of two steps earns nothing, and the second pays for how far the first went in the cue's direction."""

    observation_space, action_space = gym.spaces.Box(-2, 2, (2,)), gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.float32([self.np_random.choice([-1, 1]), 0])
        return self.state, {}

    def step(self, action):
        if self.state[0] == 0:
            return self.state, float(self.state[1]), True, False, {}
        self.state = np.float32([0, action[0] * self.state[0]])
        return self.state, 0.0, False, False, {}


LEARNING = {
    "crossq": {"alpha": 0.05, "policy_interval": 1},
    "tqc": {"alpha": 0.05, "tau": 0.2, "quantiles": 5, "dropped_quantiles": 1},
    "flashsac": {"tau": 0.2, "atoms": 21, "policy_interval": 1},
    "simba": {"alpha": 0.05, "tau": 0.2},
    "rebrac": {"tau": 0.2, "policy_interval": 1},
    "edac": {"alpha": 0.05, "tau": 0.2, "critics": 3, "diversity_weight": 0.01},
    "fql": {"tau": 0.2, "distillation_weight": 0.1, "flow_steps": 2},
}


@pytest.mark.parametrize("method", METHODS)
def test_it_learns_an_action_whose_reward_comes_later(method):
    if getattr(lightsac, METHODS[method][0]).needs_data:
        data = lightsac.OfflineDataModule(record(EnvFactory(Steer), None, seed=0, steps=200), seed=0)
    else:
        data = online(Steer, learning_starts=100, replay={"capacity": 1000})
    hidden = (16,) if method in ("flashsac", "simba") else (32,)
    model = build(method, data.spec, hidden=hidden, **{"batch_size": 64, "lr": 5e-3} | LEARNING[method])
    fit(model, data, 120)
    actions = TrainedPolicy(model.actor_of(0)).act(np.float32([[-1, 0], [1, 0]]))
    assert actions[0] < -0.5 and actions[1] > 0.5


def test_fql_keeps_both_modes_of_a_log_where_a_gaussian_takes_their_mean():
    data, found = one_state([[-0.7], [0.7]] * 20, np.zeros(40)), {}
    net = {"hidden": [32, 32], "critic_hidden": [2], "activation": "relu"}
    settings = {"batch_size": 128, "lr": 2e-2, "lr_decay": "linear", "net": net}
    for name, updates, own in [("FQL", 200, {}), ("IQL", 40, {"standardize_advantages": False})]:
        torch.manual_seed(0)
        fit(model := getattr(lightsac, name)(data.spec, **settings, **own), data, updates)
        found[name] = TrainedPolicy(model.actor_of(0)).act(np.zeros((1000, 1)))
    shares = [(abs(found["FQL"] - mode) < 0.25).mean() for mode in (-0.7, 0.7)]
    assert min(shares) > 0.35  # draws from the Gaussian that fits the log would give 0.17
    assert abs(found["IQL"]).max() < 0.15
