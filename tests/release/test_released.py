"""What the first release offered, and what each format stored, keeps working. `record.py` made the fixtures."""

import argparse
import inspect
import json
import shutil
import sys
from pathlib import Path

import lightning
import numpy as np
import onnxruntime
import pytest
import torch

import lightsac
from lightsac.__main__ import COMMANDS, main
from lightsac.core.keys import flatten
from lightsac.core.migration import current_name
from lightsac.core.paths import config_options
from tests.helpers import metrics, results
from tests.manual import assert_it_composes, commands, run_blocks
from tests.release.record import RUNS, actions, caught

STORED = Path(__file__).parents[1] / "stored" / "release-1"
INTERFACE, MANUAL = (json.loads((STORED / f"{x}.json").read_text()) for x in ("interface", "manual"))
RUN_WHOLE = ("tutorial.md", "extending.md", "python.md")


@pytest.fixture(params=["release-1", "format-2"])
def stored(request):
    """What each stored run did when it was recorded."""
    shutil.copytree(STORED.with_name(request.param), ".", dirs_exist_ok=True)
    return json.loads(Path("runs.json").read_text())


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_acts_reports_and_goes_on_as_it_would_have(name, stored, capsys):
    folder, expected = Path(name, "seed-1" if name == "seeds" else ""), stored[name]
    before, rows = results(folder), metrics(folder)
    np.testing.assert_allclose(actions(folder), expected["actions"], atol=1e-6)
    main(["evaluate", str(folder), "--json"])
    assert json.loads(capsys.readouterr().out)["return_mean"] == pytest.approx(before["return_mean"], abs=1e-3)
    main(["report", name])
    main(["export", str(folder), "--format", "torch"])
    main([*expected["command"], "steps=46", f"run_dir={name}"])
    assert "already finished" in capsys.readouterr().out

    main([*expected["command"], "steps=70", f"run_dir={name}"])

    assert "did not repeat" not in capsys.readouterr().err
    assert metrics(folder)[: len(rows)] == rows and results(folder)["steps"] == 70
    moved = np.abs(np.subtract(expected["at_70"], expected["actions"])).max()
    np.testing.assert_allclose(actions(folder), expected["at_70"], atol=moved / 100)


def test_a_stored_run_starts_a_new_one(stored):
    main(["init_from=offline", "env=pendulum", "steps=20", "eval.episodes=1", "run_dir=run"])
    assert (results("run")["algo"], results("run")["updates"]) == ("cql", 20)
    main(["select", "offline", "--updates", "5"])


def test_a_plain_trainers_checkpoint_loads_and_goes_on(stored):
    np.testing.assert_allclose(actions("trainer.ckpt"), stored["trainer.ckpt"]["actions"], atol=1e-6)
    model = lightsac.SAC.load_from_checkpoint("trainer.ckpt")
    trainer = lightning.Trainer(max_steps=15, logger=False, enable_checkpointing=False, accelerator="cpu")
    data = lightsac.ReplayDataModule("Pendulum-v1", learning_starts=20, seed=0)
    trainer.fit(model, data, ckpt_path="trainer.ckpt")
    assert (trainer.global_step, data.step) == (15, 35)


def test_stored_exports_match_the_stored_run_and_a_new_export(stored):
    observations = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
    expected = lightsac.load_policy("online").act(observations)
    main(["export", "online"])
    for file in ("policy.onnx", "online/policy.onnx"):
        found = onnxruntime.InferenceSession(file).run(["action"], {"observation": observations})[0]
        np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)
    program = torch.export.load("policy.pt2").module()
    np.testing.assert_allclose(program(torch.from_numpy(observations)), expected, atol=1e-5)


@pytest.mark.parametrize("name", INTERFACE["signatures"])
def test_a_public_name_takes_its_arguments(name):
    then, now = INTERFACE["signatures"][name], inspect.signature(getattr(lightsac, name)).parameters
    assert set(then) <= set(now)
    positional = [key for key, parameter in now.items() if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]
    assert positional[: len(set(positional) & set(then))] == [key for key in then if key in positional]


@pytest.mark.parametrize("command", INTERFACE["options"])
def test_a_command_takes_its_options(command):
    parser: argparse.ArgumentParser = caught("argparse.ArgumentParser.parse_known_args", [command])
    assert set(INTERFACE["options"][command]) <= {flag for action in parser._actions for flag in action.option_strings}


def test_every_group_keeps_its_options():
    assert all(set(options) <= set(config_options()[group]) for group, options in INTERFACE["groups"].items())


@pytest.mark.parametrize("command", INTERFACE["configs"])
def test_a_preset_keeps_every_key_and_its_value(command):
    now = flatten(caught("lightsac.run.job.run", command.split()).plain())
    then = INTERFACE["shared"] | INTERFACE["configs"][command]
    then = {key: current_name(value) if key.endswith("_target_") else value for key, value in then.items()}
    then["compile"] = "auto"  # the same results, sooner
    assert {key: now.get(key, "gone") for key in then} == then


@pytest.mark.parametrize("page", RUN_WHOLE)
def test_a_program_of_the_manual_runs(page, monkeypatch):
    def shorten(arguments):
        if arguments[0] in COMMANDS:
            return arguments + ["--updates=20"] * (arguments[0] == "select")
        return arguments + ["steps=40", "algo.batch_size=16"] + ["learning_starts=20"] * ("algo=ddpg" in arguments)

    monkeypatch.setattr("lightsac.datasets.sources.local.STEPS", 2000)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").resolve()))
    run_blocks(MANUAL[page], shorten, monkeypatch)
    made = {"tutorial.md": "policy.onnx", "extending.md": "runs/ddpg/policy.pt2", "python.md": "cql.ckpt"}[page]
    assert Path(made).exists()
    for module in ("my_research", "my_data"):
        sys.modules.pop(module, None)


OTHERS = {
    " ".join(arguments): arguments
    for page, blocks in MANUAL.items()
    if page not in RUN_WHOLE
    for arguments in commands(blocks)
}


@pytest.mark.parametrize("arguments", OTHERS.values(), ids=OTHERS)
def test_a_command_of_the_manual_composes(arguments, monkeypatch, capsys):
    assert_it_composes(arguments, monkeypatch, capsys)
