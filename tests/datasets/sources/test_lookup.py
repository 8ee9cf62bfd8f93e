import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from lightsac.core.errors import UserError
from lightsac.core.paths import CONF, config_options
from lightsac.datasets.sources import d4rl, load_log
from lightsac.datasets.sources.minari_write import write

pytestmark = pytest.mark.usefixtures("empty_caches")


@pytest.fixture
def log():
    Path("log.csv").write_text("obs,action,reward,done\n0,0.5,1,0\n1,0.25,2,1\n")
    return load_log("log.csv")


def test_ids_short_names_and_folders_reach_the_same_dataset(log):
    folder = write(log, "mujoco/ant/simple-v0", "A stand-in")
    assert {load_log(name).id for name in ("mujoco/ant/simple-v0", "ant-simple", folder)} == {"mujoco/ant/simple-v0"}


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("hoper-medium", {}, "Did you mean hopper-medium"),
        ("missing.csv", {}, "There is no file"),
        ("d4rl/hopper-good-v2", {}, "no D4RL dataset"),
        ("log.csv", {"colums": {}}, "Unknown key data.colums. Did you mean columns"),
        ("log.csv", {"action_kind": "analog"}, "data.action_kind='analog': input should be"),
        ("log.csv", {"columns": {"rewards": "r"}}, "no role 'rewards'. Did you mean reward"),
        ("log.csv", {"time_limit": 0}, "data.time_limit=0"),
        ("log.csv", {"delimiter": "::"}, "data.delimiter"),
        ("log.csv", {"encoding": "klingon"}, "data.encoding"),
        ("ant-simple", {"time_limit": 5}, "not a setting of minari data"),
    ],
)
def test_mistakes_are_named(log, name, settings, message):
    with pytest.raises(UserError, match=message):
        load_log(name, **settings)


def test_each_d4rl_file_has_its_config():
    options = [name for name in config_options()["data"] if name.startswith("d4rl/")]
    names = [yaml.safe_load((CONF / "data" / f"{option}.yaml").read_text())["name"] for option in options]
    assert options == [f"d4rl/{name}" for name in names]
    assert names == sorted(d4rl.CHECKSUMS)


def test_reading_needs_no_training_libraries(log):
    script = (
        "import sys; from lightsac.datasets.sources import d4rl, minari, load_log; load_log('log.csv');"
        "print({'torch', 'hydra', 'omegaconf'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
