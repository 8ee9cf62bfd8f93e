"""From what Hydra has composed to the config of one run, which may be new or may have begun."""

import os
from collections.abc import Mapping
from typing import Any

import hydra
from omegaconf import DictConfig

from lightsac.core import targets
from lightsac.core.errors import UserError
from lightsac.core.keys import leaf_paths, merged
from lightsac.core.migration import current_name
from lightsac.run.compose.arguments import ONE_OPTION_EACH, key_of
from lightsac.run.compose.references import with_references
from lightsac.run.compose.typed import typed_keys
from lightsac.run.compose.typos import refuse_typos
from lightsac.run.config import Config, resolve_new
from lightsac.run.folder import RunFolder
from lightsac.run.stored_settings import going_on

IDENTITIES = (("algo", "_target_"), ("env", "id"), ("data", "_target_"))


def config_of(
    composed: DictConfig,
    hydra_config: Any,
    values: Mapping[str, Any] | None = None,
    job_folder: str = "",
    needs_task: bool = True,
) -> Config:
    """`values` come from Python, and go on top. `job_folder` is that of a sweep's job, inside `run_dir`."""
    values = dict(values or {})
    raw = merged(with_references(composed), values)
    targets.allow(raw)  # so far, it holds only what the user wrote
    choices = _choices(hydra_config)
    raw["choices"] = choices
    if isinstance(raw.get("algo"), dict) and "algo" in choices:
        raw["algo"].setdefault("name", choices["algo"])
    if job_folder:
        raw["run_dir"] = os.path.join(str(raw["run_dir"]), job_folder)
    is_trial = isinstance(raw.get("trainer"), dict) and raw["trainer"].get("fast_dev_run")
    stored = None if is_trial else RunFolder(str(raw["run_dir"])).read_config()
    if stored is None:
        refuse_typos(raw)
    _refuse_overruled_choices(raw, hydra_config)
    is_new_recipe = stored is None or stored.get("choices", {}).get("experiment") != choices.get("experiment")
    typed = typed_keys(hydra_config, also_experiment=is_new_recipe) | set(leaf_paths(values))
    if raw.get("learning_starts") is None:  # which asks for the default
        typed.discard(("learning_starts",))
    if stored is not None:
        return going_on(stored, raw, typed)
    dotted = frozenset(".".join(path) for path in typed)
    if raw.get("init_from"):
        from lightsac.run.compose.inherit import inherit  # with PyTorch

        raw = inherit(raw, dotted)
    return resolve_new(raw, dotted, needs_task)


def _choices(hydra_config: Any) -> dict[str, str]:
    chosen = hydra_config.runtime.choices
    return {group: chosen[group] for group in ONE_OPTION_EACH if chosen.get(group)}


def _refuse_overruled_choices(raw: dict[str, Any], hydra_config: Any) -> None:
    """An experiment is merged after the groups. One that names its own class or task would undo a typed choice."""
    choices = _choices(hydra_config)
    if "experiment" not in choices:
        return
    typed = {key_of(word) for word in hydra_config.overrides.task}
    for group, key in IDENTITIES:
        if group not in typed or f"{group}.{key}" in typed or group not in choices:
            continue
        wanted = hydra.compose(hydra_config.job.config_name, [f"{group}={choices[group]}"])[group].get(key)
        found = current_name(str(raw[group].get(key)))
        if wanted is not None and found != wanted:
            raise UserError(
                f"experiment={choices['experiment']} sets {group}.{key}={found}, which would overrule "
                f"{group}={choices[group]}. Move its {group} section to a file {group}/NAME.yaml, and list "
                f"`- override /{group}: NAME` under its defaults."
            )
