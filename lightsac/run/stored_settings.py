"""The config of a run that has begun: a key that the user did not type keeps its stored value."""

import copy
from collections.abc import Collection
from pathlib import Path
from typing import Any

from lightsac.core import secrets
from lightsac.core.errors import UserError
from lightsac.core.keys import KeyPath, flatten, is_under, leaf_paths
from lightsac.core.migration import current_name
from lightsac.run.config import Config, essentials, resolve
from lightsac.settings.harmless import FILE_KEYS

ABSENT: Any = object()
# A switch to another algorithm, task or log takes none of the old one's settings along.
SECTIONS_OF_GROUP = {"algo": ("algo", "net"), "env": ("env",), "data": ("data",), "net": ("net",)}


def going_on(stored: dict[str, Any], asked: dict[str, Any], typed: Collection[KeyPath]) -> Config:
    """`asked` is what the command alone would give. `require_resumable` judges the result."""
    settings = copy.deepcopy(stored)
    for path in sorted({*typed, *_replaced_sections(stored, asked, typed)}, key=len):
        value = _at(asked, path)
        if not (isinstance(value, str) and value == secrets.WITHHELD):
            _put(settings, path, value)
    settings["run_dir"] = asked["run_dir"]
    settings["choices"] = stored.get("choices", {}) | asked["choices"]
    try:
        config = resolve(settings)
    except UserError as error:
        raise UserError(f"{error}\n{asked['run_dir']} holds a run, whose settings apply where none is typed.") from None
    config.kept.update(_kept(config.plain(), asked, typed))
    return config


def as_on_the_first_node(config: Config, first: dict[str, Any], own_keys: Collection[str]) -> Config:
    """Only the first process of a DDP run has its folder, and so the settings that a resumed run keeps."""
    settings, own = config.model_dump(mode="json"), config.plain()
    for path in leaf_paths(first):
        if _at(first, path) != _at(own, path) and not is_under(".".join(path), own_keys):
            _put(settings, path, _at(first, path))
    adopted = resolve(settings)
    adopted._secrets += config._secrets
    return adopted


def require_resumable(stored: Config, wanted: Config, saved_step: int) -> None:
    before, now = essentials(stored.plain(), *FILE_KEYS), essentials(wanted.plain(), *FILE_KEYS)
    if wanted.steps >= saved_step:
        before["steps"] = wanted.steps
    if stored.init_from and wanted.init_from and not Path(stored.init_from).expanduser().exists():
        before["init_from"] = wanted.init_from  # it has moved, and is no longer needed
    changed = [key for key in before | now if before.get(key) != now.get(key) and not secrets.is_secret_name(key)]
    if changed:
        lines = "".join(f"  {key}: {before.get(key)} -> {now.get(key)}\n" for key in changed)
        same = f" If it is the same task, pass objects={stored.objects}." if "objects.env" in changed else ""
        raise UserError(
            f"{wanted.run_dir} holds a run with other settings:\n{lines}"
            "Only eval, log, logger, wandb, checkpoint, callbacks, compile and trainer.max_time may change, and steps "
            f"may be anything that the run has not passed. Use a new run_dir, with init_from to keep the weights.{same}"
        )


def _replaced_sections(stored: dict[str, Any], asked: dict[str, Any], typed: Collection[KeyPath]) -> set[KeyPath]:
    replaced: set[KeyPath] = set()
    for group, sections in SECTIONS_OF_GROUP.items():
        before, now = stored.get("choices", {}).get(group), asked["choices"].get(group)
        if before and now and before != now:
            replaced |= {(section,) for section in sections}
    for path in typed:
        if path[-1] != "_target_" or _at(asked, path) is ABSENT:
            continue
        if current_name(str(_at(asked, path))) != _at(stored, path):
            replaced |= {(section,) for section in SECTIONS_OF_GROUP["algo"]} if path[0] == "algo" else {path[:-1]}
    return replaced


def _kept(config: dict[str, Any], asked: dict[str, Any], typed: Collection[KeyPath]) -> dict[str, Any]:
    """Only where the command spells out a whole run. `run_dir=...` alone asks for the stored one."""
    if "_target_" not in asked["algo"]:
        return {}
    chosen = [".".join(path) for path in typed]
    written = {".".join(path) for path in leaf_paths(asked) if _at(asked, path) is not None}
    now, defaults = essentials(config, "objects", *chosen), flatten(asked)
    arguments = ("env.kwargs", "data.derive", "data.columns")
    differing = [key for key in now if (key in written or is_under(key, arguments)) and now[key] != defaults.get(key)]
    return {key: now[key] for key in differing}


def _at(settings: Any, path: KeyPath) -> Any:
    for key in path:
        if not isinstance(settings, dict) or key not in settings:
            return ABSENT
        settings = settings[key]
    return settings


def _put(settings: dict[str, Any], path: KeyPath, value: Any) -> None:
    """A key that was typed and is absent has been deleted with `~key`. An algorithm cannot be."""
    if value is ABSENT and path[0] == "algo" and path[-1] in ("name", "_target_"):
        return
    for key in path[:-1]:
        if not isinstance(settings.get(key), dict):
            settings[key] = {}
        settings = settings[key]
    if value is ABSENT:
        settings.pop(path[-1], None)
    else:
        settings[path[-1]] = copy.copy(value)
