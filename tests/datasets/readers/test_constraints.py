"""data.exogenous, data.action_rate and data.limits."""

import json

import numpy as np
import pytest

from lightsac.core.errors import UserError
from lightsac.datasets.dataset import Dataset
from lightsac.datasets.sources import from_memory

PLANT = {
    "Level (m)": [1.0, 2, 3],
    "Set Point": [5.0, 5, 6],
    "Mode": ["Eco", "Boost", "Eco"],
    "Pump (%)": [10.5, 20, 30],
    "Valve": [0.5, 0.25, 0.5],
}
ROLES = {
    "columns": {"observation": ["Level", "Set Point", "Mode"], "action": ["Pump", "Valve"]},
    "derive": {"reward": '-abs(lead(Level) - "Set Point")'},
}


def test_the_settings_reach_the_spec_by_full_names_and_leave_the_hash():
    data = Dataset(from_memory(PLANT, **ROLES, exogenous=["set point"], action_rate=2, limits={"LEVEL": [None, 38]}))
    names = json.loads(json.dumps(data.spec.names))
    assert (names["exogenous"], names["limits"]) == (["Set Point"], {"Level (m)": [None, 38]})
    assert names["action_rate"] == {"Pump (%)": 2, "Valve": 2}
    assert names["derive"][names["reward"]]["expression"] == ROLES["derive"]["reward"]
    assert data.hash == Dataset(from_memory(PLANT, **ROLES)).hash


@pytest.mark.parametrize("rate", [[3, None], {"pump": 3}, {"action[0]": 3}])
def test_a_rate_for_one_column(rate):
    assert from_memory(PLANT, **ROLES, action_rate=rate).names["action_rate"] == {"Pump (%)": 3}


def test_arrays_go_by_their_places():
    arrays = {"observations": np.arange(12.0).reshape(4, 3), "actions": np.eye(4, 2) / 2, "rewards": np.ones(4)}
    names = Dataset(from_memory(arrays, exogenous=["observation[2]"], action_rate=[1, 2])).spec.names
    assert (names["exogenous"], names["action_rate"]) == (["observation[2]"], {"action[0]": 1, "action[1]": 2})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exogenous": ["Valve"]}, r"observation has no column 'Valve' \(data.exogenous\)"),
        ({"limits": {"Mode": [0, 1]}}, "Mode holds classes"),
        ({"limits": {"Level": [3, 1]}}, "lower limit comes first"),
        ({"limits": {"Level": [0, 1], "level (m)": [0, 2]}}, "twice"),
        ({"action_rate": [1]}, r"one for each of Pump \(%\), Valve"),
        ({"action_rate": 0}, "greater than 0"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        from_memory(PLANT, **ROLES, **settings)
