"""What a dataset says about itself reaches the run that is trained on it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas
import pytest

import lightsac
from lightsac.__main__ import main
from lightsac.datasets.sources import minari, minari_cache
from lightsac.datasets.sources.minari_hub import NotDownloadedError
from lightsac.datasets.sources.minari_write import write
from tests.helpers import SMALL, ends, fit, results, train
from tests.tasks import random_log

SHORT = ["algo=bc", "steps=2", "net.hidden=[8]", "algo.batch_size=8"]
PENDULUM = json.loads(gym.spec("Pendulum-v1").to_json())
ARRAYS = {
    "observations": [[0.0], [1], [2]],
    "actions": [[0.5], [-1], [1]],
    "rewards": [1, 2, 3],
    "terminals": [0, 0, 1],
}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def publish(id="tests/toy-v0", size=30, env="Pendulum-v1", **metadata):
    folder = write(replace(random_log("Pendulum-v1", size=size), env=env), id, "A test")
    file = next(folder.rglob("metadata.json"))
    file.write_text(json.dumps(json.loads(file.read_text()) | metadata))
    return ["data=minari", f"data.id={id}"]


@pytest.mark.parametrize("convert", [lambda x: {key: np.array(value) for key, value in x.items()}, pandas.DataFrame])
def test_arrays_and_data_frames_train_and_nan_is_refused(convert):
    data = lightsac.OfflineDataModule(convert(ARRAYS))
    assert fit(lightsac.BC(data.spec, **SMALL), data, 2).global_step == 2
    assert data.sampler.replay.column("vector").flatten().tolist() == [0, 1, 2]
    with pytest.raises(lightsac.UserError, match=r"column rewards: .*NaN"):
        lightsac.OfflineDataModule(convert(ARRAYS | {"rewards": [1, np.nan, 3]}))


def test_a_data_module_takes_the_settings_of_a_file():
    frame = pandas.DataFrame({"Temp": [20.0, 22.0, 25.0], "Pump": [0.5, 0.25, 1]})
    reading = {"columns": {"observation": "Temp", "action": "Pump"}, "derive": {"reward": "21 - lead(Temp)"}}
    log = lightsac.OfflineDataModule(frame, **reading).dataset.log
    assert log.reward.tolist() == [-1, -4]
    with pytest.raises(lightsac.UserError, match="already read"):
        lightsac.OfflineDataModule(log, **reading)
    with pytest.raises(lightsac.UserError, match=r"Unknown key data\.holdot"):
        lightsac.OfflineDataModule(frame, holdot=0.1)


def test_a_lost_wrapper_and_unmet_requirements_are_noted_and_it_trains(capsys):
    wrapper = {"name": "RecordEpisodeStatistics", "entry_point": "gone:Wrapper", "kwargs": None}
    spec = json.dumps(PENDULUM | {"additional_wrappers": [wrapper]})
    data = publish(env_spec=spec, eval_env_spec=spec, requirements=["mujoco==3.2.3", "numpy"])
    found = results(train(*SHORT, *data, "eval.episodes=1"))
    said = capsys.readouterr().err
    assert "cannot be rebuilt" in said and "was made with mujoco==3.2.3" in said
    assert (found["env"], found["dataset"]["unmet_requirements"]) == ("Pendulum-v1", ["mujoco==3.2.3"])


@pytest.mark.parametrize(
    ("limit", "settings", "note"),
    [
        (200, [], None),
        (20, [], "the time limit is 20, and the reference returns were made with 200"),
        (200, ["env.kwargs.max_episode_steps=20"], "the reference returns were made without env.kwargs"),
    ],
)
def test_another_time_limit_gives_no_normalised_score(limit, settings, note):
    spec = json.dumps(PENDULUM | {"max_episode_steps": limit})
    data = publish(env_spec=spec, eval_env_spec=spec, ref_min_score=-1600, ref_max_score=-100)
    found = results(train(*SHORT, *data, *settings, "eval.episodes=1"))
    assert (found["normalized_score_note"], found["normalized_score"] is None) == (note, note is not None)


def test_mask_columns_reach_the_batches_and_mix_with_an_environments():
    header = "obs_0,obs_1,obs_2,action,reward,done,action_mask_0,action_mask_1,action_mask_2\n"
    Path("log.csv").write_text(header + "0.5,0,0,1,1,0,1,0,1\n0,0.5,0,3,1,1,0,1,1\n")
    task = ["env.id=tests.tasks:Shapes-v0", "env.kwargs.action=discrete", "env.kwargs.mask=info", "eval.episodes=1"]
    train(*SHORT, "algo=sac", "data=file", "data.path=log.csv", *task, "data.mix=0.5", "learning_starts=8", "steps=12")
    assert lightsac.load_policy("run").act({"obs_0": 0, "obs_1": 0, "obs_2": 0}, mask=[0, 1, 0]) == {"action": 2}
    data = lightsac.OfflineDataModule("log.csv", action_kind="discrete", action_low=1, action_high=3)
    assert next(data.dataset.chunks(np.ones(1, bool))).observation.legal.tolist() == [[1, 0, 1], [0, 1, 1]]


def test_a_run_goes_on_with_the_data_that_it_began_with(monkeypatch, capsys):
    def unreachable(id):
        error = NotDownloadedError("There is no network.")
        error.no_network = True
        raise error

    publish("lightsac/hopper-medium-v0", 40, env=None)
    monkeypatch.setattr(minari, "download", unreachable)
    command = [*SHORT, "data=hopper-medium"]
    train(*command, run_dir="early")
    publish("mujoco/hopper/medium-v0", env=None)
    train(*command, run_dir="late")
    assert results(train(*command, "steps=4", run_dir="early"))["dataset"]["id"] == "lightsac/hopper-medium-v0"
    train(*command, "steps=4", run_dir="early")
    assert "already finished" in capsys.readouterr().out
    shutil.rmtree(minari_cache.folder_of("mujoco/hopper/medium-v0"))
    assert "allows no stand-in" in ends(capsys, 2, *command, "steps=4", "run_dir=late")
    assert results("late")["steps"] == 2


def test_a_minari_folder_may_move_and_may_not_change(capsys):
    command = [*SHORT, *publish(env=None)]
    train(*command)
    shutil.move(minari_cache.folder_of("tests/toy-v0"), "moved")
    assert results(train(*command, "data.id=./moved", "steps=4"))["steps"] == 4
    publish(size=31, env=None)
    assert "Restore the data" in ends(capsys, 2, *command, "steps=4", "run_dir=run")


def test_select_reads_a_moved_export_with_the_runs_settings(capsys):
    rows = "".join(f"{step % 7},{step % 5 / 5}\n" for step in range(200))
    Path("log.csv").write_text("Temp,Pump\n" + rows)
    reading = ["data.columns.observation=Temp", "data.columns.action=Pump", "data.derive.reward=-Temp"]
    train(*SHORT, "data=file", "data.path=log.csv", *reading, "data.time_limit=10")
    Path("log.csv").rename("moved.csv")
    assert "has moved, name it with --data" in ends(capsys, 2, "select", "run")
    main(["select", "run", "--data", "moved.csv", "--updates=2", "--json"])
    assert json.loads(capsys.readouterr().out)["dataset"] == "moved.csv"
