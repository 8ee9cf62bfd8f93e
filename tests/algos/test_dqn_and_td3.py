"""What the recordings from other libraries do not cover."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import lightsac
from lightsac.core.batch import Batch, Observation
from lightsac.core.spec import Spec
from tests.helpers import SHAPES, SMALL, TINY, assert_same_training, fit, online, train

SPEC = Spec.from_spaces(spaces.Box(-1, 1, (1,)), spaces.Discrete(3))
FREE = Observation(torch.zeros(1, 1, 1))
MASKED = FREE._replace(legal=torch.tensor([[[True, True, False]]]))
CHOICES = [SHAPES, "env.kwargs.action=discrete", "env.kwargs.mask=info"]


def set_output(network, values):
    last = network.mlp.layers[-1]
    last.weight.data.zero_()
    last.bias.data.copy_(torch.tensor(values))


@pytest.mark.parametrize(("observation", "expected"), [(FREE, [8, 10, 12]), (MASKED, [9, 11, 13])])
def test_a_dueling_head_centres_the_legal_advantages(observation, expected):
    policy = lightsac.DQN(SPEC, **SMALL).policy
    set_output(policy, [10, 1, 3, 5])
    assert policy.table(observation).flatten().tolist() == expected


@pytest.mark.parametrize(
    ("double", "following", "value"), [(False, FREE, 30), (False, MASKED, 20), (True, FREE, 30), (True, MASKED, 10)]
)
def test_the_target_takes_the_best_legal_action_of_the_right_network(double, following, value):
    model = lightsac.DQN(SPEC, double=double, dueling=False, **SMALL)
    set_output(model.policy, [2, 1, 3])
    set_output(model.policy_target, [10, 20, 30])
    one = torch.ones(1, 1, 1)
    batch = Batch(observation=FREE, action=None, reward=one, discount=one / 2, next_observation=following)
    assert model.backup(batch).item() == 1 + value / 2


@pytest.mark.parametrize(("epsilon", "expected"), [(0.2, [0.1, 0.9, 0]), (0, [0, 1, 0]), (1, [0.5, 0.5, 0])])
def test_exploration_is_uniform_over_the_legal_actions(epsilon, expected):
    policy = lightsac.DQN(SPEC, dueling=False, **SMALL).policy
    set_output(policy, [1, 2, 3])
    policy.epsilon.fill_(epsilon)
    assert policy(MASKED).branches[0].exp().flatten().tolist() == pytest.approx(expected, abs=1e-3)
    assert policy(MASKED).choose().flatten().tolist() == [0, 1, 0]


def test_epsilon_falls_with_the_steps():
    data = online("CartPole-v1")
    model = lightsac.DQN(data.spec, exploration_steps=40, final_epsilon=0.2, steps_per_update=4, **SMALL)
    fit(model, data, 5)
    assert model.policy.epsilon.item() == pytest.approx(0.6)


@pytest.mark.parametrize(("longest", "least", "most"), [(1, 0.4, 0.6), (100, 0.75, 1)])
def test_random_actions_are_held(longest, least, most):
    taken = []

    def noting(action):
        taken.append(action)
        return action

    task = gym.make("CartPole-v1")
    data = online(gym.wrappers.TransformAction(task, noting, task.action_space))
    fit(lightsac.DQN(data.spec, final_epsilon=1, max_noise_duration=longest, **SMALL), data, 400)
    assert least < np.mean(np.diff(taken) == 0) < most


def test_dqn_refuses_continuous_actions():
    with pytest.raises(lightsac.UserError, match="only discrete"):
        lightsac.DQN(online("Pendulum-v1").spec)


@pytest.mark.parametrize("command", [["algo=dqn", "algo.quantiles=3", *CHOICES], ["algo=td3", SHAPES]])
def test_seeds_go_on_exactly(command):
    command = [*command, *TINY, "learning_starts=16", "seeds=[0,1]"]
    train(*command, "steps=30")
    assert_same_training(train(*command, "steps=44"), train(*command, "steps=44", run_dir="whole"))


@pytest.mark.parametrize("format", ["pt2", "onnx", "c"])
def test_a_trained_dqn_takes_the_action_of_the_highest_q_and_is_exported(format):
    if format == "onnx":
        pytest.importorskip("onnxruntime")
    run = lightsac.train("dqn", *TINY, env="CartPole-v1", steps=40, learning_starts=16, run_dir="run")
    seen = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    assert run.policy.act(seen).tolist() == np.argmax([run.q(seen, 0), run.q(seen, 1)], 0).tolist()
    assert run.export(f"policy.{format}").is_file()  # which is checked against the policy as it is written


@pytest.mark.parametrize(("weight", "output", "gradient"), [(1.0, 20.0, 34), (1.0, -20.0, -34), (0.0, 20.0, 0)])
def test_td3_is_pulled_back_from_the_flat_ends_of_its_tanh(weight, output, gradient):
    model = lightsac.TD3(Spec.from_spaces(*[spaces.Box(-1, 1, (1,))] * 2), saturation_weight=weight, **SMALL)
    set_output(model.policy, [output])
    batch = Batch(observation=FREE, action=None, reward=None, discount=None, next_observation=None)
    model.policy_loss(batch)["loss"].backward()
    assert model.policy.mlp.layers[-1].bias.grad.item() == gradient
