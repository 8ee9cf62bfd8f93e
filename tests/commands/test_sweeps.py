import os
import random
import signal
import weakref
from pathlib import Path

import pytest
import yaml

from lightsac.__main__ import main
from lightsac.core.paths import SWEEPS, config_options
from lightsac.replay.storage import Replay
from lightsac.run import job
from tests.helpers import MEDDLE, SAC, checkpoint, ends, finish, results, start, train, wait_for

POISON = "env.wrappers=[{_target_:tests.tasks.Meddle,ruin_seed:1}]"


def statuses(folder="run"):
    return {(found := results(file.parent))["seed"]: found["status"] for file in Path(folder).glob("*/results.json")}


@pytest.fixture
def composed(monkeypatch):
    """The configs of the jobs that a command would run."""
    configs = []
    monkeypatch.setattr(job, "run", lambda config, *_, **__: configs.append(config) or 0.0)
    return configs


def test_an_interrupted_sweep_skips_resumes_and_starts(monkeypatch, capsys):
    sweep = ["-m", *SAC, MEDDLE, "seed=0,1,2,3", "run_dir=run"]
    with monkeypatch.context() as patch:
        patch.setenv("SIGNAL_AT", "25")
        patch.setenv("SIGNAL_SEED", "2")
        ends(capsys, 143, *sweep, "steps=40")
    assert statuses() == {0: "finished", 1: "finished", 2: "stopped"}
    main([*sweep, "steps=40", "eval.every=7"])
    output = capsys.readouterr().out
    assert (output.count("already finished"), output.count("going on after"), output.count("algorithm")) == (2, 1, 2)
    assert statuses() == dict.fromkeys(range(4), "finished")


@pytest.mark.parametrize(
    "launcher",
    [["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], ["hydra/launcher=submitit_local"]],
    ids=["joblib", "submitit"],
)
def test_a_failed_job_does_not_end_a_parallel_sweep(launcher):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    finish(start("-m", *SAC, POISON, *launcher, "seed=1,2", "steps=120", "run_dir=run", env=environment), status=1)
    assert statuses() == {1: "failed", 2: "finished"}
    assert checkpoint(next(Path("run").glob("*seed-2*")))["lightsac"]["threads"] <= max(os.cpu_count() // 2, 1)


def test_a_signal_to_a_parallel_sweep_saves_its_running_jobs():
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    sweep = start("-m", *SAC, *launcher, "compile=false", "seed=0,1,2", "run_dir=run")
    wait_for(lambda: len(statuses()) == 2)
    sweep.send_signal(signal.SIGTERM)
    finish(sweep, status=143)
    assert statuses() == {0: "stopped", 1: "stopped"}
    assert len(list(Path("run").glob("*/checkpoints/last.ckpt"))) == 2


def test_a_search_maximises_and_outlives_a_nan_trial(capsys):
    random.seed(0)  # the order of the grid. The sweeper itself fails if the last trial does
    search = ["hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "hydra.sweeper.max_failure_rate=1"]
    train("-m", *SAC, POISON, *search, "seed=0,1,2", "steps=120")
    assert statuses() == {0: "finished", 1: "failed", 2: "finished"}
    assert "best_params" in capsys.readouterr().out
    low, high = sorted(x for file in Path("run").glob("*/results.json") if (x := results(file.parent)["return_mean"]))
    assert low < high == yaml.safe_load(Path("run/optimization_results.yaml").read_text())["best_value"]


def test_a_sweep_keeps_no_replay_buffer_of_an_earlier_job_even_a_failed_one(monkeypatch, capsys):
    buffers, alive, make = [], [], Replay.__init__

    def counted(self, *args, **kwargs):
        alive.append(sum(buffer() is not None for buffer in buffers))
        buffers.append(weakref.ref(self))
        make(self, *args, **kwargs)

    monkeypatch.setattr(Replay, "__init__", counted)
    ends(capsys, 1, "-m", *SAC, POISON, "seed=0,1,2", "steps=80", "run_dir=run")
    assert statuses() == {0: "finished", 1: "failed", 2: "finished"} and alive == [0, 0, 0]


@pytest.mark.parametrize("name", config_options()["sweep"])
def test_every_sweep_composes(name, composed):
    train(
        f"sweep={name}",
        *["seed=0"] * (name in ("sparse", "cql-d4rl")),
        *["hydra.sweeper.n_trials=3"] * (name == "optuna"),
    )
    assert len({config.run_dir for config in composed}) == len(composed) > 1
    if name == "cql-d4rl":
        assert len(composed) == 9


def test_the_wandb_sweep_composes(composed):
    sweep = yaml.safe_load((SWEEPS / "wandb" / "cql.yaml").read_text())
    train(*sweep["command"][4:-1], *(f"{key}={range['min']}" for key, range in sweep["parameters"].items()))
    assert composed[0].algo["penalty_weight"] == 0.1


@pytest.mark.parametrize("group", ["algo", "env", "data", "experiment"])
def test_every_shipped_option_composes(group, composed):
    options = [option for option in config_options()[group] if option not in ("file", "minari")]
    rest = {"algo": ["data=hopper-medium"], "env": ["algo=demme"], "data": ["algo=cql"], "experiment": []}[group]
    train("-m", f"{group}={','.join(options)}", *rest)
    assert len(composed) == len(options)


def test_the_command_line_overrides_the_quickstarts_dataset(composed):
    train("experiment=quickstart", "data=d4rl/hopper-medium-v2", "steps=1e6")
    assert (composed[0].data["name"], composed[0].steps) == ("hopper-medium-v2", 1_000_000)
