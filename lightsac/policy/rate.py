"""`data.action_rate`, in the units in which an actor works."""

import math

import numpy as np
import torch
from torch import Tensor

from lightsac.core.errors import UserError
from lightsac.core.spec import Part, Spec
from lightsac.policy.names import parts_of, signals

ROUNDINGS = 8  # float32 roundings, at most, between an applied action and the next one in the task's units


def largest_moves(spec: Spec) -> Tensor | None:
    """For each entry of an action in [-1, 1], and infinite where it may jump. None if all may."""
    rates = (spec.names or {}).get("action_rate")
    if not rates:
        return None
    parts, moves = parts_of(spec, "action"), torch.full((spec.action_size,), math.inf, dtype=torch.float32)
    amounts = [signal for signal in signals(spec, "action") if not signal.choices]
    for entry, signal in enumerate(amounts):
        if signal.name in rates:
            moves[entry] = _largest_move(parts[signal.tensor], signal.index, signal.name, rates[signal.name])
    return moves


def _largest_move(part: Part, index: int, name: str, rate: float) -> float:
    """A little short of the rate, so that no rounding on any machine carries a move beyond it."""
    low, high, dtype = part.low[index], part.high[index], np.dtype(part.dtype or "float32")
    if low == high:
        return math.inf
    resolution = ROUNDINGS * float(np.finfo(np.float32).eps)
    if dtype == np.float16:
        resolution += float(np.finfo(np.float16).eps)
    reachable = math.floor(rate) if dtype.kind in "iu" else rate
    move = reachable - resolution * max(abs(low), abs(high))
    if move <= 0:
        raise UserError(
            f"data.action_rate of {name} is {rate:g}, and an action of type {dtype} from {low:g} to {high:g} cannot "
            "move by so little. Raise the rate, or give the action as a difference from its usual value."
        )
    return move / ((high - low) / 2)
