"""How a policy of format 1 or 2 acts."""

from typing import Any


def migrate_config(config: dict[str, Any], version: int) -> None:
    pass


def migrate_checkpoint(checkpoint: dict[str, Any], version: int) -> None:
    settings = checkpoint["hyper_parameters"]
    names = settings["spec"].get("names")
    if names and settings["net"].get("memory"):  # it passed over the action columns of a reading
        names["reads_applied"] = False
