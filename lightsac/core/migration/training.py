"""How formats 1 and 2 trained and compiled."""

from typing import Any


def migrate_config(config: dict[str, Any], version: int) -> None:
    pass


def migrate_checkpoint(checkpoint: dict[str, Any], version: int) -> None:
    about = checkpoint["lightsac"]
    # Neither was recorded. Steps of both kinds may have been learned from, so a shift of the rewards cannot be undone.
    about["rewards"] = {"return_spread": None, "endings": [True, True]}
    if "training" in about:  # a user's code was compiled unasked, and a run keeps to its path
        about["training"]["opted_in"] = bool(about["training"]["compiled"])
        about["training"]["switches"] = {}
