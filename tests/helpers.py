import csv
import json
import subprocess
import sys
import time
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from gymnasium import spaces

from lightsac import Log, ReplayDataModule
from lightsac.__main__ import main

TINY = ["net.hidden=[8]", "algo.batch_size=16", "eval.episodes=1"]
SMALL = {"batch_size": 8, "net": {"hidden": [8]}}
SHAPES = "env.id=tests.tasks:Shapes-v0"
RANDOM_LOG = "data._target_=tests.tasks.random_log"
MEDDLE = "env.wrappers=[{_target_:tests.tasks.Meddle}]"
TWO_RANKS = ["trainer.accelerator=cpu", "trainer.devices=2"]
GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")]
SAC = ["algo=sac", "env=pendulum", "learning_starts=20", *TINY]


def train(*arguments, run_dir="run"):
    main([*arguments, f"run_dir={run_dir}"])
    return Path(run_dir)


def ends(capsys, status, *arguments):
    """What the program says as it exits with `status`."""
    with pytest.raises(SystemExit) as ending:
        main(list(arguments))
    said = capsys.readouterr().err
    assert ending.value.code == status, said
    return said


def start(*arguments, **options):
    command = [sys.executable, "-m", "lightsac", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def finish(process, status=0):
    try:
        output = process.communicate(timeout=300)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    return output


def results(folder):
    return json.loads(Path(folder, "results.json").read_text())


def checkpoint(folder):
    return torch.load(Path(folder, "checkpoints", "last.ckpt"), map_location="cpu", weights_only=True)


def metrics(folder):
    """Without the timings."""
    with Path(folder, "metrics.csv").open() as file:
        return [{k: v for k, v in row.items() if v and not k.startswith("speed/")} for row in csv.DictReader(file)]


def assert_same_training(one, other):
    a, b = checkpoint(one), checkpoint(other)
    torch.testing.assert_close(a["state_dict"], b["state_dict"], rtol=0, atol=0)
    assert a["lightsac"]["updates"] == b["lightsac"]["updates"] > 0


def plain_trainer(updates, accelerator="cpu", **options):
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    return lightning.Trainer(max_steps=updates, accelerator=accelerator, **quiet | options)


def fit(model, data, updates, **options):
    trainer = plain_trainer(updates, **options)
    trainer.fit(model, data)
    return trainer


def online(env="tests.tasks:Shapes-v0", **options):
    return ReplayDataModule(env, **{"learning_starts": 20, "seed": 0} | options)


def traced_only(graph, inputs):
    """The traced graph still replaces the update, and is checked against it; only code generation is skipped."""
    return torch.no_grad()(graph)


def last_metrics(model):
    return dict(zip(model.last_update.names, model.last_update.values, strict=True))


def make_log(observation, action, reward, next_observation, terminated, last=None, low=-1, high=1):
    observation, action, reward, next_observation = (
        np.asarray(x, np.float32) for x in (observation, action, reward, next_observation)
    )
    terminated = np.asarray(terminated, bool)
    last = np.ones(len(reward), bool) if last is None else np.asarray(last, bool)
    task = spaces.Box(-np.inf, np.inf, observation.shape[1:]), spaces.Box(low, high, action.shape[1:])
    return Log("test", "file", *task, observation, action, reward, next_observation, terminated, last)


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found
