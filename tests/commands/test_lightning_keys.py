"""Lightning's callbacks, loggers and Trainer arguments, from the command line."""

import csv
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch

import lightsac
from tests.helpers import SAC, assert_same_training, ends, metrics, results, train

SHORT = [*SAC, "env.kwargs.max_episode_steps=5"]


class Tally(lightning.Callback):
    def __init__(self, start=0):
        self.count = start

    def on_train_batch_end(self, trainer, model, outputs, batch, index):
        self.count += bool(batch)
        model.log("own/count", float(self.count))

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


def test_the_shipped_callbacks_a_profiler_and_several_loggers_work_together():
    loggers = "logger=[tensorboard,{_target_:lightning.pytorch.loggers.CSVLogger,name:own,version:0}]"
    profiler = ["trainer.profiler._target_=lightning.pytorch.profilers.SimpleProfiler", "trainer.profiler.filename=p"]
    callbacks = ["callbacks=[model_checkpoint,learning_rate]", "callbacks.model_checkpoint.save_top_k=1"]
    run = train(*SHORT, *callbacks, loggers, *profiler, "steps=80", "eval.every=25", "log.every=10")
    (best,) = (run / "checkpoints/model_checkpoint").iterdir()
    states = [torch.load(path, weights_only=True)["state_dict"] for path in (best, run / "checkpoints/best.ckpt")]
    torch.testing.assert_close(*states, rtol=0, atol=0)
    assert np.isfinite(lightsac.load_policy(best).act(np.zeros(3))).all()
    with (run / "own/version_0/metrics.csv").open() as file:
        theirs = {row["step"]: float(row["critic/loss"]) for row in csv.DictReader(file) if row["critic/loss"]}
    assert theirs == pytest.approx({x["step"]: float(x["critic/loss"]) for x in metrics(run) if "critic/loss" in x})
    assert float(metrics(run)[-1]["lr-Adam/policy"]) == pytest.approx(1e-3)
    assert list((run / "tensorboard").iterdir()) and "training_step" in next(run.rglob("fit-p.txt")).read_text()


def test_early_stopping_finishes_the_run_and_says_so(capsys):
    arguments = [*SHORT, "callbacks=early_stopping", "callbacks.early_stopping.min_delta=1e6", "eval.every=10"]
    found = results(train(*arguments, "steps=500"))
    assert (found["status"], found["ended_by"], found["steps"]) == ("finished", "EarlyStopping", 60)
    train(*arguments, "steps=500")
    assert "already finished" in capsys.readouterr().out


def test_a_users_callback_logs_into_the_run_and_resumes_with_its_state():
    arguments = [*SHORT, f"callbacks.tally._target_={__name__}.Tally", "callbacks.tally.start=100", "log.every=10"]
    train(*arguments, "steps=30")
    assert [row["own/count"] for row in metrics(train(*arguments, "steps=40"))] == ["100", "100", "110", "120"]


def test_max_time_stops_and_the_same_command_goes_on(capsys):
    assert "trainer.max_time" in ends(capsys, 0, *SHORT, "steps=40", "trainer.max_time=1e-9", "run_dir=run")
    assert results("run")["status"] == "stopped"
    assert_same_training(
        train(*SHORT, "steps=40", "trainer.max_time=00:01:00:00"), train(*SHORT, "steps=40", run_dir="b")
    )


def test_fast_dev_run_updates_evaluates_and_keeps_nothing(capsys):
    train(*SHORT, "trainer.fast_dev_run=2")
    assert "22 environment steps: return" in capsys.readouterr().out and not list(Path().iterdir())


def test_checkpoint_keep_holds_the_latest_evaluations():
    run = train(*SHORT, "steps=50", "eval.every=10", "checkpoint.keep=2")
    assert sorted(file.name for file in (run / "checkpoints").glob("step*")) == ["step-40.ckpt", "step-50.ckpt"]
