"""The log that a config's `data` describes."""

from typing import Any

from gymnasium import Space

from lightsac.core.spec import Spec
from lightsac.core.targets import locate
from lightsac.datasets.log import Log
from lightsac.datasets.readers.roles import NoReward
from lightsac.datasets.sources import file, minari
from lightsac.datasets.sources.lookup import find_source, from_source, load_log
from lightsac.run.config import Config, DataUse, source_arguments
from lightsac.run.folder import KEPT_SOURCE
from lightsac.settings.data import PartSettings
from lightsac.settings.options import parse


def configured_log(
    config: Config,
    spaces: dict[str, tuple[Space, Space] | None],
    began_with: dict[str, Any] | None,
    trained: Spec | None,
    given: Any,
) -> Log:
    """`spaces` is the argument of a source that takes it. Data that is `given` stands for the config's own."""
    assert config.data is not None
    source, keys = locate(config.data, "data")
    settings: Any = parse(source_arguments(source), keys, "data")
    arguments = {key: value for key, value in settings if key not in DataUse.model_fields}
    if given is not None:
        arguments = {key: arguments[key] for key in settings.changed() if key in arguments and key != "path"}
    elif config.data["_target_"] == KEPT_SOURCE:  # the run kept the part that it took
        arguments = {key: value for key, value in arguments.items() if key not in PartSettings.model_fields}
    elif began_with and source in (file.load, minari.load):
        arguments |= _as_it_began(arguments, began_with)
    sizes = {part.resized for part in trained.images if part.resized} if trained else set()
    if len(sizes) == 1 and settings.resize is None:  # larger frames would only fill the memory
        arguments["resize"] = sizes.pop()

    def read(**others: Any) -> Log:
        if given is not None:
            return load_log(given, **arguments | spaces | others)
        return from_source(source, arguments | spaces | others)

    try:
        return read()
    except NoReward:
        if getattr(config.algorithm, "needs_reward", True) or not hasattr(settings, "columns"):
            raise
        return read(columns=(settings.columns or {}) | {"reward": None})


def _as_it_began(arguments: dict[str, Any], began_with: dict[str, Any]) -> dict[str, Any]:
    """A stand-in for a published dataset stays one, whatever the network does today."""
    key = "id" if "id" in arguments else "path"
    if isinstance(arguments[key], list):
        return {key: [_stand_in_among(began_with["id"], name) for name in arguments[key]]}
    if arguments.get("source") == "auto":
        return {"source": "stand-in" if began_with["source"] == "local" else "published"}
    return {}


def _stand_in_among(ids: str, name: str) -> str:
    dataset = name if name in minari.STAND_INS else find_source(name)[1].get("id", "")
    stand_in = f"lightsac/{minari.STAND_INS.get(dataset)}-v0"
    return stand_in if stand_in in ids and dataset not in ids else name
