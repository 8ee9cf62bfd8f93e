"""FlashSAC against a second calculation that shares no code with it, and its parts against worked values."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import lightsac
from lightsac.core import randomness
from lightsac.core.batch import Batch, Observation, Steps
from lightsac.settings.net import Net
from tests.helpers import fit, online

ROWS, ATOMS, LIMIT, LR, TAU = 6, 11, 5.0, 0.05, 0.3
TINY = {"policy_hidden": [4], "critic_hidden": [4, 4]}


def three_atoms():
    return lightsac.CategoricalCritic(online().spec, Net(hidden=(2,)), atoms=3, low=-1, high=1)


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        (0.5, 0.5, [0, 0.45, 0.55]),
        (0.0, 1.0, [0.2, 0.5, 0.3]),  # each atom lands on an atom, where a floor and a ceiling would lose it
        (-0.25, 0.0, [0.25, 0.75, 0]),
        (9.0, 1.0, [0, 0, 1]),
    ],
)
def test_the_projection_has_the_worked_values(reward, discount, expected):
    found = three_atoms().project(torch.tensor([0.2, 0.5, 0.3]), torch.tensor([reward]), torch.tensor([discount]))
    assert found.tolist() == pytest.approx(expected, abs=1e-6)


def test_the_lowest_critic_gives_its_whole_distribution():
    probs = torch.tensor([[[0.5, 0, 0.5], [1, 0, 0]], [[0.1, 0.9, 0], [0, 0, 1]]])
    assert torch.equal(three_atoms().lowest(probs), torch.tensor([[0.1, 0.9, 0], [1, 0, 0]]))


@pytest.mark.parametrize(("returns", "divisor"), [([1, -1, 3, -3], math.sqrt(5)), ([-20, -21, -19, -20], 21 / 5)])
def test_rewards_are_divided_by_the_deviation_or_a_fifth_of_the_largest_return(returns, divisor):
    scaler = lightsac.RewardScaler()
    assert scaler(torch.ones(1, 1, 1)) == 1
    for pair in np.reshape(returns, (2, 2)):
        scaler.observe(Steps(*[None] * 7, running_return=pair.astype(float)))
    assert scaler(torch.ones(1, 1, 1)).item() == pytest.approx(1 / divisor)


def test_the_scale_counts_the_warm_up_and_starts_anew_with_each_episode():
    data = online("tests.tasks:Constant-v0", learning_starts=9)
    model = lightsac.FlashSAC(data.spec, gamma=0.5, batch_size=4, net=TINY)
    fit(model, data, 1)
    # An episode's last step starts the next sum, as in the authors' code.
    returns = [1, 1.5, 1.75, 1.875, 1, 1.5, 1.75, 1.875, 1.9375, 1]
    assert model.reward_scaler.divisor().item() == pytest.approx(max(np.std(returns), 1.9375 / 5))
    assert model.reward_scaler.returns.mean.item() == pytest.approx(np.mean(returns))


def test_noise_is_held_for_k_steps_with_odds_of_one_in_k_squared():
    model, rng = lightsac.FlashSAC(online().spec, net=TINY), np.random.default_rng(0)
    shares = np.bincount([model.noise_duration(rng) for _ in range(5000)]) / 5000
    odds = np.arange(1, 17) ** -2.0
    np.testing.assert_allclose(shares, [0, *odds / odds.sum()], atol=0.015)


class Network:
    """One member, in PyTorch's own layers, which are read in the order in which they are used."""

    def __init__(self, module, member):
        own = {key: x[member].squeeze(0).clone() for key, x in module.state_dict().items()}
        self.tensors = {key: x.requires_grad_(key.endswith(("weight", "bias"))) for key, x in own.items()}
        self.layers = {}
        for key, x in self.tensors.items():
            self.layers.setdefault(key.rpartition(".")[0], {})[key.rpartition(".")[2]] = x
        self.weights = [x for x in self.tensors.values() if x.requires_grad]

    def __call__(self, x, training):
        def norm(x, own):
            return F.batch_norm(x, own["mean"], own["variance"], own["weight"], own["bias"], training, 0.01, 1e-5)

        first_norm, first, *blocks, rms, head = self.layers.values()
        x = norm(x, first_norm) @ first["weight"]
        for up, up_norm, down, down_norm in zip(*[iter(blocks)] * 4, strict=True):
            x = x + norm(norm(x @ up["weight"], up_norm).relu() @ down["weight"], down_norm).relu()
        return F.rms_norm(x, x.shape[-1:], rms["weight"], 1e-6) @ head["weight"] + head["bias"]

    @torch.no_grad()
    def step(self, gradients):
        for weight, gradient in zip(self.weights, gradients, strict=True):
            weight -= LR * gradient
        for layer in self.layers.values():
            if layer["weight"].dim() == 2:
                layer["weight"].copy_(F.normalize(layer["weight"], dim=0))
            else:
                parts = [layer[key] for key in ("weight", "bias") if key in layer]
                factor = math.sqrt(len(parts[0])) / torch.cat(parts).norm()
                torch._foreach_mul_(parts, factor)


def sample(output, noise):
    mean, spread = output.chunk(2, -1)
    gaussian = torch.distributions.Normal(mean, (-10 + 6 * (1 + spread.tanh())).exp())
    u = gaussian.loc + gaussian.scale * noise
    return u.tanh(), (gaussian.log_prob(u) + 2 * u.cosh().log()).sum(-1)


def scattered(probs, values):
    target = torch.zeros_like(probs)
    for row, atom in np.ndindex(*probs.shape):
        place = (min(max(values[row, atom].item(), -LIMIT), LIMIT) + LIMIT) / (2 * LIMIT) * (ATOMS - 1)
        below = math.floor(place)
        target[row, below] += probs[row, atom] * (1 - (place - below))
        target[row, min(below + 1, ATOMS - 1)] += probs[row, atom] * (place - below)
    return target


def by_hand(model, s, a, reward, discount, later, noise, updates):
    policy, log_alpha = Network(model.policy, 0), math.log(0.2)
    critics, targets = ([Network(x, member) for member in (0, 1)] for x in (model.critic, model.critic_target))
    atoms = torch.linspace(-LIMIT, LIMIT, ATOMS, dtype=torch.float64)
    for update in range(updates):
        if update % 2 == 0:
            action, log_prob = sample(policy(torch.cat([s, later]), True)[:ROWS], noise)
            q = torch.minimum(*(critic(torch.cat([s, action], 1), False).softmax(1) @ atoms for critic in critics))
            policy.step(torch.autograd.grad((math.exp(log_alpha) * log_prob - q).mean(), policy.weights))
            log_alpha -= LR * math.exp(log_alpha) * (-log_prob.mean().item() + 0.478 * 2)
        with torch.no_grad():
            action, log_prob = sample(policy(later, False), noise)
            both = torch.cat([torch.cat([s, a], 1), torch.cat([later, action], 1)])
            one, other = (target(both, True)[ROWS:].softmax(1) for target in targets)
            lowest = torch.where((one @ atoms < other @ atoms)[:, None], one, other)
            goal = scattered(lowest, reward + discount * (atoms - math.exp(log_alpha) * log_prob[:, None]))
        for critic, target in zip(critics, targets, strict=True):
            critic.step(torch.autograd.grad(F.cross_entropy(critic(both, True)[:ROWS], goal) / 2, critic.weights))
            for own, theirs in zip(target.weights, critic.weights, strict=True):
                own.data = (1 - TAU) * own.data + TAU * theirs.data
    networks = {"policy": [policy], "critic": critics, "critic_target": targets}
    found = {
        f"{name}.{key}": torch.stack([torch.atleast_2d(member.tensors[key].detach()) for member in members])
        for name, members in networks.items()
        for key in members[0].tensors
    }
    return found | {"temperature.log_alpha": torch.full((1, 1, 1), log_alpha, dtype=torch.float64)}


def test_three_updates_match_a_second_calculation_in_float64(monkeypatch):
    torch.manual_seed(0)
    settings = {"optimizer": torch.optim.SGD, "lr": LR, "tau": TAU, "alpha": 0.2, "atoms": ATOMS, "net": TINY}
    model = lightsac.FlashSAC(online().spec, **settings).double()
    for weight in [*model.critic_target.parameters(), *model.critic.parameters()]:
        weight.data += 0.1 * torch.randn_like(weight)
    model.reward_scaler.largest.fill_(10)
    s, a, reward, later, noise = torch.randn(ROWS, 11, dtype=torch.float64).split([3, 2, 1, 3, 2], 1)
    discount = torch.tensor([[0.9]] * (ROWS - 1) + [[0]], dtype=torch.float64)
    monkeypatch.setattr(randomness, "normal", lambda shape, like: noise.repeat(1, shape[1] // ROWS, 1))
    expected = by_hand(model, s, a, 3 * reward / 2, discount, later, noise, updates=3)

    for model.updates in range(3):
        model.update(Batch(Observation(s[None]), a[None], 3 * reward[None], discount[None], Observation(later[None])))

    torch.testing.assert_close({key: model.state_dict()[key] for key in expected}, expected, atol=1e-7, rtol=0)


def test_the_weights_start_on_the_sphere():
    model = lightsac.FlashSAC(online().spec, net=TINY)
    for name, weight in model.named_parameters():
        if weight.shape[1] > 1:
            torch.testing.assert_close(weight.norm(dim=1), torch.ones_like(weight[:, 0]), msg=name)
