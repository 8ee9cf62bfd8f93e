"""What a run remembers of how it was started: its settings, its evaluation and its code, and never a secret."""

import importlib
import json
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

import lightsac
from lightsac.__main__ import main
from lightsac.core import secrets
from tests.helpers import SAC, TINY, assert_same_training, ends, results, train

RIG = '''
import gymnasium as gym


class Login(gym.Wrapper):
    """A rig that checks who calls."""

    def __init__(self, env, password, pin=4711, factor=1):
        super().__init__(env)
        assert (password, pin) == ("-".join(["open", "sesame"]), 4711)
        self.factor = factor
'''


def stored(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("rig.py").write_text(RIG)
    yield Path("rig.py")
    sys.modules.pop("rig", None)


def test_a_key_that_is_not_typed_keeps_its_stored_value(capsys):
    changed = ["algo.gamma=0.9", "env.kwargs.g=3", "log.every=7"]
    train(*SAC, *changed, "steps=25")
    train(*SAC, "steps=30")
    kept = capsys.readouterr().out.partition("keeping")[2].splitlines()[0]
    assert "algo.gamma=0.9" in kept and "env.kwargs.g=3" in kept and "log.every" not in kept
    main(["run_dir=run", "steps=35"])
    assert_same_training("run", train(*SAC, *changed, "steps=35", run_dir="whole"))
    assert stored("run")["log"]["every"] == 7


@pytest.mark.parametrize("other", ["algo=droq", "algo=tqc", "env=hopper", "net=gru", "seed=1", "algo.gamma=0.99"])
def test_a_typed_choice_is_never_dropped(other, capsys):
    train(*SAC, "algo.gamma=0.9", "steps=1")
    assert "holds a run with other settings" in ends(capsys, 2, *SAC, other, "run_dir=run")


def test_an_edit_to_the_users_own_yaml_counts_as_typed(capsys):
    recipe = Path("mine/experiment/mine.yaml")
    recipe.parent.mkdir(parents=True)
    recipe.write_text("# @package _global_\nalgo: {gamma: 0.9}\nsteps: 2")
    command = [*SAC, "experiment=mine", "run_dir=run", "--config-dir", "mine"]
    main(command)
    recipe.write_text("# @package _global_\nalgo: {gamma: 0.9}\nsteps: 3")
    assert lightsac.train("sac", "experiment=mine", "--config-dir=mine", run_dir="run").results["steps"] == 3
    recipe.write_text("# @package _global_\nalgo: {gamma: 0.8}\nsteps: 3")
    assert "algo.gamma: 0.9 -> 0.8" in ends(capsys, 2, *command)


def test_a_list_of_tasks_is_refused(capsys):
    assert "-m env=hopper,walker2d" in ends(capsys, 2, "algo=sac", "env=[hopper,walker2d]")


def test_a_path_that_exists_is_no_interpolation():
    Path("${seed}").mkdir()
    assert results(train(*SAC, "steps=1", run_dir="${seed}"))["steps"] == 1


def test_scores_are_compared_only_under_the_same_evaluation():
    short = results(train(*SAC, "steps=22", "eval.max_steps=3"))
    whole = results(train(*SAC, "steps=22", "eval.max_steps=1000"))
    assert whole["best_return_mean"] == whole["return_mean"] < 10 * short["return_mean"]
    assert lightsac.load_run("run").best.evaluate()["return_mean"] == whole["return_mean"]


def test_a_sweep_goes_on_in_its_folders_whatever_harmless_keys_it_gets():
    train("-m", *SAC, "seed=0,1", "steps=2", "trainer.max_time=00:01:00:00")
    train(
        "-m", *SAC, "seed=0,1", "steps=4", "trainer.max_time=00:02:00:00", "compile=false", "callbacks=early_stopping"
    )
    assert [results(file.parent)["steps"] for file in Path("run").glob("*/results.json")] == [4, 4]


def everything_in(folder):
    for file in (x for x in Path(folder).rglob("*") if x.is_file()):
        yield str(file).encode()
        yield zipfile.ZipFile(file).read("archive/data.pkl") if file.suffix == ".ckpt" else file.read_bytes()


def test_a_value_from_the_environment_is_stored_as_its_reference(rig, monkeypatch, capsys):
    monkeypatch.setenv("PW", "open-sesame")
    monkeypatch.setenv("PIN", "4711")
    wrapper = "env.wrappers=[{_target_:rig.Login,password:${oc.env:PW},pin:'${oc.decode:${oc.env:PIN}}'}]"
    train(*SAC, wrapper, "steps=2", "logger=wandb")
    main(["run_dir=run", "steps=3", "logger=csv"])
    main(["evaluate", "run"])
    assert not any(b"open-sesame" in content for content in everything_in("run"))
    assert stored("run")["env"]["wrappers"][0]["pin"] == "${oc.decode:${oc.env:PIN}}"
    monkeypatch.delenv("PW")
    assert "PW, which is not set" in ends(capsys, 2, "evaluate", "run")
    assert lightsac.load_policy("run").act([1, 0, 0]).shape == (1,)


def test_a_typed_password_is_withheld_and_asked_for_again(rig, capsys):
    wrapper = "env.wrappers=[{_target_:rig.Login,password:open-sesame}]"
    train(*SAC, wrapper, "steps=2")
    assert "is not stored with a run" in ends(capsys, 2, "run_dir=run", "steps=3")
    assert results(train(*SAC, wrapper, "steps=3"))["steps"] == 3
    main(["evaluate", "run", wrapper])
    assert not any(b"open-sesame" in content for content in everything_in("run"))


def test_a_run_knows_its_code_and_ignores_comments(rig, capsys):
    def code_after(text, folder, steps=2):
        rig.write_text(text)
        sys.modules.pop("rig", None)
        importlib.invalidate_caches()
        train(*SAC, "env.wrappers=[{_target_:rig.Login,password:open-sesame}]", f"steps={steps}", run_dir=folder)
        return results(folder)["code"]["hash"]

    edited = RIG.replace("= factor", "= 2 * factor")
    first = code_after(RIG, "first")
    assert code_after(RIG.replace("A rig", "Any rig") + "# a remark", "commented") == first
    assert code_after(edited, "edited") != first
    capsys.readouterr()
    assert code_after(edited, "first") == first
    said = capsys.readouterr()
    assert "not those of this code" in said.err and "Finished" not in said.out
    assert code_after(edited, "first", steps=3) not in (first, results("edited")["code"]["hash"])


def test_a_class_in_a_notebook_is_known_by_its_own_code(monkeypatch):
    def defined(source):
        cell = {"__name__": "__main__", "lightsac": lightsac}
        exec(f"class Mine(lightsac.SAC):\n    def update(self, batch):\n        return {source}", cell)
        return cell["Mine"]

    words = [*TINY, "env=pendulum", "steps=1", "run_dir=run"]
    lightsac.train(defined("super().update(batch)"), *words)
    assert list(lightsac.train(defined("super().update(batch)"), *words).results["code"]["modules"]) == [
        "__main__.Mine"
    ]
    with pytest.raises(lightsac.UserError, match=r"before __main__\.Mine changed"):
        lightsac.train(defined("{}"), *words)
    assert json.loads(Path("run/results.json").read_text())["steps"] == 1


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("tcp://bob:hunter2@rig:502/a", "tcp://bob:???@rig:502/a"),
        ("Server=rig;Password=hunter2;Port=1", "Server=rig;Password=???;Port=1"),
        ("https://rig:8080/a@b?token=hunter2&n=1", "https://rig:8080/a@b?token=???&n=1"),
    ],
)
def test_a_password_inside_an_address_is_withheld(typed, kept):
    assert secrets.concealed({"address": typed}, []) == {"address": kept}
    secrets.require_known({"address": typed})
    with pytest.raises(lightsac.UserError, match="address is not stored"):
        secrets.require_known({"address": kept})
