import json
import runpy
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import yaml

from lightsac.__main__ import main

LOG = """\
obs_0,obs_1,obs_2,action,profit,done
0,1,7,0.5,1,0
1,2,7,-0.5,2,1
2,3,7,2.5,3,0
3,4,7,0.25,4,0
4,5,7,0.25,5,0
"""
ARGUMENTS = ["inspect", "log.csv", "data.columns.reward=profit"]


@pytest.fixture(autouse=True)
def log_file(in_a_scratch_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    Path("log.csv").write_text(LOG)


def facts(capsys, *arguments):
    main([*arguments, "--json"])
    return json.loads(capsys.readouterr().out)


def test_json_gives_the_facts(capsys):
    found = facts(capsys, *ARGUMENTS)
    expected = {"transitions": 5, "usable_transitions": 4, "episodes": 2, "terminated": 1, "truncated": 1}
    expected |= {"return_mean": 7.5, "return_std": 4.5, "length_max": 3, "constant_columns": ["obs_2"]}
    assert {key: found[key] for key in expected} == expected
    assert [found["ranges"][0][key] for key in ("min", "max", "mean", "std")] == [0, 4, 2, 2**0.5]


def test_text_shows_how_the_file_is_read(capsys):
    main([*ARGUMENTS, "env.id=Pendulum-v1"])
    text = " ".join(capsys.readouterr().out.split())
    for part in ("reward profit", "1 terminated, 1 truncated", "1 have no successor", "(20%) lie outside"):
        assert part in text


def test_settings_are_written_as_in_training(capsys):
    settings = ["+data.columns.observation=[obs_2,obs_0]", "data.columns.done=null", "data.action_low=-1e1"]
    found = facts(capsys, *ARGUMENTS, *settings)
    assert found["columns"]["observation"] == ["obs_2", "obs_0"]
    assert found["action_space"].startswith("Box(-10.0, 2.5")
    assert "only one episode" in found["warnings"][0]


def test_a_conversion_keeps_steps_and_environment(capsys):
    facts(capsys, *ARGUMENTS, "--to-minari", "plant/log-v0", "env.id=Pendulum-v1")
    found = facts(capsys, "inspect", "plant/log-v0")
    assert (found["transitions"], found["episodes"], found["env"]) == (4, 2, "Pendulum-v1")
    with pytest.raises(SystemExit):
        main(["inspect", "plant/log-v0", "env.id=MountainCarContinuous-v0"])
    assert "does not fit MountainCarContinuous-v0" in capsys.readouterr().err


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_stay_text_on_the_page():
    Path("<i>.csv").write_text(LOG.replace("obs_1", r"obs_<script>$\frac$温度").replace("profit", "reward"))
    main(["inspect", "<i>.csv", "--html", "pages/log.html"])
    page = Path("pages/log.html").read_text()
    assert r"obs_&lt;script&gt;$\frac$温度" in page
    assert "<script>" not in page
    assert "<i>" not in page
    assert page.count("data:image/png") == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["seed=1"], "not 'seed=1'"),
        (["env.id=Nowhere-v0"], "environment Nowhere-v0"),
        (["env.id=CartPole-v1"], "environment's has shape (4,)"),
        (["data.columns.observation=a,b"], "brackets"),
        (["data.columns.done=a (b"], "Quote the value"),
        (["data.columns.reward.x=1"], "conflicts"),
        (["--to-minari", "no-version"], "not a Minari id"),
        (["--html", "log.csv"], "must end in .html"),
    ],
)
def test_a_mistake_exits_with_2(capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        main([*ARGUMENTS, *arguments])
    assert message in capsys.readouterr().err


@pytest.fixture
def export(monkeypatch):
    script = Path(__file__).parents[2] / "experiments/building/make_export.py"
    monkeypatch.setattr(sys, "argv", [str(script), "export", "--days", "8"])
    runpy.run_path(str(script), run_name="__main__")


def test_an_unknown_export_needs_no_roles(export, capsys):
    capsys.readouterr()
    found = facts(capsys, "inspect", "export", "--html", "export.html")
    signals = {signal["name"]: signal for signal in found["signals"]}
    assert (found["files"], found["period"], len(found["gaps"])) == (8, 900, 3)
    assert found["likely_actions"] == ["Valve (%)"]
    assert signals["Outdoor Temp (°C)"]["sentinels"] == [-9999]
    assert [name for name, signal in signals.items() if signal["frozen_rows"]] == ["Outdoor Temp (°C)"]
    assert [name for name, signal in signals.items() if signal["moves_with"]] == ["Valve Feedback (%)"]
    assert signals["Mode"]["categories"] == ["Night", "Occupied", "Standby"]
    assert Path("export.html").read_text().count("data:image/png") == 2


def test_the_written_config_lacks_only_the_reward(export, capsys):
    config = Path("conf/experiment/office.yaml")
    main(["inspect", "export", "--config", str(config)])
    main(["inspect", str(config)])
    assert "data.derive.reward is still ???" in capsys.readouterr().out
    config.write_text(config.read_text().replace("???", '-abs(lead("Zone Temp") - 21)'))
    found = facts(capsys, "inspect", str(config))
    assert "Valve Feedback (%)" not in found["columns"]["observation"]
    assert min(column["min"] for column in found["ranges"]) > -50
    main(["--config-dir", "conf", "experiment=office", "algo=bc", "steps=2", "run_dir=run"])
    assert json.loads(Path("run/results.json").read_text())["dataset"]["id"] == "export"
    with pytest.raises(SystemExit):
        main(["inspect", "export", "--config", str(config)])
    assert "may hold your edits" in capsys.readouterr().err


@pytest.mark.parametrize("settings", [[], ARGUMENTS[2:], ["data.columns.reward=nothing"]])
def test_escape_codes_in_a_name_are_shown_as_text(capsys, settings):
    Path("log.csv").write_text(LOG.replace("obs_1", "obs_\x1b[2J"))
    with suppress(SystemExit):
        main(["inspect", "log.csv", *settings])
    shown = "".join(capsys.readouterr())
    assert "\x1b" not in shown and r"obs_\x1b[2J" in shown


def test_a_doubt_that_stops_training_is_shown(capsys):
    Path("log.csv").write_text(
        "obs,action,reward,done\n" + "".join(f"{i},0.5,1,{int(i % 9 == 8)}\n" for i in range(90))
    )
    assert "data.columns.terminated=done" in " ".join(facts(capsys, "inspect", "log.csv")["warnings"])
    with pytest.raises(SystemExit, match="2"):
        main(["inspect", "log.csv", "--to-minari", "plant/log-v0"])


@pytest.mark.parametrize(
    ("name", "proposal", "rows"),
    [
        ("long_tags_with_trailer.csv", "long: {'tag': 'Point', 'value': 'Reading'}", 120),
        ("change_of_value.csv", "hold: ['Fan Run']", 286),
        ("several_periods", "hold: ['Outside Temp']", 360),
        ("no_header.csv", "header: ['column_1', 'column_2', 'column_3']", 100),
    ],
)
def test_the_config_proposes_what_a_historians_files_need(capsys, name, proposal, rows):
    config = Path("conf/experiment/plant.yaml")
    main(["inspect", str(Path(__file__).parents[1] / "datasets/logs/historians" / name), "--config", str(config)])
    text = config.read_text()
    assert proposal in text and ("algo=sysid" in text) == (name != "no_header.csv")
    config.write_text(text.replace("reward: ???", "reward: 1").replace("???", "column_2").replace("- 'column_2'", ""))
    capsys.readouterr()
    assert facts(capsys, "inspect", str(config))["transitions"] == rows


@pytest.mark.parametrize("rate", [1.5, 100])
def test_the_config_proposes_a_rate_that_the_log_keeps_to_and_takes_any_name(capsys, rate):
    moves = np.clip(np.random.default_rng(0).normal(size=2000), -rate, rate)
    rows = "".join(f"{np.sin(row):.2f},{valve:.1f},1\n" for row, valve in enumerate(moves.cumsum()))
    Path("log.csv").write_text("???,Valve,reward\n" + rows)
    config = Path("conf/experiment/plant.yaml")
    main(["inspect", "log.csv", "--config", str(config)])
    assert yaml.safe_load(config.read_text())["data"].get("action_rate") == ({"Valve": 1.5} if rate < 2 else None)
    capsys.readouterr()
    assert facts(capsys, "inspect", str(config))["columns"]["observation"] == ["???"]


@pytest.mark.parametrize("link", ["[{0}]", '"{0}"'])
def test_a_yaml_that_would_never_end_is_refused(capsys, link):
    reference = "*a{}, " if link.startswith("[") else "${{a{}}}"
    lines = [f"a{level + 1}: &a{level + 1} {link.format(9 * reference.format(level))}" for level in range(9)]
    Path("plant.yaml").write_text("\n".join(["a0: &a0 x", *lines, "data: {path: log.csv, sheet: '${a9}'}"]))
    with pytest.raises(SystemExit, match="2"):
        main(["inspect", "plant.yaml"])
    assert "100,000 values, the limit" in capsys.readouterr().err


def test_a_path_that_exists_is_taken_as_it_is(capsys):
    Path("log.csv").rename("${log}.csv")
    Path("plant.yaml").write_text("data:\n  path: ${log}.csv\n  columns: {reward: profit}\n")
    assert facts(capsys, "inspect", "plant.yaml")["id"] == "${log}.csv"


def test_only_a_real_lag_cannot_leak(capsys):
    valve = np.random.default_rng(0).random(100)
    Path("log.csv").write_text("Slag Flow,Valve,reward\n" + "".join(f"{2 * x},{x},1\n" for x in valve))
    for expression, leaks in {'2 * "Slag Flow"': 1, '"Slag Flow" + 0 * lag(Valve)': 1, 'lag("Slag Flow")': 0}.items():
        settings = [f"data.derive.x='{expression}'", "data.columns.observation=x", "data.columns.action=Valve"]
        warnings = facts(capsys, "inspect", "log.csv", *settings)["warnings"]
        assert sum("moves with the action" in warning for warning in warnings) == leaks
