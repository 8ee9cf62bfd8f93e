"""What a run takes over from the config of its `init_from`."""

from typing import Any

from omegaconf import OmegaConf

from lightsac.commands.train.arguments import key_of
from lightsac.core import checkpoint as checkpoints
from lightsac.run.folder import RunFolder
from lightsac.run.transfer import policy_settings


def inherit(raw: dict[str, Any], overrides: list[str], folder: RunFolder) -> dict[str, Any]:
    """Without `algo=`, the whole algorithm and network. With it, only what gives the policy's weights their
    meaning. The command line wins either way."""
    # A run that has begun holds all this itself, so its source may have moved since.
    if folder.last.exists() and (config := folder.read_config()):
        settings = config["algo"] | {"net": config["net"]}
    else:
        source = checkpoints.read_one_run(str(raw["init_from"]))
        settings, config = source["hyper_parameters"], source["lightsac"].get("run", {}).get("config")
    if "_target_" not in raw["algo"] and config is not None:
        return raw | {section: _merged(config[section], raw[section]) for section in ("algo", "net")}
    given = {".".join(key_of(override).split(".")[:2]) for override in overrides}
    for key, value in policy_settings(settings).items():
        section, name = key.split(".")
        if key not in given and (section == "algo" or "net" not in given):
            raw = raw | {section: raw[section] | {name: value}}
    return raw


def _merged(inherited: dict[str, Any], given: dict[str, Any]) -> Any:
    """Another `_target_` starts without the old one's arguments."""
    kept = {
        key: x for key, x in inherited.items() if not (isinstance(given.get(key), dict) and "_target_" in given[key])
    }
    return OmegaConf.to_container(OmegaConf.merge(kept, given))
