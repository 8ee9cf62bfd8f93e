import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

from lightsac.core import randomness
from lightsac.core.batch import Batch, History, Observation
from lightsac.core.codec import Codec
from lightsac.core.spec import Spec
from lightsac.nets import kernels
from lightsac.nets.distribution import ActionDistribution
from lightsac.nets.ensemble import Ensemble
from lightsac.nets.memory import Memory
from lightsac.nets.normaliser import Normaliser
from lightsac.settings.net import Net
from tests.tasks import ACTIONS, OBSERVATIONS


def one(value):
    return torch.full((1, 1, 1), float(value))


@pytest.mark.parametrize(
    ("mean", "log_std", "noise", "expected"), [(0, 0, 0, -0.918939), (0.5, -1, 1, 0.255217), (20, 0, 0, 37.694767)]
)
def test_squashed_log_probability(mean, log_std, noise, expected, monkeypatch):
    monkeypatch.setattr(randomness, "normal", lambda shape, like: one(noise))
    _, log_prob = ActionDistribution(one(mean), one(log_std), [], None, squashed=True).rsample()
    assert log_prob.item() == pytest.approx(expected, abs=1e-5)


def test_a_stored_action_scores_as_it_did_when_drawn():
    torch.manual_seed(0)
    distribution = ActionDistribution(torch.randn(1, 9, 2), torch.full((1, 9, 2), -1.0), [], None, squashed=True)
    action, log_prob = distribution.rsample()
    torch.testing.assert_close(distribution.log_prob(action), log_prob[..., 0], atol=1e-3, rtol=0)


def test_masked_choices_have_no_probability_and_are_never_taken():
    empty, legal = torch.zeros(1, 500, 0), torch.tensor([True, False, True]).expand(1, 500, 3)
    distribution = ActionDistribution(empty, empty, [torch.tensor([0.0, 50, 0]).expand(1, 500, 3)], legal, True)
    probabilities, log_prob = distribution.rsample()
    assert probabilities[0, 0].tolist() == [0.5, 0, 0.5]
    assert log_prob[0, 0].item() == pytest.approx(-math.log(2))
    taken = distribution.choose(torch.from_numpy(np.random.default_rng(0).gumbel(size=(1, 500, 3)))).mean(1)[0]
    assert taken.tolist() == pytest.approx([0.5, 0, 0.5], abs=0.06)
    assert taken[1] == 0


def test_the_mask_applies_before_the_mean():
    errors = torch.tensor([[[1.0, 1, 100]]])
    batch = Batch(*[None] * 5, mask=torch.tensor([[[True, True, False]]]))
    assert batch.mean(errors.square()).item() == 1
    assert batch.minimum(-errors[..., None]).item() == -1


def test_the_normaliser_counts_rows_not_batches():
    rows = torch.randn(1, 1600, 2, generator=torch.Generator().manual_seed(0)) * 3 + 7
    normaliser = Normaliser(2, enabled=True)
    for step in rows.split(16, 1):
        normaliser.update(step)
    torch.testing.assert_close(normaliser.shift, rows.mean(1, keepdim=True))
    torch.testing.assert_close(1 / normaliser.scale, rows.std(1, keepdim=True, correction=0))


def test_the_fast_product_has_the_right_gradients():
    torch.manual_seed(0)
    for outputs in (1, 3):
        inputs = [
            torch.randn(*shape, dtype=torch.float64, requires_grad=True)
            for shape in [(2, 17, 2), (2, 2, 4), (2, 1, 4), (2, 4, outputs), (2, 1, outputs)]
        ]
        assert torch.autograd.gradcheck(kernels.perceptron, inputs)
        assert torch.autograd.gradgradcheck(kernels.perceptron, inputs)


@pytest.mark.parametrize("members", [1, 2])
@pytest.mark.parametrize("onednn", [False, True])
def test_wide_networks_match_plain_autograd(members, onednn, monkeypatch):
    if onednn and not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(kernels, "ONEDNN", onednn)
    torch.manual_seed(0)
    x = torch.randn(members, 256, 14, requires_grad=True)
    weights = list(Ensemble(members, [14, 128, 96, 6], Net()).parameters())
    fast, plain = kernels.perceptron(x, *weights), kernels.plain(x, *weights)
    torch.testing.assert_close(fast, plain)
    expected = torch.autograd.grad(plain.square().mean(), [x, *weights])
    torch.testing.assert_close(torch.autograd.grad(fast.square().mean(), [x, *weights], retain_graph=True), expected)
    frozen = kernels.perceptron(x, *(weight.detach() for weight in weights))
    torch.testing.assert_close(torch.autograd.grad(frozen.square().mean(), [x]), expected[:1])


def test_large_inputs_give_the_same_values_and_gradients_in_chunks():
    network, x = Ensemble(2, [3, 256, 1], Net()), torch.randn(1, 3000, 3)
    weights = list(network.parameters())
    chunked, whole = network(x)[:, 0], kernels.plain(x.expand(2, -1, -1), *weights)
    assert "Cat" in network.of_rows(x.expand(2, -1, -1)).grad_fn.name()
    torch.testing.assert_close(chunked, whole)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().mean(), weights) for y in (chunked, whole)))


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_burn_in_moves_the_state_but_carries_no_gradient(cell):
    memory = Memory(2, 1, Net(memory=cell, memory_size=4, burn_in=2, unroll=2), acts=True)
    features = torch.randn(1, 1, 5, 2, requires_grad=True)
    state = torch.zeros(1, 1, 4 if cell == "gru" else 8)
    history = History(torch.zeros(1, 1, 5, 1), torch.ones(1, 1, 2, dtype=torch.bool), state, torch.tensor([[[0, 1]]]))
    output = memory(features, history)
    output.sum().backward()
    assert (features.grad[0, 0].abs().sum(1) > 0).tolist() == [False, False, True, True, False]
    assert not torch.equal(output, memory(features, history._replace(exists=~history.exists)))


@pytest.mark.parametrize("kind", ["box", "discrete", "multi", "hybrid", "tuple"])
def test_actions_survive_the_round_trip(kind):
    from lightsac.core.codec import leaf_of

    space = ACTIONS[kind]
    space.seed(0)
    codec, action = Codec(Spec.from_spaces(OBSERVATIONS["box"], space)), space.sample()
    encoded = codec.encode_actions(action)
    assert encoded.abs().max() <= 1
    for part, leaf in zip(codec.spec.actions, codec.unpack(encoded), strict=True):
        np.testing.assert_allclose(leaf[0], leaf_of(action, part, "action"), atol=1e-5)


def test_dict_observations_are_matched_by_key():
    box = spaces.Box(-9, 9, (1,))
    forward, backward = spaces.Dict([("a", box), ("b", box)]), spaces.Dict([("b", box), ("a", box)])
    assert Spec.from_spaces(forward, box) == Spec.from_spaces(backward, box)
    codec = Codec(Spec.from_spaces(backward, box))
    observation: Observation = codec.encode(*codec.split({"b": [[2.0]], "a": [[1.0]]}))
    assert observation.vector.tolist() == [[1, 2]]
