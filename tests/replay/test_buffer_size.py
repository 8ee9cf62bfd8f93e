"""Replay takes the memory that the job needs, and its size changes no result."""

import math
import sys

import psutil
import pytest
import torch
from gymnasium import spaces

import lightsac
from lightsac.core import memory
from lightsac.core.batch import Observation, Steps
from lightsac.core.spec import Spec
from lightsac.replay.storage import Replay
from tests.helpers import SMALL, fit, online

CPU = torch.device("cpu")


def test_a_short_run_is_not_refused_for_a_capacity_that_it_never_reaches():
    data = online(replay={"capacity": 10**12, "prioritized": True}, steps=30)
    fit(lightsac.SAC(data.spec, **SMALL), data, -1)
    assert len(data.buffer.replay) == 30 and data.buffer.replay.capacity < 40


@pytest.mark.parametrize(
    ("env", "replay"),
    [
        ({"id": "tests.tasks:Shapes-v0", "kwargs": {"observation": "image"}}, {"prioritized": True, "capacity": 2000}),
        ({"id": "tests.tasks:GoalShapes-v0", "count": 2}, {"hindsight": "future", "capacity": 37}),
    ],
)
def test_a_buffer_that_grows_gives_the_bits_of_one_that_was_whole_from_the_start(env, replay, monkeypatch):
    def weights(rows):
        monkeypatch.setattr(lightsac.ReplayDataModule, "_expected_rows", lambda _: rows)
        torch.manual_seed(0)
        data = online(env, replay=replay)
        model = lightsac.SAC(data.spec, steps_per_update=4, **SMALL)
        fit(model, data, 8)
        return model.state_dict()

    torch.testing.assert_close(weights(12), weights(math.inf), rtol=0, atol=0)


@pytest.mark.parametrize(("steps", "updates"), [(8, 4), (9, 8), (20, 20)])
def test_updates_that_waited_for_a_batch_of_8_catch_up_without_a_burst(steps, updates):
    data = online(learning_starts=0, steps=steps)
    assert fit(lightsac.SAC(data.spec, **SMALL), data, -1).global_step == updates


def test_a_wide_choice_takes_one_number_and_reads_back_whole():
    space = spaces.Tuple([spaces.Discrete(10_000), spaces.Box(-1, 1, (1,)), spaces.Discrete(2)])
    spec, choices = Spec.from_spaces(space, space), (torch.tensor([[0], [9_999], [-1]]) == torch.arange(10_000)).float()
    amounts, flags = torch.full((3, 1), 0.5), torch.eye(3, 2)
    vector, action = torch.cat([choices, amounts, flags], 1), torch.cat([amounts, choices, flags], 1)
    ended, replay = torch.ones(3, dtype=torch.bool), Replay(spec, 3, CPU)
    replay.extend(Steps(Observation(vector), action, torch.ones(3), Observation(vector.flip(0)), ended, ended))
    columns = replay.read(torch.arange(3))
    assert replay.table.shape == (3, 14)
    assert torch.equal(columns["action"], action) and torch.equal(columns["next_vector"], vector.flip(0))
    assert torch.equal(torch.cat([*replay.pieces("vector")]), vector)
    unpacked = Replay(spec, 3, CPU)
    unpacked.load_state_dict(replay.state_dict() | {"table": torch.cat([*columns.values()], 1)})
    assert torch.equal(unpacked.table, replay.table)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_ulimit_counts():
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 10**8, before[1]))
    try:
        left = memory.available()
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)
    assert left == pytest.approx(1e8, rel=0.1)
