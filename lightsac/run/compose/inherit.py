"""What a run takes over from the config of its `init_from`."""

from collections.abc import Collection
from typing import Any

from lightsac.core import checkpoint as checkpoints
from lightsac.core.keys import is_under, merged
from lightsac.run.transfer import policy_settings


def inherit(raw: dict[str, Any], typed: Collection[str]) -> dict[str, Any]:
    """Without `algo=`, the whole algorithm and network. With it, only what gives the policy's weights their
    meaning. What the user typed wins either way."""
    source = checkpoints.read_one_run(str(raw["init_from"]))
    config = source["lightsac"].get("run", {}).get("config")
    if "_target_" not in raw["algo"] and config is not None:
        return raw | {section: _changed(config[section], raw[section]) for section in ("algo", "net")}
    for key, value in policy_settings(source["hyper_parameters"]).items():
        section, name = key.split(".")
        if not any(is_under(given, [key]) for given in typed):
            raw = raw | {section: raw[section] | {name: value}}
    return raw


def _changed(inherited: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Another `_target_` starts without the old one's arguments."""
    retargeted = {key for key, value in given.items() if isinstance(value, dict) and "_target_" in value}
    return merged({key: value for key, value in inherited.items() if key not in retargeted}, given)
