import numpy as np
import pytest
import torch

from lightsac.datasets.dataset import Dataset
from lightsac.selection.fitted_q import inputs
from tests.helpers import make_log


def sample(time, length, starts=None):
    """The reward is the observation, which counts time."""
    last = np.arange(len(time)) % length == length - 1
    log = make_log(time[:, None], 0 * time[:, None], time, time[:, None] + 1, 0 * time, last)
    return inputs.LogSample(Dataset(log), starts).transitions


@pytest.mark.parametrize(
    ("length", "starts", "expected"),
    [(5, None, range(0, 100, 5)), (50, None, range(100)), (5, "all", range(100)), (50, "first", [0, 50])],
)
def test_start_states_are_first_states_unless_there_are_few(length, starts, expected, capsys):
    assert sample(np.arange(100), length, starts).start.tolist() == list(expected)
    assert ("only 2 start states" in capsys.readouterr().err) == (starts == "first")


def test_a_thinned_log_keeps_the_start_of_each_long_episode(monkeypatch):
    monkeypatch.setattr(inputs, "MAX_ROWS", 5000)
    log = sample(np.tile(np.arange(2100), 20), 2100)
    assert log.reward[log.start].tolist() == [0] * 20 and len(log) <= 5020


def test_a_running_mean_crosses_a_cut_into_days_but_no_gap():
    log = sample(np.array([4, 5, 6, 7, 20, 21]), length=2)
    assert log.running_mean(log.reward[:, None], 2)[:, 0].tolist() == pytest.approx([0, 2, 3.5, 4.75, 0, 10])
    torch.testing.assert_close(log.running_mean(log.reward[:, None], 1)[:, 0], torch.tensor([0.0, 4, 5, 6, 0, 20]))
