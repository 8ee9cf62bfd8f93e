"""The defaults that Hydra composes from. They come from the schemas, so each is written once."""

import re
from functools import cache
from pathlib import Path

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from lightsac.core.paths import CONF, SWEEPS
from lightsac.run.compose.arguments import NEW_RUN_DIR
from lightsac.run.config import Config
from lightsac.settings.algo import AlgorithmSettings


@cache
def algorithm_files() -> dict[str, Path]:
    """By class name, the file in conf/algo that lists all of its settings."""
    files = {}
    for file in CONF.glob("algo/*.yaml"):
        if target := re.search(r"(?m)^  _target_: lightsac\.(\w+)$", file.read_text("utf-8")):
            files[target[1]] = file
    return files


@cache
def register() -> None:
    store = ConfigStore.instance()
    defaults = Config().plain() | {"run_dir": f"${{oc.env:{NEW_RUN_DIR},runs}}", "data": {}}
    store.store(name="schema_defaults", node=defaults)
    # These come with an algorithm. Without one, init_from supplies them.
    networks = AlgorithmSettings().model_dump(mode="json", include={"net", "rewards"})
    store.store(name="network_defaults", node=networks, package="_global_")
    for file in SWEEPS.glob("*.yaml"):
        store.store(group="sweep", name=file.stem, node=OmegaConf.load(file), package="_global_")
