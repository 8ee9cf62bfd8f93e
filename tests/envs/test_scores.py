"""A reported score is of the last policy, and on the scale that the data was made with."""

import json
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import lightsac
from tests.helpers import MEDDLE, SAC, ends, metrics, results, train
from tests.tasks import random_log

PENDULUM = json.loads(gym.spec("Pendulum-v1").to_json())


def logged(cut_at, described, **spec):
    log = random_log("Pendulum-v1", {"max_episode_steps": cut_at}, size=2 * cut_at + 3)
    env = json.dumps(PENDULUM | {"max_episode_steps": described} | spec)
    return replace(log, env=env, reference=(-100.0, 0.0))


@pytest.mark.parametrize(
    ("cut_at", "described", "task", "has_scale"),
    [
        (20, 40, {}, False),
        (20, 20, {}, True),  # though the registered limit is 200
        (20, 20, {"id": "Pendulum-v1"}, False),
        (20, 40, {"kwargs": {"max_episode_steps": 20}}, True),
        (20, 20, {"wrappers": [{"_target_": "gymnasium.wrappers.TimeLimit", "max_episode_steps": 5}]}, False),
        (199, 200, {}, True),
        (200, 200, {"id": "Pendulum-v1"}, True),
    ],
)
def test_reference_returns_hold_under_the_limit_at_which_the_episodes_were_cut(cut_at, described, task, has_scale):
    evaluation = lightsac.OfflineDataModule(logged(cut_at, described), task=task).evaluator.evaluation
    assert (evaluation.reference is not None, evaluation.why_no_reference is None) == (has_scale, has_scale)


def test_reference_returns_do_not_hold_in_the_plain_task_if_the_data_had_other_arguments():
    log = logged(200, 200, kwargs={"g": 3})
    references = [lightsac.OfflineDataModule(log, task=x).evaluator.reference for x in ({}, "Pendulum-v1")]
    assert references == [(-100, 0), None]


def test_a_run_that_ends_at_the_step_where_it_was_stopped_is_evaluated_there(monkeypatch, capsys):
    command = [*SAC, MEDDLE, "eval.every=20", "log.every=100"]
    monkeypatch.setenv("SIGNAL_AT", "27")
    ends(capsys, 143, *command, "steps=50", "run_dir=stopped")
    monkeypatch.delenv("SIGNAL_AT")
    steps = f"steps={results('stopped')['steps']}"
    whole, stopped = (train(*command, steps, run_dir=name) for name in ("whole", "stopped"))
    assert metrics(stopped) == metrics(whole) and len(metrics(whole)) == 2
    assert np.isfinite(results(stopped)["return_mean"]) and results(stopped)["status"] == "finished"
