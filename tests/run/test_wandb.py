import json
import os
import socket
import struct
from pathlib import Path

import pytest
from wandb.proto.wandb_internal_pb2 import Record

from lightsac.__main__ import main
from lightsac.commands.dashboard import SECTIONS, workspace
from tests.helpers import RANDOM_LOG, SAC, SHAPES, TINY, ends, finish, results, start, train

BLOCK = 32 * 1024


def records(folder):
    """Of every offline run under `folder`. The file is a log of chunks that never straddle a block."""
    for file in sorted(Path(folder).glob("wandb/offline-*/*.wandb")):
        data, at, message = file.read_bytes(), 7, b""
        while at + 7 <= len(data):
            if (room := BLOCK - at % BLOCK) < 7:
                at += room
                continue
            _, length, kind = struct.unpack_from("<IHB", data, at)
            message, at = message + data[at + 7 : at + 7 + length], at + 7 + length
            if kind in (1, 4):
                yield Record.FromString(message)
                message = b""


def logged(folder):
    return {item.key or item.nested_key[0] for record in records(folder) for item in record.history.item}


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


def test_without_a_key_the_run_goes_offline(tmp_path):
    environment = {name: x for name, x in os.environ.items() if name not in ("WANDB_MODE", "WANDB_API_KEY", "NETRC")}
    with socket.socket() as deaf:  # bound but not listening, so it refuses at once
        deaf.bind(("127.0.0.1", 0))
        environment |= {"HOME": str(tmp_path), "WANDB_BASE_URL": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        assert "no API key" in finish(start(*SAC, "steps=25", "logger=wandb", "run_dir=run", env=environment))
    assert "eval/return_mean" in logged("run")


@pytest.mark.parametrize("algo", sorted({algo for algo, _ in SECTIONS.values()}))
def test_every_panel_shows_a_metric_that_a_real_run_logs(algo):
    offline = [
        RANDOM_LOG,
        "steps=3",
        "data.holdout=0.2",
        "eval.reference=[0,1]",
        *["algo.target_gap=5"] * (algo == "cql"),
    ]
    online = [SHAPES, "steps=24", "algo.rollout=16" if algo == "ppo" else "learning_starts=16"]
    train(f"algo={algo}", *TINY, "logger=wandb", *(offline if algo in ("cql", "bc", "td3_bc", "iql") else online))
    sections = [
        section for section in workspace("someone", "lightsac", "view").sections if SECTIONS[section.name][0] == algo
    ]
    assert {name for section in sections for panel in section.panels for name in (panel.x, *panel.y)} <= logged("run")


def test_the_dry_run_prints_every_section(capsys):
    main(["dashboard", "--dry-run"])
    output = capsys.readouterr().out
    assert all(title in output for title in SECTIONS)
