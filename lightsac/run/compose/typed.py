"""Which keys the user chose, on the command line or in a YAML file, and which are only lightsac's defaults."""

from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode

from lightsac.core.errors import UserError
from lightsac.core.keys import KeyPath, leaf_paths
from lightsac.core.paths import CONF, SWEEPS
from lightsac.run.compose.arguments import key_of


def typed_keys(hydra_config: Any, also_experiment: bool) -> set[KeyPath]:
    """The values in a shipped `algo=` preset are defaults, and so are a shipped experiment's unless `also_experiment`.
    The other groups say what the task and the networks are."""
    words = list(hydra_config.overrides.task)
    keys = {key_of(word) for word in words} - hydra_config.runtime.choices.keys()
    typed = {tuple(key.split(".")) for key in keys if "@" not in key}
    typed |= {("algo", "name"), ("algo", "_target_")}
    for file, package in _files(hydra_config, [*hydra_config.overrides.hydra, *words]):
        group = file.relative_to(CONF).parts[0] if file.is_relative_to(CONF) else None
        if group in ("algo", "config.yaml") or (group == "experiment" and not also_experiment):
            continue
        content = yaml.safe_load(file.read_bytes()) or {}
        content.pop("defaults", None)
        typed |= set(leaf_paths(content, tuple(package.split(".")) if package else ()))
    return {path for path in typed if path[0] != "hydra" and path[:2] != ("env", "suggested")}


def _files(hydra_config: Any, words: list[str]) -> Iterator[tuple[Path, str]]:
    """Each YAML file that went into the config, and the section that it went to."""
    folders = [_folder(source) for source in hydra_config.runtime.config_sources if source.schema != "structured"]
    loader = GlobalHydra.instance().config_loader()
    entries = loader.compute_defaults_list(hydra_config.job.config_name, words, RunMode.RUN).defaults
    _refuse_merged_logs(entries)
    for entry in entries:
        name = str(entry.config_path).removesuffix(".yaml") + ".yaml"
        places = [folder / name for folder in folders] + [SWEEPS / name.removeprefix("sweep/")]
        file = next((place for place in places if place.is_file()), None)
        if file is not None and not name.startswith("hydra/"):
            yield file, entry.package or ""


def _refuse_merged_logs(entries: list[Any]) -> None:
    """Of a list under `defaults`, Hydra would keep the last."""
    chosen = [entry.config_path for entry in entries if not str(entry.parent).startswith("data/")]
    logs = [path.removeprefix("data/") for path in chosen if path.startswith("data/")]
    if len(logs) > 1:
        raise UserError(f"defaults takes one option of data. Use `file` there, and set data.path: [{', '.join(logs)}].")


def _folder(source: Any) -> Path:
    if source.schema == "file":
        return Path(source.path).resolve()
    package, _, rest = source.path.replace("/", ".").partition(".")
    return Path(str(resources.files(package)), *rest.split("."))
