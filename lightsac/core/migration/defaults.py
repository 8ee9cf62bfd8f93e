"""The defaults of formats 1 and 2 that a stored run does not spell out."""

from typing import Any

WARM_UP = 10_000
LOG_STD = "clamp"  # the only form of format 1


def migrate_config(config: dict[str, Any], version: int) -> None:
    if config.get("net"):
        config["net"].setdefault("log_std", LOG_STD)
    data, rewards = config.get("data"), config.get("rewards") or {}
    acts = not data or data.get("mix") is not None or rewards.get("gail") is not None
    if acts and config.get("learning_starts") is None and "rollout" not in (config.get("algo") or {}):
        config["learning_starts"] = WARM_UP


def migrate_checkpoint(checkpoint: dict[str, Any], version: int) -> None:
    checkpoint["hyper_parameters"]["net"].setdefault("log_std", LOG_STD)
