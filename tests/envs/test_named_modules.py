"""A name from a file imports what is installed or what the user has named, and nothing that merely lies about."""

import json
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import lightsac
from lightsac.core import targets
from lightsac.core.errors import UserError
from lightsac.envs.factory import EnvFactory
from tests.helpers import SMALL, fit, online

CODE = """\
from pathlib import Path

import gymnasium as gym

from tests.tasks import Constant, Encoder

Path("ran").touch()
gym.register("Noted-v0", Constant, max_episode_steps=3)


class Own(Encoder): ...
"""
PENDULUM = json.loads(gym.spec("Pendulum-v1").to_json())
WRAPPER = {"name": "Own", "entry_point": "notes:Own", "kwargs": {}}
FROM_FILES = {
    "id": "notes:Noted-v0",
    "in a folder": "download.notes:Noted-v0",
    "in a package": "package.missing:Noted-v0",
    "entry point": json.dumps(PENDULUM | {"entry_point": "notes:Constant"}),
    "the id of a description": json.dumps(PENDULUM | {"id": "notes:Noted-v0"}),
    "a described wrapper": json.dumps(PENDULUM | {"additional_wrappers": [WRAPPER]}),
    "a wrapper": {"id": "Pendulum-v1", "wrappers": [{"_target_": "notes.Own"}]},
}


def as_in_a_new_process():
    for module in ("notes", "download", "download.notes", "package"):
        sys.modules.pop(module, None)
    gym.registry.pop("Noted-v0", None)
    targets._allowed.clear()
    targets._classes.pop("notes.Own", None)
    Path("ran").unlink(missing_ok=True)


@pytest.fixture(autouse=True)
def modules_in_the_working_folder(monkeypatch):
    for file in map(Path, ("notes.py", "download/notes.py", "package/__init__.py")):
        file.parent.mkdir(exist_ok=True)
        file.write_text(CODE)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv("LIGHTSAC_CACHE", "cache")
    yield
    as_in_a_new_process()


@pytest.mark.parametrize("name", FROM_FILES)
def test_a_module_that_nobody_named_does_not_run(name):
    with pytest.raises(UserError, match="LIGHTSAC_MODULES="):
        _ = EnvFactory(FROM_FILES[name]).spec
    assert not Path("ran").exists()


def test_a_stored_setting_is_not_the_users_word():
    with targets.from_file(), pytest.raises(UserError, match="LIGHTSAC_MODULES=notes"):
        online("notes:Noted-v0")


def test_a_module_that_was_named_once_loads_later_and_after_an_edit_but_its_namesake_does_not(monkeypatch):
    data = online("notes:Noted-v0")
    model = lightsac.SAC(data.spec, batch_size=8, net=SMALL["net"] | {"encoder": {"_target_": "notes.Own"}})
    file = Path("saved.ckpt").resolve()
    fit(model, data, 1).save_checkpoint(file)
    as_in_a_new_process()
    Path("notes.py").write_text(CODE + "# edited\n")
    assert lightsac.load_policy(file).act([1.0]).shape == (1,)

    as_in_a_new_process()
    monkeypatch.setenv("LIGHTSAC_CACHE", str(Path("cache").resolve()))
    monkeypatch.chdir("download")
    monkeypatch.syspath_prepend(Path.cwd())
    for load in (lightsac.load_policy, lightsac.SAC.load_from_checkpoint):
        with pytest.raises(UserError, match="LIGHTSAC_MODULES=notes"):
            load(file)
    assert not Path("ran").exists()
    monkeypatch.setenv("LIGHTSAC_MODULES", "notes")
    assert lightsac.load_policy(file).act([1.0]).shape == (1,)


def test_pythonpath_names_a_folder_only_by_its_full_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ".")
    with pytest.raises(UserError, match="never named"):
        targets.find("notes.Own", "net.encoder")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    assert targets.find("notes.Own", "net.encoder").__name__ == "Own"
