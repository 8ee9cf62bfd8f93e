import os
import sys
import tempfile
from pathlib import Path

import pytest

# Set before any library reads them: tests use no network and never touch the user's caches.
_home = tempfile.TemporaryDirectory(prefix="lightsac-tests-")
os.environ |= {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HOME": f"{_home.name}/huggingface",
    "MINARI_DATASETS_PATH": f"{_home.name}/minari",
    "LIGHTSAC_CACHE": f"{_home.name}/cache",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_DATA_DIR": f"{_home.name}/wandb",
    "WANDB_CACHE_DIR": f"{_home.name}/wandb",
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "PYTHONPATH": os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])),
}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def shorter_runs(monkeypatch):
    """Half of a tiny run goes into its picture and into Hydra's first look for a sweep. Subprocesses do both."""
    from hydra._internal.hydra import Hydra

    def get_mode(self, config_name, overrides, look=Hydra.get_mode):
        return look(self, config_name, overrides) if any("sweep" in x or "mode" in x for x in overrides) else None

    monkeypatch.setattr(Hydra, "get_mode", get_mode)
    monkeypatch.setattr("lightsac.run.curve.draw", lambda *_: None)


@pytest.fixture
def samples():
    """The folder of real third-party files, which is not part of the project."""
    if "LIGHTSAC_SAMPLES" not in os.environ:
        pytest.skip("LIGHTSAC_SAMPLES is not set")
    return Path(os.environ["LIGHTSAC_SAMPLES"])


@pytest.fixture(autouse=True)
def messages_as_on_the_command_line():
    from lightsac.core.messages import show_messages

    show_messages()
