"""How a policy of format 1 or 2 acts."""

from typing import Any


def migrate_config(config: dict[str, Any], version: int) -> None:
    pass


def migrate_checkpoint(checkpoint: dict[str, Any], version: int) -> None:
    pass
