"""How formats 1 and 2 read a log."""

from typing import Any


def migrate_config(config: dict[str, Any], version: int) -> None:
    pass


def migrate_checkpoint(checkpoint: dict[str, Any], version: int) -> None:
    pass
