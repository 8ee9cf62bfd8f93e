import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from gymnasium import spaces

from lightsac.core.errors import UserError
from lightsac.datasets.sources import from_memory, load_log


def arrays():
    return {
        "observations": np.arange(8, dtype=np.float32).reshape(4, 2),
        "actions": np.array([[0.5], [-0.5], [0.25], [1]]),
        "rewards": np.array([1.0, 2, 3, 4]),
        "terminals": np.array([False, True, False, False]),
    }


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, torch.from_numpy])
def test_arrays_lists_and_tensors(convert):
    log = load_log({name: convert(values) for name, values in arrays().items()})
    assert log.next_observation[[0, 2]].tolist() == [[2, 3], [6, 7]]
    assert (log.returns().tolist(), log.usable().tolist()) == ([3, 7], [True, True, True, False])
    assert (log.source, log.guessed_bounds, log.names) == ("memory", True, None)


def test_the_callers_arrays_are_not_shared():
    given = arrays()
    log = from_memory(given, action_low=-1, action_high=1)
    assert not np.shares_memory(log.observation, given["observations"]) and not log.guessed_bounds


def test_a_dict_of_observations_keeps_its_parts():
    parts = {"camera": np.zeros((4, 8, 8, 3), np.uint8), "arm": np.ones((4, 2))}
    log = from_memory(arrays() | {"observations": parts})
    assert log.observation_space["camera"] == spaces.Box(0, 255, (8, 8, 3), np.uint8)
    assert log.next_observation["arm"].shape == (4, 2)


@pytest.mark.parametrize("frame", [pd.DataFrame, lambda c: pd.DataFrame(c).set_index("Time"), pl.DataFrame, pa.table])
def test_a_data_frame_takes_the_settings_of_a_file(frame):
    times = np.datetime64("2025-03-01", "us") + np.array([30, 15, 0]) * np.timedelta64(1, "m")
    data = frame({"Time": times, "Temp (°C)": [23.0, 22, 20], "Pump": ["ON", "OFF", "ON"]})
    log = from_memory(data, columns={"observation": "Temp", "action": "Pump"}, derive={"reward": "lead(Temp)"})
    assert (log.reward.tolist(), log.action.tolist(), log.period) == ([22, 23], [1, 0], 900)
    assert log.names["action"][0]["categories"] == ["OFF", "ON"]


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (arrays() | {"rewards": [1, np.nan, 3, 4]}, {}, "row 1 .*column rewards: the value is missing"),
        (arrays() | {"rewards": np.ones(3)}, {}, "rewards has 3"),
        ({"observations": np.ones((4, 2))}, {}, "no action or reward column"),
        ({}, {}, "no observation or action or reward"),
        (np.ones((4, 2)), {}, "not a mapping of arrays or a data frame"),
        (arrays(), {"delimiter": ";"}, "Unknown key data.delimiter"),
    ],
)
def test_mistakes_are_named(data, settings, message):
    with pytest.raises(UserError, match=message):
        load_log(data, **settings)
