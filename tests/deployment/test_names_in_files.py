"""What a dataset or a checkpoint names is checked to be of the expected kind before anything is called."""

import copy
import json
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import torch

from lightsac.__main__ import main
from lightsac.datasets.sources.minari_write import write
from tests.helpers import checkpoint, ends, results, train
from tests.tasks import random_log

OWN = """\
from __future__ import annotations

from pathlib import Path

import gymnasium as gym

import lightsac
from tests.tasks import random_log


def trap(*args, **kwargs):
    Path("called").touch()


class Trap:
    __init__ = trap


class Wrapper(gym.Wrapper): ...


class Cloning(lightsac.BC): ...


def source(spaces=None) -> lightsac.Log:
    return random_log("Pendulum-v1", size=420)
"""
PENDULUM = json.loads(gym.spec("Pendulum-v1").to_json())
SHORT = ["steps=2", "net.hidden=[8]", "algo.batch_size=8", "eval.episodes=1"]
COMMANDS = {
    "evaluate": ["--episodes=1"],
    "collect": ["--steps=2", "--id=tests/collected-v0"],
    "export": ["--format=torch"],
    "select": ["--updates=2"],
}


@pytest.fixture(autouse=True)
def own_module(monkeypatch):
    Path("own.py").write_text(OWN)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").resolve()))
    yield
    sys.modules.pop("own", None)
    assert not Path("called").exists()


def specs(name):
    entry_point = name.replace(".", ":")
    wrapper = {"name": "Trap", "entry_point": entry_point, "kwargs": {}}
    return [
        json.dumps(PENDULUM | change) for change in ({"entry_point": entry_point}, {"additional_wrappers": [wrapper]})
    ]


def edits(name):
    """Each with the commands that would use it. Paths start in the checkpoint's `lightsac` entry."""
    not_stock = {"policy.stock": False, "policy.algorithm": name}
    return [
        *(({"run.task.id": spec}, ["evaluate", "collect"]) for spec in specs(name)),
        ({"run.task.wrappers": [{"_target_": name}]}, ["evaluate", "collect"]),
        *(({"run.config.env.id": spec}, ["select"]) for spec in specs(name)),
        ({"run.config.env.wrappers": [{"_target_": name}]}, ["select"]),
        ({"run.config.data._target_": name}, ["select"]),
        ({"run.config.algo._target_": name}, ["select", "init_from"]),
        (not_stock, [*COMMANDS]),
        ({"policy.class": name}, [*COMMANDS]),
        ({"policy.net.encoder": {"_target_": name}}, [*COMMANDS]),
        ({"policy.net.trunk": {"_target_": name}}, [*COMMANDS]),
    ]


def test_a_users_own_classes_and_source_load_and_nothing_else_in_a_checkpoint_is_called(capsys):
    own = ["algo=bc", "algo._target_=own.Cloning", "env=pendulum", "env.wrappers=[{_target_:own.Wrapper}]"]
    saved = checkpoint(train(*own, "data._target_=own.source", *SHORT))
    for command in ("evaluate", "collect", "select"):
        main([command, "run", *COMMANDS[command]])
    for changes, commands in [*edits("own.trap"), *edits("own.Trap")]:
        edited = copy.deepcopy(saved)
        for path, value in changes.items():
            *parents, key = path.split(".")
            place = edited["lightsac"]
            for parent in parents:
                place = place[parent]
            place[key] = value
        torch.save(edited, "edited.ckpt")
        for command in commands:
            arguments = [command, "edited.ckpt", *COMMANDS.get(command, ())]
            arguments = [x.replace("collected", "other") for x in arguments]
            if command == "init_from":
                arguments = ["init_from=edited.ckpt", "env=pendulum", "data._target_=own.source", "run_dir=next"]
            said = ends(capsys, 2, *arguments)
            assert "is not a subclass of" in said or "annotated with -> lightsac.Log" in said, (changes, said)


@pytest.mark.parametrize("spec", specs("own.trap"), ids=["environment", "wrapper"])
def test_nothing_in_minari_metadata_is_called(spec, capsys, monkeypatch):
    file = next(write(random_log("Pendulum-v1", size=420), "tests/trap-v0", "A test").rglob("metadata.json"))
    file.write_text(json.dumps(json.loads(file.read_text()) | {"env_spec": spec, "eval_env_spec": spec}))
    main(["inspect", "tests/trap-v0"])
    assert "own" not in sys.modules
    data = ["data=minari", "data.id=tests/trap-v0", *SHORT[:3]]
    assert results(train("algo=bc", *data))["env"] is None
    assert "which you have never named" in capsys.readouterr().err and "own" not in sys.modules
    monkeypatch.setenv("LIGHTSAC_MODULES", "own")
    assert "is not a subclass of" in ends(capsys, 2, "algo=sac", *data, "data.mix=0.5", "run_dir=online")
