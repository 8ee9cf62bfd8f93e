"""Brings what an earlier release stored up to the current format, in memory. Nothing else knows of old formats."""

import copy
from typing import Any

from lightsac.core.errors import UserError
from lightsac.core.migration import acting, defaults, reading, tasks, training

FORMAT_VERSION = 3  # of run folders and checkpoints
TOPICS = (reading, tasks, training, acting, defaults)
MOVED = {"lightsac.data.sources.": "lightsac.datasets.sources."}


def current_name(target: str) -> str:
    """Of something that a stored config names, and that has since moved."""
    for old, new in MOVED.items():
        if target.startswith(old):
            return new + target.removeprefix(old)
    return target


def format_of_config(config: dict[str, Any], of_results: list[int]) -> int:
    """config.yaml does not say, and a kill may leave it one format ahead of the results beside it."""
    return FORMAT_VERSION if "choices" in config else min(of_results, default=2)


def current_config(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """A run's config in today's keys, with the values that give the behaviour that it began with."""
    config = copy.deepcopy(stored)
    if version < FORMAT_VERSION:
        if config.get("data"):
            config["data"]["_target_"] = current_name(config["data"]["_target_"])
        for topic in TOPICS:
            topic.migrate_config(config, version)
    return config


def current_results(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["format_version"] == 1 and stored.get("status") != "failed":
        return {"saved_step": stored.get("steps", 0)} | stored  # it counted steps only as it saved
    return stored


def current_checkpoint(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Changes `checkpoint` in place."""
    about = checkpoint["lightsac"]
    version = about["format_version"]
    if version > FORMAT_VERSION:
        raise UserError(
            f"The checkpoint has format {version}, and this lightsac reads up to {FORMAT_VERSION}. Upgrade it."
        )
    if version == FORMAT_VERSION:
        return checkpoint
    if version == 1:
        from lightsac.core.migration import format_1  # with PyTorch, which a config need not wait for

        format_1.checkpoint_to_2(checkpoint)
    if "run" in about:
        about["run"]["config"] = current_config(about["run"]["config"], version)
    for topic in TOPICS:
        topic.migrate_checkpoint(checkpoint, version)
    about["format_version"] = FORMAT_VERSION
    return checkpoint
