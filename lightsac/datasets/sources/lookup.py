"""From what a user types to the source that reads it."""

import inspect
import re
from importlib import import_module
from pathlib import Path
from typing import Any, get_type_hints

import yaml
from pydantic import TypeAdapter, ValidationError

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.paths import CONF, config_options
from lightsac.datasets.log import Log


def resolve(path_or_id: str | Path, **settings: Any) -> Log:
    """Load a file or folder, a short name such as hopper-medium, or a Minari id.

    `settings` are those under `data` in training. `spaces` goes to the sources that have none of their own.
    """
    source, fixed = _find(str(path_or_id))
    load = import_module(f"lightsac.datasets.sources.{source}").load
    parameters = inspect.signature(load).parameters
    spaces = settings.pop("spaces", None)
    allowed = [name for name in parameters if name not in (*fixed, "spaces")]
    types = get_type_hints(load)
    for key, value in settings.items():
        if key not in allowed:
            raise UserError(
                f"data.{key} is not a setting of {source} data.{did_you_mean(key, allowed)} "
                f"Its settings are: {', '.join(allowed) or 'none'}."
            )
        try:
            settings[key] = TypeAdapter(types[key]).validate_python(value)
        except ValidationError as error:
            raise UserError(f"data.{key}={value!r} is not valid: {error.errors()[0]['msg']}.") from error
    return load(**fixed, **settings, **({"spaces": spaces} if "spaces" in parameters else {}))


def _find(text: str) -> tuple[str, dict[str, str]]:
    from lightsac.datasets.readers.minari import data_folder  # Minari is slow to import

    path = Path(text).expanduser()
    if text and path.exists():
        return ("minari", {"id": text}) if data_folder(path) else ("file", {"path": text})
    names = [name for name in config_options()["data"] if name not in ("file", "minari")]
    if text in names:
        config = yaml.safe_load((CONF / "data" / f"{text}.yaml").read_text())
        return config.pop("_target_").split(".")[-2], config
    if text.startswith("d4rl/") and text.count("/") == 1:
        return "d4rl", {"name": text.removeprefix("d4rl/")}
    if path.suffix or text.startswith(("/", ".", "~")):
        return "file", {"path": text}
    if re.search(r"-v\d+$", text):
        return "minari", {"id": text}
    raise UserError(
        f"{text!r} is not a file, a folder, a Minari id (such as mujoco/hopper/medium-v0) or a dataset's "
        f"short name.{did_you_mean(text, names)}"
    )
