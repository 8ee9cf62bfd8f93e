"""A call's arguments as the words and the values that a command would have had."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf, open_dict

from lightsac.core.errors import UserError
from lightsac.core.keys import merged
from lightsac.core.paths import CONF, config_options
from lightsac.core.targets import is_built_in, name_of
from lightsac.datasets.sources.lookup import find_source
from lightsac.envs.factory import WRAPPER_KEYS
from lightsac.run import likeness
from lightsac.run.compose import arguments, defaults, mistakes
from lightsac.run.compose.request import config_of
from lightsac.run.config import Config
from lightsac.run.folder import KEPT_SOURCE, RunFolder
from lightsac.run.launch import Objects
from lightsac.settings.net import as_target


@dataclass
class Call:
    words: list[str]
    values: dict[str, Any]
    objects: Objects = field(default_factory=Objects)


def config_of_call(
    algo: str | type | None, words: Sequence[str], values: Mapping[str, Any], held: Objects
) -> tuple[Config, Objects]:
    """`held` are the objects of an earlier call, for the same run."""
    for word in words:
        if not isinstance(word, str) or not ("=" in word or word.startswith("~")):
            raise UserError(f'{word!r} is no setting. Give words such as "algo.lr=1e-3", or keywords such as env=.')
    call = Call(list(words), {key: _plain(value) for key, value in values.items()}, held)
    if arguments.is_sweep(call.words):
        raise UserError("A sweep runs from the command line. In Python, call lightsac.train in a loop, or give seeds.")
    if twice := {arguments.key_of(word) for word in words} & {
        key for key, x in values.items() if not isinstance(x, Mapping)
    }:
        raise UserError(f"{min(twice)} is given as a word and as a keyword. Give it once.")
    _take_run_dir(call)
    _take_algorithm(call, algo)
    _take_environment(call)
    _take_data(call)
    _take_encoder(call)
    _take_lightning_objects(call)
    for group in config_options():
        if isinstance(call.values.get(group), str):
            call.words.insert(0, f"{group}={call.values.pop(group)}")
    folders = [word.partition("=")[2] for word in call.words if word.startswith("--config-dir=")]
    overrides = arguments.for_hydra([word for word in call.words if not word.startswith("--config-dir=")])
    if folders:
        overrides.append(f"hydra.searchpath={[f'file://{Path(folder).resolve()}' for folder in folders]}")
    with _own_hydra():
        composed = hydra.compose("config", overrides, return_hydra_config=True)
        hydra_config = composed.hydra
        with open_dict(composed):
            del composed["hydra"]
        return config_of(composed, hydra_config, call.values), call.objects


def settings_in(words: Sequence[str]) -> dict[str, Any]:
    """Dotted keys as nested values, with `env=NAME` standing for that option's file."""
    found: dict[str, Any] = {}
    with mistakes.explained():
        for word in OverridesParser.create().parse_overrides(list(words)):
            if word.is_sweep_override():
                raise UserError(f"{word.input_line} holds several values. Give one, or put a list in brackets.")
            value: Any = OmegaConf.to_container(OmegaConf.create({"value": word.value()}), resolve=True)
            value = value["value"]
            if word.key_or_group == "env" and isinstance(value, str):
                value = named_environment(value)
            for key in reversed(word.key_or_group.split(".")):
                value = {key: value}
            found = merged(found, value)
    return found


def named_environment(name: str) -> dict[str, Any]:
    """An option of the `env` group, or else a Gymnasium id."""
    if name not in config_options()["env"]:
        return {"id": name}
    defaults.register()
    with _own_hydra():
        section: Any = OmegaConf.to_container(hydra.compose("config", [f"env={name}"]).env, resolve=True)
    return {key: section[key] for key in ("id", "kwargs", "wrappers")}


@contextmanager
def _own_hydra() -> Iterator[None]:
    """The caller may be a Hydra program itself."""
    defaults.register()
    theirs = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with mistakes.explained(), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = theirs


def _plain(value: Any) -> Any:
    if OmegaConf.is_config(value):
        return OmegaConf.to_container(value, resolve=True)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return list(value) if isinstance(value, range) else value


def _take_run_dir(call: Call) -> None:
    if call.values.get("run_dir") is None:
        is_typed = "run_dir" in map(arguments.key_of, call.words)
        call.values["run_dir"] = arguments.run_dir_in(call.words) if is_typed else f"runs/{arguments.new_run_name()}"


def _take_algorithm(call: Call, algo: str | type | None) -> None:
    if isinstance(algo, str):
        call.words.insert(0, algo if "=" in algo else f"algo={algo}")
    elif isinstance(algo, type) and is_built_in(algo) and algo.__name__ in defaults.algorithm_files():
        call.words.insert(0, f"algo={defaults.algorithm_files()[algo.__name__].stem}")
    elif isinstance(algo, type):
        call.values["algo"] = {"_target_": name_of(algo), **call.values.get("algo", {})}
    elif algo is not None:
        raise UserError(f'Give the algorithm as a name such as "sac", or as a class, not as a {type(algo).__name__}.')


def _take_environment(call: Call) -> None:
    env = call.values.pop("env", None)
    described: dict[str, str] = {}
    if isinstance(env, str) and env in config_options()["env"]:
        call.words.insert(0, f"env={env}")
    elif env is not None:
        keys = dict(env) if isinstance(env, Mapping) else {"id": env}
        if not isinstance(keys.get("id"), str | None):
            call.objects = replace(call.objects, env=keys.pop("id"))
            described["env"] = likeness.described(call.objects.env)
        for key in WRAPPER_KEYS:
            if any(callable(x) and not isinstance(x, type) for x in keys.get(key, ())):
                wrappers = keys.pop(key)
                call.objects = replace(call.objects, wrappers=call.objects.wrappers | {key: wrappers})
                described[key] = ", ".join(likeness.described(x) if callable(x) else str(x) for x in wrappers)
        call.values["env"] = keys
    evaluation = call.values.get("eval")
    if isinstance(evaluation, Mapping) and not isinstance(evaluation.get("env"), Mapping | str | None):
        call.objects = replace(call.objects, eval_env=evaluation["env"])
        call.values["eval"] = {key: value for key, value in evaluation.items() if key != "env"}
        described["eval_env"] = likeness.described(call.objects.eval_env)
    if described:
        call.values["objects"] = described | call.values.get("objects", {})


def _take_data(call: Call) -> None:
    data, reading = call.values.pop("data", None), dict(call.values.pop("reading", None) or {})
    if isinstance(data, str) and data in config_options()["data"]:
        call.words.insert(0, f"data={data}")
    elif isinstance(data, str):
        source, fixed = find_source(data)
        reading |= {"_target_": f"lightsac.datasets.sources.{source}.load", **fixed}
    elif isinstance(data, list | tuple) and all(isinstance(one, str | os.PathLike) for one in data):
        reading |= {"_target_": "lightsac.datasets.sources.file.load", "path": list(map(os.fspath, data))}
    elif isinstance(data, Mapping) and "_target_" in data:
        reading |= data
    elif data is not None:
        call.objects = replace(call.objects, data=data)
        reading |= {"_target_": KEPT_SOURCE, "path": str(RunFolder(call.values["run_dir"]).log)}
    if reading:
        call.values["data"] = reading


def _take_encoder(call: Call) -> None:
    net = call.values.get("net")
    if isinstance(net, Mapping) and "encoder" in net:
        call.values["net"] = {**net, "encoder": as_target(net["encoder"])}


def _take_lightning_objects(call: Call) -> None:
    """Callbacks and loggers that are already made. Those that a config can name stay in it."""
    for key, held_as in (("callbacks", "callbacks"), ("logger", "loggers")):
        value = call.values.get(key)
        if isinstance(value, Mapping | str | None):
            continue
        listed = list(value) if isinstance(value, list | tuple) else [value]
        named = [x for x in listed if isinstance(x, Mapping | str)]
        made: Any = {held_as: [x for x in listed if not isinstance(x, Mapping | str)]}
        call.objects = replace(call.objects, **made)
        del call.values[key]
        if key == "callbacks":
            names = ", ".join(type(callback).__name__ for callback in call.objects.callbacks)
            call.values["objects"] = {"callbacks": names} | call.values.get("objects", {})
        if named and key == "callbacks":
            call.words.append(f"callbacks=[{','.join(map(str, named))}]")
        elif named:
            call.values[key] = named
