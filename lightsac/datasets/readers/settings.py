"""How a log is to be read, wherever it comes from. docs/data.md explains each setting."""

from dataclasses import dataclass
from typing import Any

from lightsac.core.errors import UserError
from lightsac.tables.cells import category_key
from lightsac.tables.time_text import check_date_format


@dataclass
class ReadingSettings:
    columns: Any = None
    action_kind: str | None = None
    action_low: float | list[float] | None = None
    action_high: float | list[float] | None = None
    rescale_actions: bool = False
    time_limit: int | None = None
    unflagged_ends: str = "truncated"
    derive: dict[str, Any] | None = None
    missing: str = "refuse"
    max_gap: float | str | None = None
    date_format: str | None = None
    categories: dict[str, list[str]] | None = None
    exogenous: list[str] | None = None
    action_rate: Any = None
    limits: Any = None

    def __post_init__(self) -> None:
        if self.time_limit is not None and self.time_limit < 1:
            raise UserError(f"data.time_limit={self.time_limit} must be 1 or more.")
        if self.missing not in ("refuse", "previous", "cut"):
            raise UserError(f"data.missing={self.missing} must be refuse, previous or cut.")
        if isinstance(self.max_gap, int | float) and not self.max_gap > 0:
            raise UserError(f"data.max_gap={self.max_gap} must be above 0.")
        check_date_format(self.date_format)
        for name, texts in (self.categories or {}).items():
            if not texts or len(set(map(category_key, texts))) < len(texts):
                raise UserError(f"data.categories of {name} must list each category once, not {texts}.")

    @property
    def is_export(self) -> bool:
        """These settings mark a plant's running record, as opposed to episodes that a program logged."""
        return bool(self.derive or self.missing != "refuse" or self.max_gap or self.date_format)
