"""A config as flat text, and the few settings that tell similar configs apart."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from lightsac.core.keys import flatten, is_under

FlatConfig = dict[str, str]  # by dotted key; a null or empty setting is absent

NEVER_CHANGE_A_RESULT = (
    *("seed", "seeds", "run_dir", "eval.every", "apex.address"),
    *("log", "logger", "wandb", "checkpoint"),
)
CHANGE_THE_ENVIRONMENT = ("env.kwargs", "env.wrappers")
# results.json names these better: the same data can lie at two paths, and two datasets at one.
NAMED_BY_RESULTS = (
    "algo._target_",
    "env.id",
    "data._target_",
    "data.id",
    "data.name",
    "data.path",
    "data.source",
)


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
        key: short_target(str(value)) if key.endswith("._target_") else as_text(value)
        for key, value in flatten(config).items()
        if value is not None and value != []
    }


def split_config(config: dict[str, Any], seed: int, ignore: Sequence[str]) -> tuple[FlatConfig, FlatConfig]:
    """The settings that define the environment, and those that define the method."""
    flat = flat_config(config)
    # Like a `_target_`, this makes a reward stream that is switched off one difference, and not one per key.
    streams = {found[0] for key in flat if (found := re.match(r"rewards\.\w+\.", key))}
    flat = dict(sorted(({f"{stream}_target_": "on" for stream in streams} | flat).items()))
    environment = {key: value for key, value in flat.items() if is_under(key, CHANGE_THE_ENVIRONMENT)}
    dropped = (*NEVER_CHANGE_A_RESULT, *CHANGE_THE_ENVIRONMENT, *NAMED_BY_RESULTS, *ignore)
    method = {key: value for key, value in flat.items() if not is_under(key, dropped)}
    if "init_from" in method:  # seeds that each start from their own seed's earlier run belong together
        method["init_from"] = re.sub(rf"(seed[-_=]?){seed}(?!\d)", r"\1*", method["init_from"])
    return environment, method


def varying_keys(configs: Sequence[FlatConfig]) -> list[str]:
    keys = sorted({key for config in configs for key in config})
    return [key for key in keys if len({config.get(key) for config in configs}) > 1]


def as_overrides(config: FlatConfig, keys: Iterable[str]) -> str:
    return " ".join(f"{key.removesuffix('._target_')}={config.get(key, 'null')}" for key in keys)


def targets_above(config: FlatConfig, key: str) -> tuple[str | None, ...]:
    """The `_target_`s above a key. Under another encoder, say, the same key is another setting."""
    path = key.removesuffix("._target_").split(".")
    return tuple(config.get(".".join([*path[:depth], "_target_"])) for depth in range(1, len(path)))


def distinguishing_settings(configs: Sequence[FlatConfig], tasks: Sequence[Hashable]) -> list[str]:
    """For each of one algorithm's configs, the settings that vary on some task.

    A setting that merely follows from the task, or from a `_target_` above it, is left out.
    """
    keys = varying_keys(configs)
    values = defaultdict(set)
    for config, task in zip(configs, tasks, strict=True):
        for key in keys:
            values[task, key, targets_above(config, key)].add(config.get(key))
    telling = {(key, above) for (_, key, above), seen in values.items() if len(seen) > 1}
    return [
        as_overrides(config, (key for key in keys if (key, targets_above(config, key)) in telling))
        for config in configs
    ]
