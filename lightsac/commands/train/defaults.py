"""The defaults that Hydra composes from. They come from the schemas, so each is written once."""

import re
from functools import cache
from pathlib import Path

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from lightsac.commands.train.arguments import NEW_RUN_DIR
from lightsac.commands.train.sweep import maximise_by_default
from lightsac.core.paths import CONF, SWEEPS
from lightsac.run.config import Config
from lightsac.settings.algo import AlgorithmSettings


@cache
def algorithm_files() -> dict[str, Path]:
    """By class name, the file in conf/algo that lists all of its settings."""
    found = (
        (re.search(r"(?m)^  _target_: lightsac\.(\w+)$", x.read_text("utf-8")), x) for x in CONF.glob("algo/*.yaml")
    )
    return {target[1]: file for target, file in found if target}


@cache
def register() -> None:
    store = ConfigStore.instance()
    defaults = Config().plain() | {"run_dir": f"${{oc.env:{NEW_RUN_DIR},runs}}", "data": {}}
    store.store(name="schema_defaults", node=defaults)
    # These come with an algorithm. Without one, init_from supplies them.
    networks = AlgorithmSettings().model_dump(mode="json", include={"net", "rewards"})
    store.store(name="network_defaults", node=networks, package="_global_")
    for name, file in algorithm_files().items():  # a user's preset may start from class/NAME
        store.store(group="algo/class", name=name, node={"defaults": [f"/algo/{file.stem}"]}, package="_global_")
    maximise_by_default()
    for file in SWEEPS.glob("*.yaml"):
        store.store(group="sweep", name=file.stem, node=OmegaConf.load(file), package="_global_")
