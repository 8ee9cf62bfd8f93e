"""Hydra's errors in lightsac's words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.paths import config_options
from lightsac.run.config import Config, documented_keys
from lightsac.settings.algo import EntropySettings


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_explain(error)) from None


def _explain(error: Exception) -> str:
    text = str(error).partition("Config search path")[0].strip()
    groups = config_options()
    if found := re.search(r"Could not override '([^']+)'", text):
        known = [*Config.model_fields, *groups]
        nested = [f"algo.{key}" for key in EntropySettings.model_fields] + [key.name for key in documented_keys()]
        same = [key for key in nested if key.endswith(f".{found[1]}")]
        hint = f" Did you mean {' or '.join(same)}?" if same else did_you_mean(found[1], known)
        return f"Unknown key {found[1]}.{hint} Known keys: {', '.join(dict.fromkeys(known))}."
    if found := re.search(r"Could not find 'hydra/\w+/(joblib|submitit|optuna)", text):
        return f"That needs the '{found[1]}' extra. In the lightsac checkout, run: pip install \".[{found[1]}]\""
    if (found := re.search(r"Could not find '(\w+)/([^']+)'", text)) and found[1] in groups:
        group, option = found.groups()
        other = {
            "algo": " For a class of your own, use algo._target_=my_module.MyClass.",
            "env": " For any Gymnasium id, use env.id=ID.",
            "data": " Also: data=minari data.id=ID, data=file data.path=FILE.",
        }
        hint = did_you_mean(option, groups[group])
        return f"There is no {group}={option}.{hint} Options: {', '.join(groups[group])}.{other.get(group, '')}"
    return text.partition("\nSee https")[0]
