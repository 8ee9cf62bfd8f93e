"""Catches the slip that pairs every row of a batch with every other: [..., 1] combined with [...]."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lightsac.core.errors import UserError

PRODUCTS = ("mm", "matmul", "linear", "einsum")  # which pair rows on purpose


class RowCheck(TorchFunctionMode):
    """`rows` is the batch's [run, row]. It is slow, so each loss meets it once."""

    def __init__(self, rows: torch.Size) -> None:
        super().__init__()
        self.rows = rows

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = function(*args, **kwargs or {}), getattr(function, "__name__", "")
        count = self.rows[-1]
        if isinstance(result, Tensor) and count > 1 and result.shape[-2:] == (count, count):
            shapes = [x.shape for x in args if isinstance(x, Tensor)]
            slips = [(column, flat) for column in shapes for flat in shapes if self._is_slip(column, flat)]
            if slips and not any(product in name for product in PRODUCTS):
                column, flat = map(list, slips[0])
                raise UserError(
                    f"The update combines shapes {column} and {flat} in {name.strip('_')}, which gives "
                    f"{list(result.shape)} and pairs each row with every other. Critics and rewards end in an axis of "
                    "1, and log_prob(action) does not: add [..., None] to the one, or .squeeze(-1) to the other. If "
                    "all pairs are meant, write x[:, None] for the second."
                )
        return result

    def _is_slip(self, column: torch.Size, flat: torch.Size) -> bool:
        axes = len(self.rows)
        if column[-axes - 1 :] != (*self.rows, 1) or flat[-axes:] != self.rows:
            return False
        is_spelled_out = len(flat) >= len(column) and flat[-3:] == (self.rows[0], 1, self.rows[-1])
        return not is_spelled_out
