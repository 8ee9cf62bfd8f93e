"""Properties of the losses whose values are known beforehand."""

import math

import numpy as np
import pytest
import torch

import lightsac
from lightsac.algos import losses
from lightsac.core.batch import Batch
from lightsac.engine import optimizers
from lightsac.engine.descent import clip_each_run
from lightsac.nets.action_values import action_values
from lightsac.replay.returns import discounted_sum, links, returns_to_go
from lightsac.replay.windows import Windows
from tests.helpers import fit, last_metrics, make_log
from tests.tasks import random_log

SMALL = {"net": {"hidden": [16]}, "batch_size": 32}


def model_and_batch(name, kwargs=None, **settings):
    torch.manual_seed(0)
    data = lightsac.OfflineDataModule(random_log(kwargs=kwargs, size=40))
    model = getattr(lightsac, name)(data.spec, **SMALL | settings)
    replay = data.dataset.replay(~data.held_out_episodes, torch.device("cpu"))
    batch = Windows(replay, model).batch(torch.arange(32)[None])
    return model, batch._replace(extras={"return_to_go": torch.zeros(1, 32)})


def test_cqls_cloning_grows_with_the_size_of_q_and_is_not_ruled_by_actions_on_a_bound():
    def loss(cloning_weight):
        model, batch = model_and_batch("CQL", cloning_weight=cloning_weight)
        make_constant(model.critic, [-40.0])
        make_constant(model.policy, [0.0] * 2 * model.spec.continuous)
        on_a_bound = batch._replace(action=torch.ones_like(batch.action))
        return model.policy_loss(on_a_bound)["loss"].item() / model.spec.continuous

    assert loss(0.1) - loss(0) == pytest.approx(4, rel=1e-4)


def make_constant(network, bias):
    with torch.no_grad():
        network.mlp.layers[-1].weight.zero_()
        network.mlp.layers[-1].bias.copy_(torch.tensor(bias))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SAC", {"alpha": 1e-6, "learn_alpha": False}),
        ("SAC", {"alpha": 1e-6, "learn_alpha": False, "n_step": 3}),
        ("SACV", {"alpha": 1e-6, "learn_alpha": False}),
        ("MME", {"alpha_q": 0, "reward_scale": 1}),
        ("DEMMESAC", {"alpha_q": 0, "alpha_pi": 1}),
        ("CQL", {"penalty_weight": 0, "actions_per_proposal": 1}),
        ("IQL", {}),
    ],
)
def test_a_time_limit_is_not_an_ending(name, settings):
    torch.manual_seed(0)
    data = lightsac.ReplayDataModule("tests.tasks:Constant-v0", learning_starts=40)
    model = getattr(lightsac, name)(data.spec, gamma=0.9, tau=1, lr=0.03, **SMALL | settings)
    fit(model, data, 200)
    assert last_metrics(model)["critic/q"].item() == pytest.approx(10, rel=0.1)  # 3.57 if the limit cut the bootstrap


@pytest.mark.parametrize("name", ["SAC", "SACV", "MME", "DEMMESAC", "CQL", "CalQL", "TD3BC", "IQL"])
def test_the_critic_loss_reaches_only_the_critic(name):
    model, batch = model_and_batch(name)
    model.critic_loss(batch)["loss"].backward()
    assert {key.split(".")[0] for key, x in model.named_parameters() if x.grad is not None} == {"critic"}


def test_the_offset_is_one_number_for_the_batch():
    batch = Batch(*[None] * 5)
    assert losses.shifted(batch, torch.tensor([[[-2.0], [1]]])).flatten().tolist() == [0, 3]
    assert losses.shifted(batch, torch.tensor([[[0.5], [1]]])).flatten().tolist() == [0.5, 1]


def test_uniform_proposals_add_log_two_per_dimension():
    def gap(size):
        data = lightsac.OfflineDataModule(make_log([[0]], [[0] * size], [0], [[0]], [False]))
        model = lightsac.CQL(data.spec, **SMALL)
        make_constant(model.critic, 0.0)
        everything = model.proposals
        model.proposals = lambda batch: tuple(x[:, :, :10] for x in everything(batch))
        replay = data.dataset.replay(np.ones(1, bool), torch.device("cpu"))
        return model.critic_loss(Windows(replay, model).batch(torch.zeros(1, 1, dtype=torch.long)))["gap"].item()

    assert gap(1) == pytest.approx(math.log(20))
    assert gap(3) - gap(1) == pytest.approx(2 * math.log(2))


def test_the_discrete_gap_is_a_logsumexp_over_legal_choices():
    model, batch = model_and_batch("CQL", {"action": "discrete", "mask": "lenient"})
    make_constant(model.critic, 3.0)
    assert model.critic_loss(batch)["gap"].item() == pytest.approx(math.log(2))  # two of the three are legal


@pytest.mark.parametrize(("name", "action"), [("CQL", "box"), ("CQL", "hybrid"), ("CalQL", "box")])
def test_the_sampled_gradient_keeps_the_loss_and_is_unbiased(name, action):
    exact, batch = model_and_batch(name, {"action": action}, sampled_gradient=None)
    sampled, _ = model_and_batch(name, {"action": action}, sampled_gradient=1)
    proposals, target = exact.proposals(batch), exact.backup(batch)

    def loss_and_gradient(model):
        model.proposals, model.backup = lambda batch: proposals, lambda batch: target
        found = model.critic_loss(batch)
        gradient = torch.autograd.grad(found["penalty"], list(model.critic.parameters()))
        return found["loss"].detach(), torch.cat([x.flatten() for x in gradient])

    loss, gradient = loss_and_gradient(exact)
    values, draws = map(torch.stack, zip(*(loss_and_gradient(sampled) for _ in range(400)), strict=True))
    torch.testing.assert_close(values, loss.expand_as(values))
    one_draw = (draws - gradient).norm(dim=1).square().mean().sqrt()
    assert 0 < (draws.mean(0) - gradient).norm() < 2.5 * one_draw / 400**0.5  # a bias would not shrink


def test_max_q_backup_is_above_the_sampled_one():
    plain, batch = model_and_batch("CQL")
    best, _ = model_and_batch("CQL", max_q_backup=True, actions_per_proposal=200)
    assert (best.backup(batch) - plain.backup(batch)).mean() > 0.02


@pytest.mark.parametrize(("target_gap", "direction"), [(-100, 1), (100, -1)])
def test_the_lagrange_weight_moves_towards_the_target_gap(target_gap, direction):
    data = lightsac.OfflineDataModule(random_log())
    model = lightsac.CQL(data.spec, target_gap=target_gap, **SMALL)
    fit(model, data, 3)
    assert model.lagrange.log_weight.sign().item() == direction


def test_cloning_is_finite_with_actions_on_both_bounds():
    data = lightsac.OfflineDataModule(make_log([[0], [1]], [[-2], [2]], [0, 0], [[0], [1]], [0, 0], low=-2, high=2))
    model = lightsac.CQL(data.spec, **SMALL)
    fit(model, data, 5)
    assert all(x.isfinite().all() for x in [*model.parameters(), *last_metrics(model).values()])


def test_calql_does_not_push_down_what_is_below_the_return():
    model, batch = model_and_batch("CalQL")
    high = batch._replace(extras={"return_to_go": torch.full((1, 32), 1e3)})
    value = model.soft_maximum(high, action_values(model.critic, batch.observation, model.spec))
    assert value.min() > 990
    assert all(x.abs().max() == 0 for x in torch.autograd.grad(value.sum(), list(model.critic.parameters())))


def test_returns_to_go_of_a_failure_and_of_a_true_ending():
    last, ending = torch.tensor([0, 0, 1, 0, 0, 1]).bool(), torch.tensor([0, 0, 0, 0, 0, 1]).bool()
    found = returns_to_go(-torch.ones(6), last, ending, 0.99)
    assert found.tolist() == pytest.approx([-100, -100, -100, -2.9701, -1.99, -1], abs=1e-4)


def test_discounted_sums_match_the_backward_loop():
    torch.manual_seed(0)
    values, last = torch.randn(200), torch.rand(200) < 0.05
    last[-1], expected = True, values.clone()
    for i in reversed(range(199)):
        expected[i] += 0 if last[i] else 0.9 * expected[i + 1]
    torch.testing.assert_close(discounted_sum(values, 0.9, links(last)), expected)


def test_a_hybrid_policy_counts_q_once():
    model, batch = model_and_batch("SAC", {"action": "tuple"}, learn_alpha=False)
    make_constant(model.critic, [1.0, 0.0])
    make_constant(model.policy, 0.0)
    optimizer = torch.optim.SGD([model.policy.mlp.layers[-1].bias], 1.0)
    for _ in range(60):
        optimizer.zero_grad()
        model.policy_loss(batch)["loss"].backward()
        optimizer.step()
    assert model.policy(batch.observation).branches[0].exp()[0, 0, 0].item() == pytest.approx(0.731, abs=0.002)


def test_the_hybrid_value_subtracts_both_log_probabilities():
    model, batch = model_and_batch("SAC", {"action": "tuple"}, alpha=0.5, gamma=1)
    make_constant(model.critic_target, 0.0)
    make_constant(model.policy, [0, 0, -5, -5, 0, 0])  # a narrow Gaussian, and two equal choices
    value = (model.backup(batch) - batch.reward)[batch.discount > 0].mean().item()
    assert value == pytest.approx(0.5 * (2 * (-5 + 1.4189) + math.log(2)), abs=0.3)


def test_a_branch_aims_at_a_share_of_its_legal_entropy():
    model, batch = model_and_batch("SAC", {"action": "discrete", "mask": "lenient"})
    model.temperature.loss(batch, torch.zeros(1, 32, 1))["loss"].backward()
    assert -model.temperature.log_alpha.grad.item() == pytest.approx(0.7 * math.log(2))


def test_importance_weights_scale_only_the_critics_error():
    model, batch = model_and_batch("SACV")
    halved = batch._replace(weight=torch.full((1, 32), 0.5))
    for loss, factor in [(model.critic_loss, 0.5), (model.value_loss, 0.5), (model.policy_loss, 1)]:
        full, weighted = (torch.manual_seed(0) and loss(b)["loss"] for b in (batch, halved))
        torch.testing.assert_close(weighted, factor * full)


def test_rewards_are_scaled_when_sampled_so_offline_runs_see_alpha_pi():
    _, plain = model_and_batch("SAC")
    torch.testing.assert_close(model_and_batch("DEMMESAC", alpha_pi=0.02)[1].reward, 50 * plain.reward)
    torch.testing.assert_close(
        model_and_batch("SAC", reward_scale=10, reward_shift=-5)[1].reward, 10 * plain.reward - 5
    )


def test_each_stream_has_its_own_discount():
    _, batch = model_and_batch("SAC", gamma=0.9, rewards={"curiosity": {"gamma": 0.5}})
    assert sorted(set(map(tuple, batch.discount[0].tolist()))) == [(0, 0.5), (pytest.approx(0.9), 0.5)]
    assert not batch.reward[..., 1].any()  # curiosity is silent until it has been trained


def test_the_target_interval_counts_updates():
    for updates, moved in [(2, False), (3, True)]:
        data = lightsac.ReplayDataModule("Pendulum-v1", learning_starts=40)
        model = lightsac.SAC(data.spec, target_interval=3, steps_per_update=4, **SMALL)
        before = model.critic_target.mlp.layers[0].weight.clone()
        fit(model, data, updates)
        assert torch.equal(before, model.critic_target.mlp.layers[0].weight) != moved
        assert data.step == 40 + 4 * updates


@pytest.mark.parametrize("net", [{}, {"memory": "gru", "burn_in": 2, "unroll": 3, "critic_unroll": 2}])
def test_ppo_starts_each_round_at_a_ratio_of_one_and_trains_every_weight(net):
    data = lightsac.ReplayDataModule(
        {"id": "tests.tasks:Shapes-v0", "kwargs": {"action": "hybrid", "observation": "image"}, "count": 2}
    )
    model = lightsac.PPO(data.spec, rollout=64, batch_size=64, epochs=1, clip=1e-4, net=net)
    before = {name: x.clone() for name, x in model.named_parameters()}
    fit(model, data, 3)
    assert last_metrics(model)["policy/clip_fraction"].item() == 0
    assert [name for name, x in model.named_parameters() if torch.equal(x, before[name])] == []
    assert torch.get_default_dtype() == torch.float32


def test_gae_bootstraps_at_a_time_limit():
    data = lightsac.ReplayDataModule("tests.tasks:Constant-v0")
    model = lightsac.PPO(data.spec, rollout=10, batch_size=10, gamma=0.5, gae_lambda=1)
    make_constant(model.value, 10.0)
    fit(model, data, 1)
    expected = [2 * (1 - 0.5**left) + 10 * 0.5**left for left in (5, 4, 3, 2, 1)] * 2
    assert data.buffer.extras["return"].flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.optim.Adam, {"weight_decay": 0.1, "betas": (0.0, 0.9)}),
        (torch.optim.AdamW, {"weight_decay": 0.1}),
        (torch.optim.SGD, {"momentum": 0.5, "nesterov": True, "weight_decay": 0.1}),
    ],
)
def test_a_traceable_step_is_pytorchs(kind, options):
    ours, theirs = (torch.nn.Parameter(torch.arange(4.0)) for _ in range(2))
    traced, plain = (kind([weight], lr=0.1, **options) for weight in (ours, theirs))
    optimizers.start_state(traced)
    for _ in range(5):
        ours.grad, theirs.grad = (weight.detach().sin() + 0.1 for weight in (ours, theirs))
        optimizers.traceable_step(traced, {id(traced.param_groups[0]): torch.tensor(0.1, dtype=torch.float64)})
        plain.step()
    torch.testing.assert_close(ours, theirs)


def test_each_seed_is_clipped_by_its_own_norm():
    (clipped,) = clip_each_run([torch.tensor([[30.0, 40], [0.3, 0.4]])], 1.0, runs=2)
    torch.testing.assert_close(clipped, torch.tensor([[0.6, 0.8], [0.3, 0.4]]))


def test_the_learning_rate_decays_with_progress():
    data = lightsac.OfflineDataModule(random_log())
    trainer = fit(lightsac.BC(data.spec, lr=1e-2, lr_decay="linear", **SMALL), data, 10)
    assert trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(1e-3)


def test_top_percent_clones_only_the_best_episodes():
    data = lightsac.OfflineDataModule(
        make_log([[0]] * 10, [[10]] * 9 + [[70]], [0] * 9 + [1], [[0]] * 10, [1] * 10, low=0, high=100)
    )
    trainer = fit(lightsac.BC(data.spec, top_percent=10, lr=0.01, **SMALL), data, 150)
    trainer.save_checkpoint("bc.ckpt")
    assert lightsac.load_policy("bc.ckpt").act([0.0])[0] == pytest.approx(70, abs=1)


@pytest.mark.parametrize("standardize", [True, False])
def test_standardised_advantages_weigh_alike_in_any_unit_of_reward(standardize):
    model, batch = model_and_batch("IQL", standardize_advantages=standardize)
    make_constant(model.value, [0.0])
    q = torch.randn(1, 32, 1)
    dollars, cents = (model.policy_loss(batch, x)["loss"].item() for x in (q, 100 * q - 500))
    assert (dollars == pytest.approx(cents, rel=1e-4)) == standardize
