"""Training: Hydra composes the config, for one run or for each job of a sweep."""

from lightsac.commands.train.launch import main

__all__ = ["main"]
