import json

import numpy as np
import pytest

import lightsac
from lightsac.datasets.dataset import Dataset
from lightsac.selection.candidates import Controller
from lightsac.selection.fitted_q import fqe
from lightsac.selection.output import Selection
from tests.helpers import make_log
from tests.tasks import random_log

GAMMA = 0.9


def step(state, action, rng):
    """A level that should stay at 0.5, and a price that no action moves."""
    level, price = state.T
    noise = rng.standard_normal(state.shape).T
    later = np.stack([0.7 * level + 0.3 * action[:, 0] + 0.05 * noise[0], 0.9 * price + 0.2 * noise[1]], 1)
    return later, price - (level - 0.5) ** 2


def tank_log(control, steps=2000, **changes):
    rng, state, rows = np.random.default_rng(0), np.zeros((1, 2)), []
    for _ in range(steps):
        action = np.clip(control(state, rng), -1, 1)
        later, reward = step(state, action, rng)
        rows.append((state[0], action[0], reward[0], later[0]))
        state = later
    columns = dict(zip(("observation", "action", "reward", "next_observation"), zip(*rows, strict=True), strict=True))
    return make_log(**columns | changes, terminated=np.zeros(steps), last=np.arange(steps) == steps - 1)


def noisy(spread):
    return lambda state, rng: rng.normal(0, spread, (len(state), 1))


def constant(value):
    return lambda state, _=None: np.full((len(state), 1), value)


def true_return(control, log):
    state, total, plant, own = log.observation, 0, np.random.default_rng(1), np.random.default_rng(2)
    for time in range(100):
        state, reward = step(state, np.clip(control(state, own), -1, 1), plant)
        total += GAMMA**time * reward.mean()
    return total


def compared(log, policies, updates=150):
    for policy in policies.values():
        policy.batched = True
    return lightsac.select(policies, data=log, gamma=GAMMA, method="fqe", updates=updates).comparison


@pytest.fixture(scope="module")
def wide():
    log = tank_log(noisy(0.5))
    policies = {"bad": constant(-0.15), "good": constant(0.2), "twin": constant(0.2), "fair": constant(0.17)}
    true = {name: true_return(x, log) - true_return(noisy(0.5), log) for name, x in policies.items()}
    return compared(log, policies), true


def test_one_unbroken_log_gives_intervals_that_hold_the_true_gains(wide):
    found, true = wide
    for name, policy in found.policies.items():
        assert policy.gain.low < true[name] < policy.gain.high < policy.gain.low + 1, name
    assert [x.gain.verdict for x in found.policies.values()] == ["better", "better", "better", "worse"]
    assert list(found.policies) == ["good", "twin", "fair", "bad"]


def test_a_pair_is_told_apart_although_their_returns_overlap(wide):
    found, _ = wide
    assert found.policies["fair"].returns.high > found.policies["good"].returns.low
    assert found.pairs["good", "fair"].verdict == "better"


def test_a_policy_is_not_told_from_its_twin(wide):
    found, _ = wide
    assert (found.recommended, found.rivals("good")) == ("good", ["twin"])


def test_a_narrow_log_cannot_tell_a_policy_that_leaves_it():
    found = compared(tank_log(noisy(0.03)), {"far": constant(0.5), "near": constant(0.0)})
    assert list(found.policies) == ["near", "far"] and found.recommended is None
    near, far = found.policies.values()
    assert (near.coverage.unsupported_share, far.coverage.unsupported_share) == (0, 1)
    assert near.gain.verdict == far.gain.verdict == found.pairs["near", "far"].verdict == "cannot tell"
    assert Selection("", GAMMA, found).remarks[0].startswith("This log cannot tell")


def test_a_policy_whose_usual_actions_add_up_to_unknown_states_is_not_judged():
    found = compared(tank_log(noisy(0.3)), {"persistent": constant(0.6)}).policies["persistent"]
    assert found.coverage.unsupported_share < 0.01
    assert found.coverage.extrapolated_share > 0.5 and found.gain.verdict == "cannot tell"


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (300, 1e4)])
def test_the_value_of_a_two_state_chain(offset, unit):
    """Only the second action pays. The policy plays -0.5 and then +0.5."""
    action, state = np.random.default_rng(0).uniform(-1, 1, (400, 1)), np.tile([[0], [1]], (200, 1))
    second = state[:, 0] == 1
    log = make_log(state + offset, action, unit * action[:, 0] * second, state + 1 + offset, second, second)
    found = compared(log, {"it": lambda observation: np.where(observation > offset + 0.5, 0.5, -0.5)})
    assert found.policies["it"].returns.value / unit == pytest.approx(0.45, abs=0.02)
    assert found.log.value / unit == pytest.approx(0.9 * action[second].mean(), abs=0.02)


def pi_controller():
    total = np.zeros((1, 1))

    def control(state, rng):
        total[:] += 0.05 * (0.2 - state[:, :1])
        return total + 0.5 * (0.2 - state[:, :1])

    return control


@pytest.mark.parametrize(
    ("log", "problem"),
    [
        (lambda: tank_log(noisy(0.5), steps=50), "has 50 steps"),
        (lambda: tank_log(pi_controller()), "follows from the observations"),
        (lambda: tank_log(noisy(0.5), reward=np.ones(2000)), "Every reward in the log is 1"),
    ],
)
def test_a_problem_is_reported_before_the_fit_and_withholds_every_verdict(log, problem, monkeypatch, capsys):
    said, fit = [], fqe.fit
    monkeypatch.setattr(fqe, "fit", lambda *arguments: said.append(capsys.readouterr().err) or fit(*arguments))
    found = compared(log(), {"up": constant(0.2), "down": constant(-0.2)}, updates=10)
    assert problem in said[0] and problem in found.problems[0]
    assert {x.verdict for x in [*found.pairs.values(), *(x.gain for x in found.policies.values())]} == {"cannot tell"}


def test_images_and_mixed_actions_give_finite_numbers_and_no_verdict():
    def act(observation):
        return {"push": observation["speed"], "gear": np.zeros(len(observation["speed"]), int)}

    found = compared(random_log(kwargs={"observation": "image", "action": "hybrid"}, size=250), {"it": act}, updates=10)
    json.dumps(Selection("", GAMMA, found).to_dict(), allow_nan=False)
    assert "holds images" in found.problems[0] and found.recommended is None


def test_a_plain_function_gets_one_observation_at_a_time_from_a_log_without_names():
    log = tank_log(noisy(0.5), steps=300)
    controller = Controller(lambda state: 2 * float(state[0]), Dataset(log).spec, "it")
    np.testing.assert_allclose(controller.act(log.observation), 2 * log.observation[:, :1])
