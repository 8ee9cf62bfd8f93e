import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest

from lightsac.__main__ import main
from lightsac.commands.dashboard import SECTIONS, workspace
from lightsac.run import wandb_files
from lightsac.run.metrics_file import columns_of
from tests.helpers import RANDOM_LOG, SAC, SHAPES, TINY, ends, metrics, results, train
from tests.ranks import command

NO_KEY = {"WANDB_API_KEY": "", "NETRC": ""}


def records(folder):
    return wandb_files.records(Path(folder))


def logged(folder):
    return {name for row in wandb_files.history(Path(folder)) for name in row}


def runs(folder):
    return [record.run for record in records(folder) if record.run.run_id]


def test_each_job_is_one_run_in_one_group_even_if_one_fails(capsys):
    poison = "env.wrappers=[{_target_:tests.tasks.Meddle,ruin_seed:1}]"
    ends(capsys, 1, "-m", *SAC, poison, "seed=0,1,2", "steps=120", "logger=wandb", "run_dir=run")
    found = [runs(folder)[0] for folder in sorted(Path("run").glob("*seed*"))]
    assert len({run.run_id for run in found}) == 3 and len({run.run_group for run in found}) == 1
    configs = [{item.key: json.loads(item.value_json) for item in run.config.update} for run in found]
    assert sorted((config["seed"], config["algo"]["gamma"]) for config in configs) == [(0, 0.99), (1, 0.99), (2, 0.99)]


def test_seeds_of_a_group_keep_their_own_ids_across_a_resume():
    for steps in (30, 40):
        train(*SAC, "seeds=[0,1]", "logger=wandb", f"steps={steps}")
    ids = [[run.run_id for run in runs(f"run/seed-{seed}")] for seed in (0, 1)]
    assert [set(found) for found in ids] == [{results(f"run/seed-{seed}")["wandb_id"]} for seed in (0, 1)]
    assert ids[0][0] != ids[1][0] and len(ids[0]) >= 2
    assert any(record.metric.step_metric == "step" for record in records("run/seed-0"))


def test_the_checkpoint_and_a_video_are_options(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    train(*SAC, "steps=25", "env.kwargs.max_episode_steps=5", "logger=wandb", "wandb.artifact=true", "wandb.video=true")
    assert "eval/video" in logged("run")
    assert [record.artifact.type for record in records("run") if record.artifact.type] == ["model"]


def history(folder):
    return [(json.loads(row["step"]), json.loads(row["critic/loss"])) for row in wandb_files.history(Path(folder))]


@pytest.mark.parametrize("cut_short", [False, True], ids=["rows beyond the checkpoint", "rows that never arrived"])
def test_a_killed_and_resumed_run_has_one_history(cut_short):
    run = [*SAC, "learning_starts=0", "algo.batch_size=4", "log.every=10", "logger=wandb"]
    train(*run, "steps=30")
    earlier = {file: file.read_bytes() for file in (Path("run/checkpoints/last.ckpt"), Path("run/results.json"))}
    if cut_short:
        (file,) = Path("run").glob("wandb/offline-*/*.wandb")
        file.write_bytes(file.read_bytes().partition(b"critic/loss")[0])
        assert not history("run")
    else:  # as a kill between two checkpoints leaves it
        train(*run, "steps=50")
        for file, content in earlier.items():
            file.write_bytes(content)
    train(*run, "steps=70")
    assert [step for step, _ in history("run")] == list(range(10, 71, 10))
    assert [loss for _, loss in history("run")] == pytest.approx([float(x["critic/loss"]) for x in metrics("run")])
    assert {(part.run_id, part.resume) for part in runs("run")} == {(results("run")["wandb_id"], True)}


def test_under_a_sweep_agent_the_stored_id_is_the_agents(monkeypatch, capsys):
    agent = {"WANDB_SWEEP_ID": "search", "WANDB_RUN_ID": "trial7"}
    command(*SAC, "steps=25", "logger=wandb", "run_dir=run", **agent).finish()  # W&B reads them once in a process
    assert results("run")["wandb_id"] == runs("run")[0].run_id == "trial7"
    monkeypatch.setenv("WANDB_SWEEP_ID", "search")
    assert "make seed a parameter" in ends(capsys, 2, *SAC, "logger=wandb", "seeds=[0,1]")


def test_a_team_in_the_projects_name_is_refused(capsys):
    assert "Give a team as wandb.entity" in ends(capsys, 2, *SAC, "logger=wandb", "wandb.project=me/x")


def test_without_a_key_the_run_goes_offline(tmp_path):
    with socket.socket() as deaf:  # bound but not listening, so it refuses at once
        deaf.bind(("127.0.0.1", 0))
        server = {"WANDB_MODE": "online", "WANDB_BASE_URL": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        run = command(*SAC, "steps=25", "logger=wandb", "run_dir=run", **server, HOME=tmp_path, **NO_KEY)
        assert "no API key" in run.finish()
    assert "eval/return_mean" in logged("run")


class Succeeds(gym.Wrapper):
    def step(self, action):
        *outcome, info = super().step(action)
        return *outcome, info | {"success": True}


def test_the_dashboard_shows_what_real_runs_log_and_leaves_the_rest_to_wandb():
    succeeds = f"env.wrappers=[{{_target_:{__name__}.Succeeds}}]"
    train("algo=sac", *TINY, SHAPES, "steps=24", "learning_starts=16", succeeds, run_dir="online")
    train("algo=iql", *TINY, RANDOM_LOG, "steps=3", "data.holdout=0.2", "eval.reference=[0,1]", run_dir="offline")
    view = workspace("someone", "lightsac", "view")
    shown = {name for section in view.sections for panel in section.panels for name in (panel.x, *panel.y)}
    assert shown <= {*columns_of(Path("online/metrics.csv")), *columns_of(Path("offline/metrics.csv"))}
    assert view.auto_generate_panels and view.settings.x_axis == "step"


def test_a_key_for_ones_own_server_is_found(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        host = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        home = {"HOME": str(tmp_path), "WANDB_CONFIG_DIR": str(tmp_path), "WANDB_MODE": "online"}
        environment = {name: x for name, x in os.environ.items() if name not in NO_KEY} | home
        login = ["-m", "wandb", "login", "--no-verify", "--host", host, "local-" + "0" * 40]
        subprocess.run([sys.executable, *login], env=environment, check=True)
        ask = "from lightsac.run.loggers import has_wandb_key; assert has_wandb_key()"
        assert subprocess.run([sys.executable, "-c", ask], env=environment).returncode == 0


def test_the_dry_run_prints_every_section(capsys):
    main(["dashboard", "--dry-run"])
    output = capsys.readouterr().out
    assert all(title in output for title in SECTIONS)
