"""How formats 1 and 2 trained and compiled."""

from typing import Any

PLAIN_IMAGES = {"augment": "none", "share_encoder": False}


def migrate_config(config: dict[str, Any], version: int) -> None:
    pass


def migrate_checkpoint(checkpoint: dict[str, Any], version: int) -> None:
    about = checkpoint["lightsac"]
    # Neither was recorded. Steps of both kinds may have been learned from, so a shift of the rewards cannot be undone.
    about["rewards"] = {"return_spread": None, "endings": [True, True], "largest": [0.0]}
    settings = checkpoint["hyper_parameters"]
    if any(part["kind"] == "image" for part in settings["spec"]["observations"]):
        # A config alone does not show whether its task has images. A model takes these from its checkpoint.
        settings["net"] |= PLAIN_IMAGES
        if "run" in about:
            about["run"]["config"]["net"] |= PLAIN_IMAGES
    if "training" in about:  # a user's code was compiled unasked, and a run keeps to its path
        about["training"]["opted_in"] = bool(about["training"]["compiled"])
        about["training"]["switches"] = {}
