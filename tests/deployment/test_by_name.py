"""A policy that was trained on named columns acts, warns and is exported under those names."""

import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import onnxruntime
import pandas
import pytest
import torch
from lightning.pytorch.loggers import CSVLogger

import lightsac
from lightsac.__main__ import main
from lightsac.core import checkpoint as checkpoints
from lightsac.datasets.dataset import take
from tests.helpers import SMALL, ends, fit

COLUMNS = {"step": "Timestamp", "observation": ["Zone Temp", "Mode", "hour"], "action": ["Valve", "Fan"]}
DERIVE = {"Zone Temp (°C)": 'nullif("Zone Temp", -9999)', "hour": "hour(Timestamp) + minute(Timestamp) / 60"}
NOW = {"Mode": "Eco", "Timestamp": datetime(2025, 4, 1, 6, 15), "Zone Temp": 21.5}


def saved(data, **settings):
    """An untrained policy tells the places of its inputs apart as well as a trained one."""
    torch.manual_seed(0)
    module = lightsac.OfflineDataModule(data, **settings)
    model = lightsac.BC(module.spec, normalize_observations=True, **SMALL)
    model.observe_log(next(module.dataset.chunks(~module.held_out_episodes)).observation.vector)
    checkpoints.write(model.weights_of(0), Path("policy.ckpt"))
    return lightsac.load_policy("policy.ckpt"), module.dataset.log


@pytest.fixture
def plant(write_month):
    rows = write_month("log.csv")
    return *saved("log.csv", columns=COLUMNS, derive=DERIVE), rows


def test_a_raw_row_gets_the_action_of_its_logged_observation(plant):
    policy, log, rows = plant
    assert sorted(policy.inputs) == ["Mode", "Timestamp", "Zone Temp (°C)"]
    expected = policy.act(log.observation)
    batch = policy.act({name: [row[name] for row in rows] for name in reversed(rows[0])})
    np.testing.assert_allclose(batch["Valve"], expected["numbers"][:, 0], rtol=1e-6)
    assert batch["Fan"] == [["OFF", "ON"][code] for code in expected["categories"]]
    action = policy.act(rows[7])
    assert json.loads(json.dumps(action)) == {"Fan": batch["Fan"][7], "Valve (%)": pytest.approx(batch["Valve"][7])}
    assert action.units == {"Valve (%)": "%", "Fan": None}
    assert "Valve" in action and action.get("Valve") == action["Valve (%)"] and action.get("Pump") is None


@pytest.mark.parametrize(
    "change",
    [
        {"Timestamp": "2025-04-01T06:15"},
        {"Timestamp": "01/04/2025 06:15"},
        {"Timestamp": np.datetime64("2025-04-01T06:15:00.000000000")},
        {"Timestamp": None, "hour": 6.25},
        {"Mode": "ECO", "Zone Temp": "21.5", "Humidity": "Bad", 3: 4},
    ],
)
def test_other_spellings_of_one_reading(plant, change):
    policy = plant[0]
    assert policy.act(NOW | change) == policy.act(NOW) != policy.act(NOW | {"hour": 7})


@pytest.mark.parametrize(
    ("reading", "message"),
    [
        ({"Mode": "Eco", "hour": 6, "Zone Tmp": 21}, r"lacks Zone Temp \(°C\)\. Is it misspelled as Zone Tmp\?"),
        ({"Mode": "Eco", "hour": 6, "Zone Temp (°F)": 70}, "lacks Zone Temp"),
        (NOW | {"zone temp": 20}, "twice"),
        (NOW | {"Zone Temp": -9999}, "nullif.* has no value"),
        (NOW | {"Zone Temp": "warm"}, "must be a number"),
        (NOW | {"Zone Temp": "1.200"}, "'1.200', which can be a decimal or have a thousands separator"),
        (NOW | {"Zone Temp": "2,500"}, "'2,500', which can be a decimal or have a thousands separator"),
        (NOW | {"Zone Temp": [20, 21]}, "Zone Temp"),
        (NOW | {"Mode": None}, "Mode has no value"),
        (NOW | {"Mode": "Holiday"}, "'Holiday', and the policy knows only Boost, Eco, Night"),
        (NOW | {"Timestamp": "soon"}, "must be a datetime"),
        (NOW | {"Timestamp": 1.7e9}, "must be a datetime"),
        (NOW | {"Timestamp": datetime(2025, 4, 1, tzinfo=UTC)}, "without a zone"),
        ({"Mode": ["Eco"], "hour": [6, 7], "Zone Temp": [20, 21]}, "equally many"),
    ],
)
def test_a_reading_that_could_be_misread_is_refused(plant, reading, message):
    with pytest.raises(lightsac.UserError, match=message):
        plant[0].act(reading)


def test_a_date_is_read_as_the_log_settled_it_and_a_zone_is_required_if_it_had_one():
    def policy_of(times):
        table = {"Timestamp": times, "action": [0.5, 0.25, 0.75], "reward": [1, 2, 3]}
        derive = {"when": "100 * month(Timestamp) + hour(Timestamp)"}
        return saved(table, columns={"step": "Timestamp", "observation": "when"}, derive=derive)[0]

    policy = policy_of(["03.12.2025 23:00", "03.13.2025 00:00", "03.13.2025 01:00"])
    assert policy.act({"Timestamp": "03.04.2025 05:00"}) == policy.act({"when": 305}) != policy.act({"when": 405})
    policy = policy_of([f"2025-03-01T0{hour}:00+01:00" for hour in (2, 3, 4)])
    assert policy.act({"Timestamp": "2025-03-02T04:00+02:00"}) == policy.act({"when": 302}) != policy.act({"when": 304})
    with pytest.raises(lightsac.UserError, match="with its zone"):
        policy.act({"Timestamp": datetime(2025, 3, 2)})


def test_a_lagged_value_is_asked_for_and_what_builds_on_it_is_computed(write_month):
    rows = write_month("log.csv")
    derive = {"before": 'lag("Zone Temp")', "rise": '"Zone Temp" - before', "level": "if(rise > 0, 'up', 'none')"}
    policy, log = saved("log.csv", columns=COLUMNS | {"observation": ["rise", "level"]}, derive=derive)
    with pytest.raises(lightsac.UserError, match=r"before = lag.* needs earlier rows"):
        policy.act(rows[1])
    for step in range(4):
        action = policy.act(rows[step + 1] | {"before": rows[step]["Zone Temp (°C)"]})
        assert action["Valve"] == pytest.approx(policy.act(take(log.observation, step))["numbers"][0])
    derive = {"Price": "Price - lag(Price)"}
    with pytest.raises(lightsac.UserError, match="could mean either"):
        saved("log.csv", columns=COLUMNS | {"observation": "Price"}, derive=derive)[0].act(rows[1])


def test_arrays_and_pandas_still_get_arrays():
    frame = pandas.DataFrame({"obs_a": [1, 2, 4], "obs_b": [9, 5, 7], "action": [0.5, 0.25, 1], "reward": 1})
    policy, log = saved(frame)
    expected = policy.act(log.observation)
    np.testing.assert_array_equal(policy.act(frame[["obs_b", "obs_a"]]), expected)
    np.testing.assert_allclose(policy.act(frame.iloc[1, ::-1]), expected[1], rtol=1e-6)
    assert policy.act({"obs_b": 5, "obs_a": 2}) == {"action": pytest.approx(expected[1, 0])}


def test_a_part_that_shares_its_columns_name_takes_both_forms():
    table = {"speed": [1.0, 2.0], "action": [0.5, 0.25], "reward": [1, 1]}
    policy, _ = saved(table, columns={"observation": {"speed": "speed"}})
    assert policy.act({"speed": 2.0}) == {"action": pytest.approx(policy.act({"speed": [2.0]})[0])}


def test_mask_columns_are_obeyed_by_name():
    flags = {f"action_mask_{choice}": [1, 1, 1] for choice in range(3)}
    policy, _ = saved({"obs_x": [1, 2, 3], "action": [0, 1, 2], "reward": [1, 1, 1], **flags})
    for choice, mask in enumerate(np.eye(3, dtype=int)):
        assert policy.act({"obs_x": 2, **dict(zip(flags, mask, strict=True))}) == {"action": choice}
        assert (
            policy.act({"obs_x": 2}, mask=mask) == policy.act({"obs_x": 2, "action_mask": mask}) == {"action": choice}
        )
        assert policy.act({"observation": [2], "action_mask": mask}) == choice
    with pytest.raises(lightsac.UserError, match="trained with action masks"):
        policy.act({"obs_x": 2})
    main(["export", "policy.ckpt", "--by-name", "--format=torch"])
    assert torch.export.load("policy.pt2").module()(torch.ones(3), torch.eye(3, dtype=torch.bool)).tolist() == [0, 1, 2]


def test_what_lies_outside_the_logs_range_is_named(write_month):
    rows = write_month("log.csv")
    categories = {"Mode": ["Night", "Holiday", "Eco", "Boost"]}
    policy, log = saved("log.csv", columns=COLUMNS, derive=DERIVE, categories=categories)
    temps = [row["Zone Temp (°C)"] for row in rows[:-1]]
    assert policy.outside_range(take(log.observation, log.usable())) == [{}] * len(temps)
    assert policy.outside_range(NOW | {"Zone Temp": max(temps)}) == {}
    assert policy.outside_range(NOW | {"Zone Temp": 35, "Mode": "Holiday"}) == {
        "Zone Temp (°C)": (min(temps), max(temps)),
        "Mode": ["Night", "Eco", "Boost"],
    }


def test_a_log_of_arrays_has_a_range_and_no_names():
    observations = np.float32([[0, 5], [1, 7], [2, 6]])
    policy, _ = saved(
        {"observations": observations, "actions": [0.5, 0.25, 1], "rewards": [1] * 3, "terminals": [0, 0, 1]}
    )
    assert policy.outside_range([[1, 6], [1, 4]]) == [{}, {"observation[1]": (5, 7)}]
    with pytest.raises(lightsac.UserError, match="no record of column names"):
        policy.act({"x": 1})


def test_names_survive_a_plain_trainer_whatever_they_hold():
    name = "${oc.env:HOME '\x1b"
    data = lightsac.OfflineDataModule(
        {name: [1, 2], "action": [0.5, 1], "reward": [1, 1]}, columns={"observation": name}
    )
    fit(lightsac.BC(data.spec, **SMALL), data, 2, logger=CSVLogger(".")).save_checkpoint("first.ckpt")
    fit(lightsac.BC.load_from_checkpoint("first.ckpt"), data, 2).save_checkpoint("second.ckpt")
    assert lightsac.load_policy("second.ckpt").inputs == [name]


def test_an_export_says_where_each_column_goes(plant, capsys):
    policy = plant[0]
    main(["export", "policy.ckpt", "--out", "policy.pt2"])
    said = capsys.readouterr().out
    assert "0 is Boost, 1 is Eco" in said and f"hour = {DERIVE['hour']}" in said
    extra = {"lightsac.json": ""}
    program = torch.export.load("policy.pt2", extra_files=extra).module()
    about = json.loads(extra["lightsac.json"])
    assert (about["columns"]["derive"], about["columns"]["period"]) == (DERIVE, 900)
    inputs = {"observation.categories": torch.zeros(1, dtype=torch.int64), "observation.numbers": torch.zeros(1, 2)}
    reading = {"Zone Temp (°C)": 21.5, "hour": 6.25, "Mode": "Eco"}
    for column in about["columns"]["observations"]:
        value = reading[column["name"]]
        inputs[column["tensor"]].view(-1)[column["index"]] = (
            column["categories"].index(value) if column["categories"] else value
        )
    outputs = dict(zip(about["outputs"], program(*map(inputs.get, about["inputs"])), strict=True))
    fan, valve = about["columns"]["actions"]
    assert (valve["unit"], fan["categories"][outputs[fan["tensor"]].item()]) == ("%", policy.act(NOW)["Fan"])
    assert outputs[valve["tensor"]].item() == pytest.approx(policy.act(NOW)["Valve"])


def test_an_export_by_name_has_one_input_for_each_column(plant):
    main(["export", "policy.ckpt", "--by-name"])
    inputs = {"hour": np.float32([6.25]), "Mode": np.int64([1]), "Zone Temp (°C)": np.float32([21.5])}
    valve, fan = onnxruntime.InferenceSession("policy.onnx").run(["Valve (%)", "Fan"], inputs)
    assert {"Valve (%)": pytest.approx(valve[0]), "Fan": ["OFF", "ON"][fan[0]]} == plant[0].act(NOW)


def test_a_folder_that_cannot_be_written_is_named(plant, monkeypatch, capsys):
    real = Path.open

    def refuse(path, mode="r", *rest, **options):  # permissions would not stop root
        if "w" in mode and path.parent == Path("."):
            raise PermissionError(13, "Permission denied")
        return real(path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", refuse)
    said = ends(capsys, 2, "export", "policy.ckpt", "--format", "torch")
    assert "Cannot write policy.pt2: Permission denied. Pick another place with --out" in said


@pytest.mark.parametrize("code", [-999.9, 1e30])
def test_a_sentinel_is_dead_in_32_bits_too(code):
    table = {"obs": np.float32([1, 2, code, 3, 4]), "action": np.linspace(0, 1, 5), "reward": np.ones(5)}
    policy, log = saved(table, derive={"obs": f"nullif(obs, {code})"}, missing="cut")
    assert np.abs(log.observation).max() <= 4
    for reading in (code, np.float32(code), float(np.float32(code))):
        with pytest.raises(lightsac.UserError, match="has no value"):
            policy.act({"obs": reading})
