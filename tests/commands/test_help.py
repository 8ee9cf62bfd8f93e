"""What the command line says about its keys."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from pydantic import BaseModel

import lightsac
from lightsac.__main__ import main
from lightsac.run.compose.defaults import algorithm_files
from lightsac.run.config import Config
from lightsac.settings.described import keys_of
from tests.helpers import ends

ALGORITHMS = [x for x in lightsac.__all__ if hasattr(getattr(lightsac, x), "supports") and x != "Algorithm"]
WITHOUT_TORCH = """
import sys
from lightsac.__main__ import main
for command in sys.argv[1:]:
    try:
        main(command.split())
    except SystemExit:
        pass
assert "torch" not in sys.modules
"""


def shown(capsys, *arguments):
    main([*arguments, "--cfg", "job"])
    return yaml.safe_load(capsys.readouterr().out)


def test_help_and_mistyped_keys_are_answered_without_torch():
    answers = {
        "--help": "hopper-medium",
        "help cql_rllib": "How hard Q is pushed down",
        "algo=iql --help": "expectile",
        "help eval": "eval.episodes=10",
        "algo=cql data=hopper-medium algo.gama=1": "Did you mean gamma",
        "experiment=quickstart net.hiden=[1] --cfg job": "Did you mean hidden",
        "algo=sac env=hopper eval.epsiodes=1": "Did you mean episodes",
        "algo=sac env=hopper trainer.devises=1": "Did you mean devices",
        "algo=cql data=file data.path=log.csv data.derrive.x=1": "Did you mean derive",
        "algo=sacc": "Did you mean sac?",
    }
    ran = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *answers], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert [answer for answer in answers.values() if answer not in ran.stdout + ran.stderr] == []


def test_cfg_job_prints_the_values_that_the_run_would_use(capsys):
    config = shown(capsys, "algo=sac", "env=pendulum", "steps=1e3")
    assert (config["steps"], config["learning_starts"], config["algo"]["name"]) == (1000, 100, "sac")
    assert "algo.gamma=3" in ends(capsys, 2, "algo=sac", "algo.gamma=3", "--cfg", "job")
    assert not list(Path().iterdir())


def test_a_users_preset_can_start_from_a_class(capsys):
    Path("mine/algo").mkdir(parents=True)
    preset = "# @package _global_\ndefaults: [ppo, _self_]\nalgo: {policy_lr: '${algo.lr}'}"
    Path("mine/algo/own.yaml").write_text(preset)
    config = shown(capsys, "--config-dir", "mine", "algo=own")
    assert (config["algo"]["name"], config["algo"]["policy_lr"], config["net"]["hidden"]) == ("own", 3e-4, [128, 128])


@pytest.mark.parametrize("choice", ["algo=sac", "env=pendulum"])
def test_an_experiment_cannot_overrule_a_typed_choice_in_silence(choice, capsys):
    Path("mine/experiment").mkdir(parents=True)
    own = "# @package _global_\nalgo: {_target_: lightsac.TQC}\nenv: {id: Hopper-v5}"
    Path("mine/experiment/own.yaml").write_text(own)
    assert f"would overrule {choice}" in ends(capsys, 2, "--config-dir", "mine", "experiment=own", choice)


def test_help_explains_a_class_by_its_name(capsys):
    main(["help", "lightsac.CQL"])
    assert "algo.penalty_weight=5.0\n    How hard" in capsys.readouterr().out


def test_the_yaml_files_and_the_reference_are_up_to_date():
    assert set(algorithm_files()) == set(ALGORITHMS)
    generated = runpy.run_path(str(Path(__file__).parents[2] / "docs/generate.py"))["generated"]()
    stale = [path.name for path, text in generated.items() if path.read_text("utf-8") != text]
    assert not stale, "run python docs/generate.py"


@pytest.mark.parametrize("name", ALGORITHMS)
def test_an_algorithm_names_its_source_and_explains_each_setting(name):
    kind = getattr(lightsac, name)
    assert re.search(r"\b(19|20)\d\d\b", kind.__doc__) or name in ("BC", "SysID")
    for model in (kind.Settings, Config):
        described = {key.name for key in keys_of(model)}
        assert set(leaves(model)) - described <= {"net", "rewards", "choices", "objects"}


def leaves(model, prefix=""):
    for name, field in model.model_fields.items():
        nested = isinstance(field.default, BaseModel)
        yield from leaves(type(field.default), f"{prefix}{name}.") if nested else [prefix + name]
