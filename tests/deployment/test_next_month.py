"""`init_from` with a later log of the same plant."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import lightsac
from lightsac.__main__ import main
from lightsac.policy.translation import TranslatedPolicy
from tests.helpers import SMALL, assert_same_training, ends, fit, train

COLUMNS = {"observation": ["Zone Temp", "Price", "Mode"], "action": ["Valve", "Fan"]}
SETTINGS = ["data=file", "algo=bc", "net.hidden=[32]", "algo.batch_size=32", "algo.normalize_observations=true"]
MARCH = [
    *SETTINGS,
    "data.path=march.csv",
    "data.columns.action=[Valve,Fan]",
    "data.columns.observation=['Zone Temp',Price,Mode]",
]
APRIL = [
    *SETTINGS,
    "data.path=april.csv",
    "data.time_limit=4",
    "data.columns.action=[Fan,Valve]",
    "data.columns.observation=[Mode,Price,'Zone Temp']",
]
FROZEN = ["steps=1", "algo.lr=1e-12"]


def valve_error(run, rows):
    table = {name: [row[name] for row in rows] for name in rows[0]}
    return np.abs(np.subtract(lightsac.load_policy(run).act(table)["Valve"], table["Valve (%)"])).mean()


@pytest.mark.parametrize("modes", [("Night", "Eco"), ("Away", "Eco", "Boost")])
def test_another_order_other_categories_and_a_narrower_range_leave_the_policy_as_it_was(write_month, modes, capsys):
    rows = write_month("march.csv", price=(0.1, 0.3))
    write_month("april.csv", modes=modes, temps=(19, 21), price=(0.15, 0.25))
    before = lightsac.load_policy(train(*MARCH, "algo=iql", "steps=3", run_dir="march"))
    after = lightsac.load_policy(train(*APRIL, "algo=iql", *FROZEN, "init_from=march"))
    assert "start from new weights" not in capsys.readouterr().err
    for row in rows[:6]:
        assert after.act(row) == pytest.approx(before.act(row), abs=1e-3)
    assert set(after.outside_range(rows[0] | {"Zone Temp (°C)": 17})["Zone Temp (°C)"]) < set(
        np.arange(1900, 2101) / 100
    )
    assert after.outside_range(rows[0] | {"Mode": modes[0], "Zone Temp (°C)": 20, "Price": 0.2}) == {}


def test_wider_bounds_and_a_column_that_was_constant_are_learned_as_by_a_fresh_policy(write_month, capsys):
    write_month("march.csv", temps=(19, 21))
    rows = write_month("april.csv", modes=("Away", "Eco", "Boost"), price=(0.05, 0.5))
    learn = ["steps=250", "algo.lr=1e-2"]
    train(*MARCH, *learn, run_dir="march")
    train(*APRIL, *learn, "init_from=march", run_dir="continued")
    said = capsys.readouterr().err
    assert "stretched" not in said and "Zone Temp (°C), Price: the log lies far" in said
    spread = np.std([row["Valve (%)"] for row in rows])
    fresh = valve_error(train(*APRIL, *learn), rows)
    assert valve_error("continued", rows) < 1.5 * fresh < 0.2 * spread


def test_a_column_that_rests_at_another_level_stays_harmless(write_month, capsys):
    rows = write_month("march.csv")
    write_month("april.csv", price=(0.3, 0.3))
    before = lightsac.load_policy(
        train(*MARCH, *FROZEN, "data.action_low=-200", "data.action_high=100", run_dir="march")
    )
    bounded = [*APRIL, *FROZEN, "data.action_low=-200", "data.action_high=100", "init_from=march"]
    after = lightsac.load_policy(train(*bounded))
    assert after.act(rows[0] | {"Price": 0.3}) == pytest.approx(before.act(rows[0]), abs=1e-2)
    assert "notice: Price: the log lies far" in capsys.readouterr().err


def test_a_continued_run_resumes_after_its_source_and_its_log_have_moved(write_month, capsys):
    write_month("march.csv")
    write_month("april.csv", modes=("Away", "Night"), temps=(19, 21))
    train(*MARCH, "steps=2", run_dir="march")
    train(*APRIL, "init_from=march", "steps=6", run_dir="whole")
    train(*APRIL, "init_from=march", "steps=3")
    shutil.rmtree("march")
    Path("april.csv").rename("moved.csv")
    moved = [*APRIL, "data.path=moved.csv", "init_from=march", "steps=6"]
    assert_same_training(train(*moved), "whole")
    main(["select", "run", "--updates=2"])
    train(*moved)
    assert "already finished" in capsys.readouterr().out
    write_month("moved.csv", modes=("Away", "Night"), temps=(19, 22))
    for steps in (6, 9):
        assert "Restore the data" in ends(capsys, 2, *moved, f"steps={steps}", "run_dir=run")


def test_what_cannot_continue_is_named(write_month, capsys):
    write_month("march.csv")
    text = Path("march.csv").read_text("utf-8")
    train(*MARCH, "steps=1", run_dir="march")
    april = [*APRIL, "steps=1", "init_from=march", "run_dir=run"]
    for content, settings, message in [
        (text.replace("°C", "°F"), [], "different units for Zone Temp"),
        (text.replace("OFF", "AUTO", 5), [], "no AUTO among its choices of Fan"),
        (
            text,
            ["data.columns.observation=[Mode,Price]"],
            "Only one of the log and the policy has the observation Zone",
        ),
    ]:
        Path("april.csv").write_text(content, "utf-8")
        assert message in ends(capsys, 2, *april, *settings)
    Path("april.csv").write_text(text.replace("Price", "Tariff"), "utf-8")
    said = ends(capsys, 2, *april, "data.columns.observation=['Zone Temp',Tariff,Mode]")
    assert "has the observation Tariff, Price" in said and """Price: '"Tariff"'""" in said
    train(*april, "+data.derive.Price=Tariff")
    assert "Tariff" in lightsac.load_policy("run").inputs


def test_another_column_in_the_same_place_is_not_taken_for_the_policys(capsys):
    for name in ("temp", "co2"):
        rows = [f"{step},{step % 3 / 2},1,{int(step % 5 == 4)}" for step in range(20)]
        Path(f"{name}.csv").write_text("\n".join([f"obs_{name},action,reward,terminated", *rows]))
    bc = ["data=file", "algo=bc", "net.hidden=[4]", "steps=1"]
    train(*bc, "data.path=temp.csv", run_dir="temp")
    for command in ([*bc, "data.path=co2.csv", "init_from=temp"], ["select", "temp", "--data=co2.csv"]):
        assert "obs_temp" in ends(capsys, 2, *command)


def test_a_log_in_another_order_is_translated_or_refused_and_never_misread(write_month):
    write_month("log.csv", price=(0.1, 0.3))
    data = lightsac.OfflineDataModule("log.csv", columns=COLUMNS)
    model = lightsac.BC(data.spec, **SMALL)
    fit(model, data, 1).save_checkpoint("policy.ckpt")
    policy = lightsac.load_policy("policy.ckpt")
    columns = COLUMNS | {"observation": ["Mode", "Price", "Zone Temp"]}
    other = lightsac.OfflineDataModule(
        "log.csv", columns=columns, categories={"Mode": ["Night", "Eco", "Boost"], "Fan": ["ON", "OFF"]}
    )
    with pytest.raises(lightsac.UserError, match="has another place, or other categories"):
        fit(model, other, 1)
    found, expected = (
        TranslatedPolicy(policy, other.spec).act(other.dataset.log.observation),
        policy.act(data.dataset.log.observation),
    )
    np.testing.assert_array_equal(found["numbers"], expected["numbers"])
    np.testing.assert_array_equal(found["categories"], 1 - expected["categories"])


def test_a_rate_limit_holds_on_for_a_later_log_and_starts_from_what_that_log_applied(write_month):
    write_month("march.csv")
    write_month("april.csv")
    train(*MARCH, "steps=1", "data.action_rate=0.5", run_dir="march")
    policy = lightsac.load_policy(train(*APRIL, "steps=1", "init_from=march"))
    assert policy.spec.names["action_rate"] == {"Valve (%)": 0.5}
    other = lightsac.OfflineDataModule("april.csv", columns=COLUMNS, categories={"Fan": ["ON", "OFF"]}).dataset
    translated, log = TranslatedPolicy(policy, other.spec), other.log
    found = translated.act(log.observation, applied=log.action | {"categories": log.action["categories"] * np.nan})
    assert np.abs(found["numbers"] - log.action["numbers"]).max() == pytest.approx(0.5, abs=1e-3)
    assert translated.supports(log.observation).mean() > 0.9


def test_another_sampling_period_is_told_of_and_not_judged_by(write_month, capsys):
    write_month("march.csv", minutes=5)
    write_month("april.csv")
    train(*MARCH, "steps=1", run_dir="march")
    change = "march learned to act every 5 min, and this log has a row every 15 min"
    assert change in ends(capsys, 2, "select", "march", "--data=april.csv")
    train(*APRIL, "steps=1", "init_from=march")
    assert change in capsys.readouterr().err


def test_select_tells_of_another_reward_and_how_to_compare_despite_a_new_category(write_month, capsys):
    write_month("march.csv")
    write_month("april.csv", modes=["Eco"] * 9 + ["Away"])
    train(*MARCH, "steps=1", run_dir="march")
    train(*APRIL, "steps=1", "+data.derive.reward=Price", run_dir="april")
    said = ends(capsys, 2, "select", "march", "april", "--data=april.csv")
    assert "april was trained with another data.derive.reward" in said and "the columns of march" in said
    assert "march has no action for the rows in which Mode is Away" in said
    fix = yaml.safe_load(said.rpartition("under data.derive: ")[2])
    data = {"path": "april.csv", "columns": COLUMNS, "missing": "cut", "derive": fix}
    Path("known.yaml").write_text(yaml.safe_dump({"data": data}))
    main(["select", "march", "april", "--data=known.yaml", "--updates=2"])
    assert "(the log itself)" in capsys.readouterr().out
