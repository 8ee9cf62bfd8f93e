"""A config as flat text, and the few settings that tell similar configs apart."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence, Set
from functools import cache
from typing import Any

import yaml

from lightsac.core.keys import flatten
from lightsac.core.migration.reports import BEFORE_THE_SETTING_EXISTED
from lightsac.core.paths import CONF
from lightsac.core.results import Results
from lightsac.settings.harmless import FILE_KEYS, HARMLESS_KEYS, SCORING_KEYS

FlatConfig = dict[str, str]  # by dotted key

CHANGE_THE_TASK = (
    *("env.kwargs", "env.wrappers", "env.action_repeat", "objects.env", "objects.wrappers", "scored_after"),
    *SCORING_KEYS,
)
# results.json names these better: the same data can lie at two paths, and two datasets at one.
NAMED_BY_RESULTS = (
    *("seed", "seeds", "algo._target_", "env.id", "data._target_", "data.name", "data.source", "data.rules_off"),
    *FILE_KEYS,
)
OFF = ("false", "0")
TRUNK = "net.trunk._target_"
REWARD_STREAM = re.compile(r"rewards\.\w+\.")


def as_text(value: Any) -> str:
    if isinstance(value, dict):
        items = ",".join(sorted(f"{key}={as_text(item)}" for key, item in value.items() if key != "_target_"))
        return f"{short_target(str(value['_target_']))}({items})" if "_target_" in value else f"{{{items}}}"
    if isinstance(value, list):
        return f"[{','.join(map(as_text, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def short_target(target: str) -> str:
    return target.rpartition(".")[2] if target.startswith("lightsac.") else target


def flat_config(config: dict[str, Any]) -> FlatConfig:
    return {
        key: short_target(str(value)) if key.endswith("._target_") else as_text(None if value == [] else value)
        for key, value in flatten(config).items()
    }


def without_nulls(config: FlatConfig) -> FlatConfig:
    return {key: value for key, value in sorted(config.items()) if value != "null"}


@cache
def parent_keys(key: str) -> tuple[str, ...]:
    """For a.b.c, a and a.b."""
    return tuple(key[:index] for index, character in enumerate(key) if character == ".")


def in_sections(key: str, sections: Set[str]) -> bool:
    """`is_under`, fast enough for every key of a thousand runs."""
    return key in sections or not sections.isdisjoint(parent_keys(key))


def task_settings(config: FlatConfig, results: Results) -> FlatConfig:
    sections = set(CHANGE_THE_TASK)
    found = {key: value for key, value in config.items() if in_sections(key, sections)}
    if results.action_repeat:
        found["env.action_repeat"] = str(results.action_repeat)
    plain = {"env.action_repeat": "1", "eval.env.action_repeat": "1", **BEFORE_THE_SETTING_EXISTED}
    found = without_nulls(dict(found.items() - plain.items()))
    # With two environments, results.json names only one.
    if "eval.env.id" in found and config.get("env.id", "null") not in ("null", results.env):
        found["env.id"] = config["env.id"]
    return found


def method_settings(config: FlatConfig, seed: int, ignore: Sequence[str]) -> FlatConfig:
    dropped = {*HARMLESS_KEYS, *CHANGE_THE_TASK, *NAMED_BY_RESULTS, *ignore}
    # Like a `_target_`, this makes a reward stream that is switched off one difference, and not one per key.
    streams = {f"{found[0]}_target_": "on" for key in config if (found := REWARD_STREAM.match(key))}
    method = {key: value for key, value in (streams | config).items() if not in_sections(key, dropped)}
    if "init_from" in method:  # seeds that each start from their own seed's earlier run belong together
        method["init_from"] = re.sub(rf"(seed[-_=]?){seed}(?!\d)", r"\1*", method["init_from"])
    return method


def with_missing_keys_filled(configs: Sequence[FlatConfig]) -> list[FlatConfig]:
    """One algorithm's configs without their nulls, where a key that only others have is at its default.

    So runs from before a setting existed match those that leave it alone. A written null still differs from 0.
    """
    written = {item for config in configs for item in config.items()}
    nullable = {key for key, value in written if value == "null"}
    # The arguments of a chosen class have its defaults: AdamW without a weight_decay does decay.
    classes = {parent_keys(key)[-1] for key, value in written if key.endswith("._target_") and value != "on"}
    off = {key: value for key, value in written if value in OFF and not in_sections(key, classes)}
    added = {key: BEFORE_THE_SETTING_EXISTED[key] for key, _ in written if key in BEFORE_THE_SETTING_EXISTED}
    filled = []
    for config in configs:
        absent = nullable.difference(*map(parent_keys, config))  # such as `data` in a run that has none
        defaults = {key: value for key, value in off.items() if not in_sections(key, absent)}
        defaults |= {key: value for key, value in added.items() if absent.isdisjoint(parent_keys(key))}
        filled.append(without_nulls(defaults | config))
    return filled


def varying_keys(configs: Sequence[FlatConfig]) -> list[str]:
    keys = sorted({key for config in configs for key in config})
    return [key for key in keys if len({config.get(key) for config in configs}) > 1]


def as_overrides(config: FlatConfig, keys: Iterable[str]) -> str:
    return " ".join(f"{key.removesuffix('._target_')}={config.get(key, 'null')}" for key in keys)


def targets_above(config: FlatConfig, key: str) -> tuple[str | None, ...]:
    """The `_target_`s above a key. Under another encoder, say, the same key is another setting."""
    return tuple(config.get(f"{parent}._target_") for parent in parent_keys(key.removesuffix("._target_")))


@cache
def presets_by_trunk() -> dict[str, tuple[str, FlatConfig]]:
    """Each option of `net=` that brings a trunk, with all that it sets."""
    presets = {file.stem: flat_config(yaml.safe_load(file.read_text("utf-8"))) for file in CONF.glob("net/*.yaml")}
    return {preset[TRUNK]: (f"net={name}", preset) for name, preset in presets.items() if TRUNK in preset}


def distinguishing_settings(configs: Sequence[FlatConfig], tasks: Sequence[Hashable]) -> list[str]:
    """For each of one algorithm's configs, the settings that vary on some task.

    A setting that merely follows from the task, from a `_target_` above it, or from a preset is left out.
    """
    keys = varying_keys(configs)
    trunks = {(task, config.get(TRUNK)) for config, task in zip(configs, tasks, strict=True)}
    known = presets_by_trunk() if len(trunks) > len(set(tasks)) else {}
    presets = [known.get(config.get(TRUNK, ""), ("", {})) for config in configs]
    values = defaultdict(set)
    for config, task, (_, preset) in zip(configs, tasks, presets, strict=True):
        for key in set(keys).difference(preset):
            values[task, key, targets_above(config, key)].add(config.get(key))
    varied = {(key, above) for (_, key, above), seen in values.items() if len(seen) > 1}
    labels = []
    for config, (name, preset) in zip(configs, presets, strict=True):
        shown = [key for key in keys if key not in preset and (key, targets_above(config, key)) in varied]
        shown += [key for key in keys if key in preset and config.get(key, "null") != preset[key]]
        labels.append(f"{name} {as_overrides(config, sorted(shown))}".strip())
    return labels
