"""A policy's own state goes through the one that memory and stacked frames use."""

import numpy as np
import pytest
import torch
from torch import nn

import lightsac
from lightsac.core.errors import UserError
from lightsac.policy.export.file import default_path, export
from tests.helpers import SMALL, fit, make_log


class Accumulator(nn.Module):
    """Acts with a tenth of the sum of the observations so far, less half of the last action."""

    state_size = 2

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.full((1, 1, 1), 0.1))

    def step(self, observation, state):
        total = state[..., :1] + observation.vector
        return self.gain * total - state[..., 1:] / 2, torch.cat([total, state[..., 1:]], -1)

    def remember(self, state, action):
        return torch.cat([state[..., :1], action], -1)


class Accumulating(lightsac.Algorithm):
    def build(self):
        self.policy = Accumulator()

    def update(self, batch):
        return self.descend(self.policy, lambda batch: {"loss": 0 * self.policy.gain.flatten()}, batch)


def saved(algorithm):
    ones = np.ones((16, 1))
    data = lightsac.OfflineDataModule(make_log(ones, 0 * ones, ones[:, 0], ones, ones[:, 0]))
    fit(algorithm(data.spec, **SMALL), data, 1).save_checkpoint("own.ckpt")
    return lightsac.load_policy("own.ckpt")


def test_own_state_reaches_load_policy_and_exports():
    policy, expected = saved(Accumulating), [0.1, 0.15, 0.225]
    assert [policy.act([1.0]).item() for _ in range(2)] == pytest.approx(expected[:2])
    program = torch.export.load(export(policy, "own.pt2").path).module()
    assert policy.act([1.0]).item() == pytest.approx(expected[2])  # the export left its episode alone
    policy.reset()
    assert policy.act([1.0]).item() == pytest.approx(expected[0])
    state = torch.zeros(1, policy.actor.state_size)
    for right in expected:
        action, state, _ = program(torch.ones(1, 1), state)
        assert action.item() == pytest.approx(right)


def test_a_step_that_forgets_its_state_is_refused(monkeypatch):
    monkeypatch.setattr(Accumulator, "step", lambda self, observation, state: observation.vector)
    with pytest.raises(UserError, match="must return the action and the next state"):
        saved(Accumulating)


def test_the_default_path_replaces_only_an_export(tmp_path):
    policy = saved(Accumulating)
    out = export(policy, default_path("own.ckpt", "torch")).path
    assert default_path("own.ckpt", "torch") == out
    torch.export.save(torch.export.export(nn.Linear(1, 1), (torch.ones(1),)), out)
    with pytest.raises(UserError, match="not written by lightsac"):
        default_path("own.ckpt", "torch")
