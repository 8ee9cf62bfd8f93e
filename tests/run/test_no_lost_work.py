"""Whatever ends a run, the last whole state is saved and the same command goes on exactly."""

import os
import shutil
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from lightsac.replay import saving
from tests.helpers import RANDOM_LOG, SAC, TINY, assert_same_training, checkpoint, ends, metrics, results, train

FAULTY = [*SAC, "env.kwargs.max_episode_steps=9", f"env.wrappers=[{{_target_:{__name__}.Faulty}}]", "log.every=10"]


class Faulty(gym.Wrapper):
    """Goes wrong once, after `steps` more steps of any instance."""

    steps, fault = -1, None

    def step(self, action):
        outcome = super().step(action)
        Faulty.steps -= 1
        return outcome if Faulty.steps else Faulty.fault(*outcome)


class Exclusive(gym.Wrapper):
    held = False

    def __init__(self, env):
        if Exclusive.held:
            raise OSError("the port is busy")
        super().__init__(env)
        Exclusive.held = True

    def close(self):
        Exclusive.held = False


def breaks(*_):
    raise OSError("the cable came out")


def hangs(*_):
    for _ in range(2):
        signal.raise_signal(signal.SIGTERM)
    pytest.fail("the second signal did not break out")


FAULTS = {
    "in training": (breaks, 35, 1, "cable came out. The run is saved up to step 34"),
    "in the last evaluation": (breaks, 53, 1, "saved up to step 50"),
    "observation": (lambda seen, *rest: (seen * np.nan, *rest), 35, 1, "episode 4, step 8: observation[0] is nan"),
    "reward": (lambda seen, _, *rest: (seen, np.inf, *rest), 35, 1, "the reward is inf"),
    "hang": (hangs, 35, 143, "did not answer"),
}


@pytest.mark.parametrize(
    ("name", "precision"), [*((name, "32-true") for name in FAULTS), ("reward", "64-true"), ("hang", "bf16-mixed")]
)
def test_a_failing_environment_loses_nothing(name, precision, monkeypatch, capsys):
    fault, steps, status, said = FAULTS[name]
    arguments = [*FAULTY, "steps=50", "algo.normalize_observations=true", f"trainer.precision={precision}"]
    whole = train(*arguments, run_dir="whole")
    monkeypatch.setattr(Faulty, "fault", fault)
    monkeypatch.setattr(Faulty, "steps", steps)
    assert said in ends(capsys, status, *arguments, "run_dir=run")
    assert_same_training(train(*arguments), whole)
    assert (metrics("run"), results("run")) == (metrics(whole), results(whole))


def test_a_bad_reading_while_the_episode_is_replayed_loses_nothing(monkeypatch, capsys):
    whole = train(*FAULTY, "steps=40", run_dir="whole")
    train(*FAULTY, "steps=30")
    monkeypatch.setattr(Faulty, "fault", FAULTS["reward"][0])
    monkeypatch.setattr(Faulty, "steps", 2)
    assert "env.resume=restart" in ends(capsys, 1, *FAULTY, "steps=40", "run_dir=run")
    assert_same_training(train(*FAULTY, "steps=40"), whole)


def test_a_rig_that_one_object_holds_trains_without_evaluation(capsys, monkeypatch):
    monkeypatch.setattr(Exclusive, "held", False)
    arguments = [*SAC, f"env.wrappers=[{{_target_:{__name__}.Exclusive}}]", "steps=30"]
    assert "eval.episodes=0" in ends(capsys, 2, *arguments, "run_dir=run")
    found = results(train(*arguments, "eval.episodes=0"))
    assert (found["status"], found["updates"], found["return_mean"]) == ("finished", 10, None)


def test_a_damaged_or_missing_checkpoint_is_refused_and_the_metrics_stay(capsys):
    last = train(*SAC, "steps=30") / "checkpoints/last.ckpt"
    content, rows = last.read_bytes(), metrics("run")
    start = content.index(checkpoint("run")["state_dict"]["critic.mlp.layers.0.weight"].numpy().tobytes())
    last.write_bytes(content[:start] + bytes(16) + content[start + 16 :])
    assert "checksum" in ends(capsys, 2, *SAC, "steps=40", "run_dir=run")
    last.unlink()
    assert "is gone" in ends(capsys, 2, *SAC, "steps=40", "run_dir=run")
    assert metrics("run") == rows


def test_a_mistyped_length_can_be_lowered(capsys, monkeypatch):
    monkeypatch.setattr(Faulty, "fault", breaks)
    monkeypatch.setattr(Faulty, "steps", 25)
    ends(capsys, 1, *FAULTY, "steps=80000000", "compile=false", "run_dir=run")
    assert results(train(*FAULTY, "steps=30"))["updates"] == 10


def test_a_run_goes_on_after_it_and_its_source_have_moved():
    train("algo=bc", RANDOM_LOG, *TINY, "steps=2", run_dir="source")
    arguments = ["init_from=source", "algo.optimizer.eps=1e-3", RANDOM_LOG, "eval.episodes=1"]
    whole = train(*arguments, "steps=6", run_dir="whole").resolve()
    train(*arguments, "steps=3")
    Path("elsewhere").mkdir()
    shutil.move("run", Path("elsewhere/moved"))
    os.chdir("elsewhere")
    assert_same_training(train(*arguments, "steps=6", run_dir="moved"), whole)


@pytest.mark.parametrize(("first", "then", "network"), [("bc", "td3_bc", "policy"), ("sac_v", "sac", "critic")])
def test_a_target_network_starts_as_a_copy_of_what_was_loaded(first, then, network):
    source = checkpoint(train(f"algo={first}", RANDOM_LOG, *TINY, "steps=2", "seed=5", run_dir="source"))["state_dict"]
    found = checkpoint(train("init_from=source", f"algo={then}", RANDOM_LOG, *TINY, "steps=1", "algo.lr=1e-12"))
    weight = "mlp.layers.0.weight"
    torch.testing.assert_close(found["state_dict"][f"{network}_target.{weight}"], source[f"{network}.{weight}"])


def test_restoring_in_pieces_leaves_the_source_whole(monkeypatch):
    monkeypatch.setattr(saving, "PIECE_BYTES", 10_000)
    saved, into = torch.rand(5000, 7), torch.zeros(6000, 7)
    expected = saved.clone()
    saving.restore_rows(into, saved)
    assert torch.equal(saved, expected) and torch.equal(into[:5000], expected) and not into[5000:].any()
