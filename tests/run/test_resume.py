"""A run that is stopped and started again ends bit for bit as one that never stopped."""

import errno
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

import lightsac
from lightsac.__main__ import main
from lightsac.loop.datamodule import DataModule
from lightsac.run.folder import RunFolder
from tests.helpers import (
    RANDOM_LOG,
    SAC,
    SHAPES,
    TINY,
    assert_same_training,
    checkpoint,
    ends,
    finish,
    metrics,
    results,
    start,
    train,
)

ONLINE = ["learning_starts=20", "algo.normalize_observations=true"]
HYBRID = [SHAPES, "env.kwargs.action=hybrid", "env.kwargs.observation=image", "env.kwargs.mask=info"]
MEMORY = ["net.burn_in=2", "net.unroll=2", "net.memory_size=4"]
CASES = {
    "sac": [
        "algo=sac",
        "env=hopper",
        *ONLINE,
        "replay.prioritized=true",
        "replay.capacity=30",
        "algo.n_step=3",
        "algo.lr_decay=linear",
    ],
    "sac_v": ["algo=sac_v", *HYBRID, *ONLINE, "net=lstm", *MEMORY, "net.frames=2", "env.count=2", "rewards=curiosity"],
    "mme": ["algo=mme", "env=delayed-ant", *ONLINE, "algo.steps_per_update=0.5", "env.kwargs.max_episode_steps=25"],
    "demme": ["algo=demme", SHAPES, *ONLINE, "net=gru", *MEMORY, "algo.entropy_n_step=2", "replay.prioritized=true"],
    "ppo": [
        "algo=ppo",
        SHAPES,
        RANDOM_LOG,
        "rewards=gail",
        "algo.rollout=32",
        "net=gru",
        *MEMORY,
        "algo.final_clip=0.1",
    ],
    "cql": [
        "algo=cql",
        RANDOM_LOG,
        "algo.bc_steps=40",
        "algo.target_gap=5",
        "algo.sampled_gradient=2",
        "replay.prioritized=true",
    ],
    "calql": ["algo=calql", SHAPES, RANDOM_LOG, "data.mix=0.5", *ONLINE],
    "rlpd": ["algo=rlpd", SHAPES, RANDOM_LOG, *ONLINE, "algo.steps_per_update=0.5", "algo.policy_interval=2"],
    "droq": ["algo=droq", SHAPES, *ONLINE, "algo.steps_per_update=1", "algo.policy_interval=2", "seeds=[0,1]"],
    "bc": ["algo=bc", RANDOM_LOG, "net.encoder._target_=tests.tasks.Encoder"],
    "td3_bc": ["algo=td3_bc", RANDOM_LOG, "data.holdout=0.2"],
    "iql": ["algo=iql", RANDOM_LOG, "seeds=[3,4]"],
}


def stop_after(monkeypatch, batches, number=signal.SIGTERM):
    """The signal arrives inside a step, once."""
    seen, next_batch = iter(range(1, 10**6)), DataModule.next_batch

    def interrupted(self):
        if next(seen) == batches:
            signal.raise_signal(number)
        return next_batch(self)

    monkeypatch.setattr(DataModule, "next_batch", interrupted)


@pytest.mark.parametrize("name", CASES)
def test_a_stopped_run_ends_as_an_uninterrupted_one(name, monkeypatch, capsys):
    arguments = [*CASES[name], *TINY, "steps=70", "eval.every=35", "log.every=20"]
    whole = train(*arguments, run_dir="whole")
    stop_after(monkeypatch, 33)
    assert "To go on" in ends(capsys, 143, *arguments, "run_dir=run")
    for file in Path("run").rglob("results.json"):
        assert results(file.parent)["status"] == "stopped"
    assert_same_training(train(*arguments), whole)
    assert "did not repeat" not in capsys.readouterr().err
    for file in whole.rglob("results.json"):
        twin = "run" / file.parent.relative_to(whole)
        assert (metrics(twin), results(twin)) == (metrics(file.parent), results(file.parent))


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"])
def test_each_signal_saves_and_says_how_to_go_on(name, monkeypatch, capsys):
    number = getattr(signal, name)
    stop_after(monkeypatch, 10, number)  # during the random warm-up
    said = ends(capsys, 128 + number, *SAC, "steps=50")
    (folder,) = Path("runs").iterdir()
    assert f"steps=50 run_dir={folder}" in said and name in said
    assert (results(folder)["status"], results(folder)["steps"]) == ("stopped", 10)


def test_more_steps_in_a_fresh_process_and_another_rhythm_give_the_same_weights():
    whole = train(*SAC, "steps=250", run_dir="whole")
    train(*SAC, "steps=150", "eval.every=70", "log.every=7")
    finish(start(*SAC, "steps=250", "eval.every=90", "logger=tensorboard", "run_dir=run"))
    assert_same_training("run", whole)
    tables = (checkpoint(x)["ReplayDataModule"]["ranks"][0]["buffer"]["replay"]["table"] for x in ("run", whole))
    assert torch.equal(*tables)
    assert Path("run/checkpoints/last.ckpt").stat().st_size < 200_000  # not the million rows of its capacity
    assert list(Path("run/tensorboard").iterdir())


def test_a_finished_run_is_skipped_and_a_changed_one_refused(capsys):
    written = (train(*SAC, "steps=30") / "checkpoints/last.ckpt").stat().st_mtime_ns
    assert (train(*SAC, "steps=30") / "checkpoints/last.ckpt").stat().st_mtime_ns == written
    assert "already finished" in capsys.readouterr().out
    assert "algo.gamma: 0.99 -> 0.9" in ends(capsys, 2, *SAC, "steps=30", "algo.gamma=0.9", "run_dir=run")
    assert "steps: 30 -> 25" in ends(capsys, 2, *SAC, "steps=25", "run_dir=run")


def test_changed_data_is_refused(capsys, monkeypatch):
    train("algo=bc", RANDOM_LOG, "steps=2", *TINY)
    monkeypatch.setattr("lightsac.datasets.recording.derive", lambda *_: 5)
    assert "the data is now" in ends(capsys, 2, "algo=bc", RANDOM_LOG, "steps=4", *TINY, "run_dir=run")


def test_a_second_process_is_refused(capsys):
    with RunFolder("run").locked():
        assert "Another process" in finish(start(*SAC, "run_dir=run"), status=2)


def test_an_environment_that_cannot_be_replayed_starts_a_new_episode(capsys):
    arguments = [*SAC, "env.wrappers=[{_target_:tests.tasks.Unrepeatable}]"]
    train(*arguments, "steps=30")
    replay = checkpoint(train(*arguments, "steps=40"))["ReplayDataModule"]["ranks"][0]["buffer"]["replay"]
    assert "a new episode starts" in capsys.readouterr().err
    assert replay["following"][28:31].tolist() == [29, -1, 31]


def test_a_run_with_a_gpus_generators_goes_on():
    arguments = [*SAC, "seeds=[0,1]"]
    saved = checkpoint(train(*arguments, "steps=30"))
    # A CUDA generator's state is its seed and its offset.
    states = [torch.tensor([seed, 40]).view(torch.uint8) for seed in (1, 2)]
    saved["ReplayDataModule"]["ranks"][0]["buffer"]["sampler"]["generators"] = states
    saved["lightsac"]["training"]["ranks"][0]["noise"] = states
    torch.save(saved, "run/checkpoints/last.ckpt")
    resumed = checkpoint(train(*arguments, "steps=40"))
    assert resumed["lightsac"]["updates"] == 20
    assert not torch.equal(*resumed["lightsac"]["training"]["ranks"][0]["noise"])


def test_a_full_disk_leaves_the_previous_checkpoint_and_no_doubled_rows(monkeypatch, capsys):
    arguments = [*SAC, "steps=80", "checkpoint.every=30", "log.every=10"]
    whole, save = train(*arguments, run_dir="whole"), torch.save

    def save_until_full(content, file):
        if content["lightsac"]["updates"] > 10:
            file.write(b"half of it")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(content, file)

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", save_until_full)
        assert "No space left" in ends(capsys, 1, *arguments, "run_dir=run")
    assert (checkpoint("run")["lightsac"]["updates"], len(metrics("run"))) == (10, 6)
    with Path("run/metrics.csv").open("a") as file:
        file.write("70,5")  # a row that was cut short
    assert_same_training(train(*arguments), whole)
    assert metrics("run") == metrics(whole)


def test_a_non_finite_loss_fails_the_run_and_keeps_the_last_good_checkpoint(capsys):
    poison = "env.wrappers=[{_target_:tests.tasks.Meddle,ruin_seed:0}]"
    assert "critic/loss became NaN" in ends(capsys, 1, *SAC, poison, "steps=500", "checkpoint.every=40", "run_dir=run")
    assert results("run")["status"] == "failed"
    assert checkpoint("run")["lightsac"]["updates"] == 20
    assert np.isfinite(lightsac.load_policy("run").act(np.zeros(3))).all()


def test_a_run_of_format_1_opens_and_goes_on(capsys):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "format-1", "run")
    stored = results("run")
    main(["evaluate", "run"])
    assert f"return {stored['return_mean']:,.1f}" in capsys.readouterr().out
    main(["report", "run"])
    assert results(train(*SAC, "replay.prioritized=true", "steps=60"))["updates"] == 40
    assert [row["step"] for row in metrics("run")] == ["40", "60"]


@pytest.mark.parametrize("task", [[SHAPES, "learning_starts=16"], [RANDOM_LOG, "data.kwargs.observation=board"]])
def test_a_run_that_took_a_board_for_an_image_goes_on_so(task, monkeypatch):
    arguments = ["algo=sac", SHAPES, "env.kwargs.observation=board", *task, *TINY]
    with monkeypatch.context() as format_1:
        format_1.setattr("lightsac.core.spec.SMALLEST_IMAGE", 1)
        whole = train(*arguments, "steps=24", run_dir="whole")
        train(*arguments, "steps=20")
    assert_same_training(train(*arguments, "steps=24"), whole)
    assert lightsac.load_policy("run").spec.images


def test_newer_damaged_and_pickled_checkpoints_are_refused(capsys):
    torch.save({"lightsac": {"format_version": 99}}, "newer.ckpt")
    torch.save({"lightsac": Path("an object")}, "pickled.ckpt")
    Path("damaged.ckpt").write_bytes(b"PK")
    assert "format 99" in ends(capsys, 2, "evaluate", "newer.ckpt")
    for name in ("pickled.ckpt", "damaged.ckpt"):
        assert "not a lightsac checkpoint" in ends(capsys, 2, "evaluate", name)
