"""What a release's manual offered keeps working. Defaults may improve, so no value of one is held here."""

import inspect
import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest

import lightsac
from lightsac.__main__ import COMMANDS
from lightsac.core.paths import config_options
from tests.helpers import results
from tests.manual import assert_it_composes, commands, run_blocks
from tests.release.record import STORED, composed, options_of

RELEASES = ("release-1", "release-2")
INTERFACES = {name: json.loads((STORED / name / "interface.json").read_text()) for name in RELEASES}
MANUALS = {name: json.loads((STORED / name / "manual.json").read_text()) for name in RELEASES}
RUN_WHOLE = ("tutorial.md", "extending.md", "python.md")
MAKE_EXPORT = Path(__file__).parents[2] / "experiments/building/make_export.py"


@pytest.mark.parametrize("release", RELEASES)
def test_public_names_take_their_arguments(release):
    for name, then in INTERFACES[release]["signatures"].items():
        now = inspect.signature(getattr(lightsac, name)).parameters
        assert set(then) <= set(now), name
        positional = [key for key, parameter in now.items() if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]
        assert positional[: len(set(positional) & set(then))] == [key for key in then if key in positional], name


@pytest.mark.parametrize("release", RELEASES)
def test_commands_and_groups_keep_their_options(release):
    for command, options in INTERFACES[release]["options"].items():
        assert set(options) <= set(options_of(command)), command
    for group, options in INTERFACES[release]["groups"].items():
        assert set(options) <= set(config_options()[group]), group


def presets():
    """Each preset with the keys that it had. Of those that had the same keys, one stands for all."""
    keys = {}
    for interface in INTERFACES.values():
        for command, own in interface["configs"].items():
            keys.setdefault(command, set()).update(interface["shared"], own)
    return {command: held for held, command in {frozenset(held): command for command, held in keys.items()}.items()}


PRESETS = presets()


@pytest.mark.parametrize("command", PRESETS)
def test_a_preset_keeps_every_key(command):
    now = composed(command.split())
    # A key that was null or empty may hold a section today.
    gone = [key for key in PRESETS[command] if key not in now and not any(x.startswith(f"{key}.") for x in now)]
    if command.startswith("data=d4rl/"):
        gone = [key for key in gone if key != "data.source"]  # it had no effect there, and no page named it
    assert not gone


def shorten(arguments):
    if arguments[0] == "select":
        return [*arguments, "--updates=5"]
    if arguments[0] in COMMANDS:
        return arguments
    short = [*arguments, "steps=30", "algo.batch_size=16"]
    if {"algo=ddpg", "experiment=ddpg", "algo=sac"} & set(arguments):
        short += ["learning_starts=20", "eval.episodes=1"]
    return short


@pytest.fixture
def run_page(monkeypatch):
    monkeypatch.setattr("lightsac.datasets.sources.local.STEPS", 2000)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").resolve()))
    yield lambda blocks: run_blocks(blocks, shorten, monkeypatch)
    for module in ("my_research", "my_layers", "my_data"):
        sys.modules.pop(module, None)


def python_blocks(page):
    return [block for block in MANUALS["release-2"][page] if block[1] == "python"]


def test_the_first_tutorial(run_page):
    blocks = MANUALS["release-1"]["tutorial.md"]
    run_page([(file, language, text.replace("range(250)", "range(10)")) for file, language, text in blocks])
    assert results("runs/online")["algo"] == "calql" and Path("policy.onnx").exists()


def test_the_second_tutorial_and_the_programs_that_deploy_its_policy(run_page, monkeypatch, capsys):
    for block in MANUALS["release-2"]["tutorial.md"]:
        if "make_export.py" in block[2]:
            monkeypatch.setattr(sys, "argv", [*block[2].splitlines()[0].split()[1:], "--days=25"])
            runpy.run_path(str(MAKE_EXPORT), run_name="__main__")
        run_page([block])
    assert results("runs/march")["algo"] == "iql"
    run_page(python_blocks("deployment.md"))
    assert "{'Valve (%)': '%'}\n{'Outdoor Temp (°C)': (" in capsys.readouterr().out


def test_the_first_page_on_extending(run_page):
    later = MANUALS["release-2"]["extending.md"]
    run_page([block for block in MANUALS["release-1"]["extending.md"] if block not in later])
    assert Path("runs/ddpg/policy.pt2").exists()


def test_the_second_page_on_extending(run_page):
    run_page(MANUALS["release-2"]["extending.md"])
    assert Path("runs/ddpg/policy.pt2").exists()
    assert (results("runs/tank")["dataset"]["id"], results("runs/gated")["updates"]) == ("tank", 10)


@pytest.mark.parametrize(("release", "made"), [("release-1", "cql.ckpt"), ("release-2", "sac.ckpt")])
def test_the_page_on_python(release, made, run_page):
    run_page(MANUALS[release]["python.md"])
    assert lightsac.load_policy(made).act([1.0, 0.0, 0.5]).shape == (1,)


def test_the_programs_that_read_a_run_folder_or_name_a_task(run_page, capsys):
    run_page([("", "bash", "lightsac algo=sac env=pendulum 'net.hidden=[8]' run_dir=runs/hopper")])
    shutil.copytree(STORED / "release-2/online", "runs/stored")
    run_page([*python_blocks("formats.md"), *python_blocks("reports.md"), *python_blocks("tasks.md")])
    said = capsys.readouterr().out
    assert f"finished {results('runs/hopper')['return_mean']}" in said and "Name: value" in said


OTHERS = {
    " ".join(arguments): arguments
    for manual in MANUALS.values()
    for page, blocks in manual.items()
    if page not in RUN_WHOLE
    for arguments in commands(blocks)
}


@pytest.mark.parametrize("arguments", OTHERS.values(), ids=OTHERS)
def test_a_command_of_the_manual_composes(arguments, monkeypatch, capsys):
    assert_it_composes(arguments, monkeypatch, capsys)
