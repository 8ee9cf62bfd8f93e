"""Puts `${oc.env:NAME}` back where Hydra has filled in a value that may be a secret."""

import os
import re
from typing import Any

from omegaconf import DictConfig, OmegaConf

from lightsac.core.keys import is_under
from lightsac.core.secrets import map_values, reference_to

VARIABLE = re.compile(r"oc\.env:\s*['\"]?(\w+)")
SHORTEST_COPY = 4  # characters. A shorter value turns up in other settings by chance

# Arguments of a user's own code, of any type. Elsewhere only text can be a secret.
ARGUMENTS = (
    *("env.kwargs", "env.wrappers", "env.train_wrappers", "eval.env.kwargs", "eval.env.wrappers"),
    *("callbacks", "logger", "net.encoder", "net.trunk"),
)
TEXT = ("data", "wandb", "algo")


def with_references(composed: DictConfig) -> dict[str, Any]:
    """Numbers and choices such as `seed` or `net.activation` are filled in, since they say what was trained."""
    resolved: Any = OmegaConf.to_container(composed, resolve=True)
    written: dict[str, str] = {}
    map_values(lambda key, value: written.update({key: written.get(key, "") + str(value)}), _unresolved(composed))
    variables = {name for text in written.values() for name in VARIABLE.findall(text) if os.environ.get(name)}
    is_built_in = str(resolved.get("algo", {}).get("_target_")).startswith("lightsac.")

    def restore(key: str, value: Any) -> Any:
        text = written.get(key, "${")  # a key that is not written lies in a section that was copied whole
        if "${" not in text or not _may_be_secret(key, value, is_built_in):
            return value
        for name in sorted(variables, key=lambda name: -len(os.environ[name])):
            secret = os.environ[name]
            if name not in VARIABLE.findall(text) and len(secret) < SHORTEST_COPY:
                continue
            if isinstance(value, str):
                value = value.replace(secret, reference_to(name))
            elif str(value).lower() == secret.lower():
                value = reference_to(name, decoded=True)
        return value

    return map_values(restore, resolved)


def _unresolved(composed: DictConfig) -> Any:
    return OmegaConf.to_container(composed, resolve=False)


def _may_be_secret(key: str, value: Any, algorithm_is_built_in: bool) -> bool:
    if key.endswith("_target_") or key == "logger" or (algorithm_is_built_in and is_under(key, ["algo"])):
        return False
    if is_under(key, ARGUMENTS):
        return True
    return is_under(key, TEXT) and isinstance(value, str) and not re.fullmatch(r"[-+.\de]+", value)
