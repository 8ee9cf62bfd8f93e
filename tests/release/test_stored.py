"""Whatever a version stored opens, acts and goes on as it did. `record.py` made the fixtures."""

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
from lightsac.__main__ import main
from tests.helpers import metrics, results, traced_only
from tests.release.record import READINGS, STORED, actions, last_run_in, write_own_parts

RECORDED = {file.parent.name: json.loads(file.read_text()) for file in sorted(STORED.glob("*/runs.json"))}
EVERY_RUN = [(version, name) for version, runs in RECORDED.items() for name in runs if name != "trainer.ckpt"]
# The first release scored the clipped reward, and stored no statistics for NormalizeObservation.
SCORED_WRONGLY = [("release-1-more", "clip_reward"), ("release-1-more", "normalize")]
NOT_STORED_WHOLE = ("release-1-more", "normalize")
OWN_MODULES = ("my_research", "my_pixels")


def versions_with(name):
    return [version for version, runs in RECORDED.items() if name in runs]


@pytest.fixture
def unpack(monkeypatch):
    """Copies what a version stored into the working folder, and gives what each run did when it was recorded."""

    def unpack(version):
        shutil.copytree(STORED / version, ".", dirs_exist_ok=True)
        return RECORDED[version]

    write_own_parts()
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("lightsac.engine.inductor.compiled", traced_only)
    yield unpack
    for module in OWN_MODULES:
        sys.modules.pop(module, None)


def checkpoints_in(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*.ckpt")}


@pytest.mark.parametrize(("version", "name"), EVERY_RUN)
def test_a_stored_run_acts_scores_and_goes_on_with_its_old_command(version, name, unpack, capsys, monkeypatch):
    expected = unpack(version)[name]
    monkeypatch.setenv("LIGHTSAC_MODULES", ",".join(OWN_MODULES))  # a file may name only what the user has named
    folder, command = last_run_in(name), [*expected["command"], f"run_dir={name}"]
    before, rows, checkpoints = results(folder), metrics(folder), checkpoints_in(name)
    np.testing.assert_allclose(actions(folder), expected["actions"], rtol=1e-6, atol=1e-6)
    if before["return_mean"] is not None and (version, name) not in SCORED_WRONGLY:
        main(["evaluate", str(folder), "--json"])
        assert json.loads(capsys.readouterr().out)["return_mean"] == pytest.approx(before["return_mean"], abs=1e-3)
    if before["status"] == "finished":
        main([*command, "steps=46"])
        assert checkpoints_in(name) == checkpoints

    main([*command, "steps=70"])

    assert {file.parent for file in checkpoints_in(name)} == {file.parent for file in checkpoints}
    assert metrics(folder)[: len(rows)] == rows
    assert (results(folder)["status"], results(folder)["steps"]) == ("finished", 70)
    if (version, name) != NOT_STORED_WHOLE:
        moved = np.abs(np.subtract(expected["at_70"], expected["actions"])).max()
        np.testing.assert_allclose(actions(folder), expected["at_70"], atol=moved / 100)


@pytest.mark.parametrize("version", versions_with("own"))
def test_an_old_command_names_its_own_modules_itself(version, unpack):
    main([*unpack(version)["own"]["command"], "steps=50", "run_dir=own"])
    assert results("own")["steps"] == 50


@pytest.mark.parametrize("version", RECORDED)
def test_a_versions_runs_are_read_into_a_frame_and_a_report(version, unpack):
    unpack(version)
    assert lightsac.load_runs(".").run.nunique() == len(list(Path().rglob("results.json")))
    name = "seeds" if "seeds" in RECORDED[version] else "cql_corl"
    main(["report", name, "--out", "compared"])
    assert results(last_run_in(name))["algo"] in Path("compared/report.md").read_text()


@pytest.mark.parametrize("version", versions_with("offline"))
def test_a_stored_run_starts_a_new_one(version, unpack):
    unpack(version)
    main(["init_from=offline", "env=pendulum", "steps=20", "eval.episodes=1", "run_dir=run"])
    assert (results("run")["algo"], results("run")["updates"]) == ("cql", 20)


@pytest.mark.parametrize(
    ("version", "name"),
    [("release-1", "offline"), ("release-1-more", "gaps"), ("release-1-more", "masks"), ("release-2", "plant")],
)
def test_select_finds_a_stored_runs_data(version, name, unpack, capsys):
    unpack(version)
    main(["select", name, "--updates", "5"])
    assert name in capsys.readouterr().out


@pytest.mark.parametrize("version", versions_with("trainer.ckpt"))
def test_a_plain_trainers_checkpoint_loads_and_goes_on(version, unpack):
    expected = unpack(version)["trainer.ckpt"]
    np.testing.assert_allclose(actions("trainer.ckpt"), expected["actions"], atol=1e-6)
    model = lightsac.SAC.load_from_checkpoint("trainer.ckpt")
    trainer = lightning.Trainer(max_steps=15, logger=False, enable_checkpointing=False, accelerator="cpu")
    data = lightsac.ReplayDataModule("Pendulum-v1", learning_starts=20, seed=0)
    trainer.fit(model, data, ckpt_path="trainer.ckpt")
    assert (trainer.global_step, data.step) == (15, 35)


@pytest.mark.parametrize("version", versions_with("online"))
def test_stored_exports_match_the_stored_run_and_a_new_export(version, unpack):
    unpack(version)
    observations = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
    expected = lightsac.load_policy("online").act(observations)
    main(["export", "online", "--out", "new.pt2"])
    found = onnxruntime.InferenceSession("policy.onnx").run(["action"], {"observation": observations})[0]
    np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)
    for file in ("policy.pt2", "new.pt2"):
        program = torch.export.load(file).module()
        np.testing.assert_allclose(program(torch.from_numpy(observations)), expected, atol=1e-5)


@pytest.mark.parametrize("version", versions_with("plant"))
def test_a_new_export_by_name_takes_the_stored_ones_inputs_and_gives_its_actions(version, unpack):
    valves = [valve for valve, _ in unpack(version)["plant"]["actions"]]
    main(["export", "plant", "--by-name", "--out", "new.onnx"])
    inputs = {
        "Temp (°C)": np.float32([reading["Temp"] for reading in READINGS]),
        "Smoke": np.float32([reading["Smoke"] for reading in READINGS]),
        "Setpoint": np.float32([reading["Setpoint"] for reading in READINGS]),
        "Mode": np.int64([["Day", "Night"].index(reading["Mode"]) for reading in READINGS]),
        "hour": np.float32([8.25, 2, 23.75]),
    }
    for file in ("plant.onnx", "new.onnx"):
        found = onnxruntime.InferenceSession(file).run(["Valve (%)"], inputs)[0]
        np.testing.assert_allclose(found, valves, rtol=1e-5)
