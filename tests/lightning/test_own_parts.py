"""A user's own policy, critic, trunk and optimiser: what was trained is what is scored, loaded and exported."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import lightsac
from lightsac.__main__ import main
from lightsac.core.batch import Observation
from tests.helpers import SMALL, fit, online
from tests.tasks import random_log

SEEN = np.random.default_rng(0).uniform(-1, 1, (5, 3)).astype(np.float32)


class Deeper(lightsac.Policy):
    def __init__(self, spec, net):
        super().__init__(spec, net)
        self.block = nn.Linear(3, 3)

    def forward(self, observation):
        return super().forward(observation._replace(vector=self.block(observation.vector)))


class Trunk(nn.Sequential):
    def __init__(self, inputs, hidden):
        super().__init__(nn.Linear(inputs, hidden[0]), nn.Dropout(0.2), nn.GELU())


class PlainCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.q = nn.Linear(5, 2)

    def forward(self, observation, action):
        return self.q(torch.cat([observation.vector, action], -1)).movedim(-1, 0)[..., None]


class DeeperSAC(lightsac.SAC):
    def build(self):
        super().build()
        self.policy = Deeper(self.spec, self.settings.net)


class AlteredSAC(lightsac.SAC):
    """The same class and the same weights as the stock policy, but another function."""

    def build(self):
        super().build()
        self.policy.mlp.activation = torch.sin


class PlainModules(lightsac.Algorithm):
    def build(self):
        self.policy = nn.Sequential(nn.Linear(3, 8), nn.LayerNorm(8), nn.Linear(8, 2), nn.Tanh())
        self.gain = nn.Parameter(torch.ones(()))

    def update(self, batch):
        def loss(batch):
            return (self.gain * self.policy(batch.observation.vector) - batch.action).square().mean()

        return self.descend([self.policy, self.gain], loss, batch)


class OwnCriticCQL(lightsac.CQL):
    def build(self):
        super().build()
        self.critic = PlainCritic()
        self.critic_target = lightsac.target_of(self.critic)


KINDS = {
    "subclass": (DeeperSAC, {}),
    "altered": (AlteredSAC, {}),
    "plain": (PlainModules, {}),
    "trunk": (lightsac.SAC, {"trunk": Trunk, "policy_hidden": [5]}),
    "critic": (OwnCriticCQL, {}),
}


@pytest.mark.parametrize("name", KINDS)
def test_what_was_trained_is_what_is_scored_and_loaded(name):
    (kind, net), data = KINDS[name], online(eval={"episodes": 1})
    model = kind(data.spec, batch_size=8, lr=0.01, normalize_observations=False, net={"hidden": [8], **net})
    before = copy.deepcopy(dict(model.named_parameters()))
    trainer = fit(model, data, 3)
    trainer.save_checkpoint("own.ckpt")
    assert not any(torch.equal(before[key], weight) for key, weight in model.named_parameters())
    vector, policy = torch.from_numpy(SEEN)[None], model.policy.eval()
    own = policy(vector) if name == "plain" else policy(Observation(vector)).choose()
    expected = own[0].detach().numpy() * [2, 50] + [0, 50]
    np.testing.assert_allclose(lightsac.load_policy("own.ckpt").act(SEEN), expected, atol=1e-4)
    (scores,) = trainer.validate(kind.load_from_checkpoint("own.ckpt"), data, verbose=False)
    assert scores["eval/return_mean"] == trainer.validate(model, data, verbose=False)[0]["eval/return_mean"]
    if name == "subclass":
        main(["export", "own.ckpt", "--format", "torch"])
        exported = torch.export.load("policy.pt2").module()(torch.from_numpy(SEEN))
        np.testing.assert_allclose(exported, expected, atol=1e-4)


def test_a_policy_that_its_classes_cannot_rebuild_is_refused_until_it_is_given():
    data = online()
    model = lightsac.SAC(data.spec, **SMALL)
    model.policy.mlp.activation = torch.sin
    model.policy.extra = nn.Linear(1, 1)
    fit(model, data, 1).save_checkpoint("own.ckpt")
    with pytest.raises(lightsac.UserError, match="cannot be rebuilt"):
        lightsac.load_policy("own.ckpt")
    assert lightsac.load_policy("own.ckpt", policy=model.policy).act(SEEN).shape == (5, 2)


def test_a_policy_that_was_altered_outside_its_algorithm_is_not_loaded_as_the_stock_one():
    data = online()
    model = lightsac.SAC(data.spec, **SMALL)
    model.policy.mlp.activation = torch.sin
    fit(model, data, 1).save_checkpoint("own.ckpt")
    with pytest.raises(lightsac.UserError, match="acts differently"):
        lightsac.load_policy("own.ckpt")


def test_a_parametrised_critic_gets_plain_pytorchs_gradients():
    class Normed(lightsac.SAC):
        def build(self):
            super().build()
            nn.utils.parametrizations.weight_norm(self.critic.mlp.layers[0])
            self.critic_target = lightsac.target_of(self.critic)

    data = lightsac.OfflineDataModule(random_log())
    model = Normed(data.spec, **SMALL)
    fit(model, data, 1)
    batch, twin = data.next_batch(), copy.deepcopy(model.critic)
    first, last = twin.mlp.layers
    hidden = (torch.cat([batch.observation.vector, batch.action], -1) @ first.weight + first.bias).relu()
    expected = torch.autograd.grad((hidden @ last.weight + last.bias).square().mean(), list(twin.parameters()))
    model.descend(model.critic, lambda batch: model.critic(batch.observation, batch.action).square().mean(), batch)
    torch.testing.assert_close([weight.grad for weight in model.critic.parameters()], list(expected))


def test_a_part_of_a_network_descends_alone_and_a_stranger_is_refused():
    data = lightsac.OfflineDataModule(random_log())
    model = lightsac.SAC(data.spec, **SMALL)
    fit(model, data, 1)
    before = copy.deepcopy(model.critic.state_dict())
    metrics = model.descend(model.critic.mlp.layers[1], model.critic_loss, data.next_batch())
    moved = {key for key, x in model.critic.state_dict().items() if not torch.equal(x, before[key])}
    assert moved == {"mlp.layers.1.weight", "mlp.layers.1.bias"} and "critic.mlp.layers.1/loss" in metrics
    with pytest.raises(lightsac.UserError, match="attributes of the algorithm"):
        model.descend(nn.Linear(1, 1), model.critic_loss, data.next_batch())
