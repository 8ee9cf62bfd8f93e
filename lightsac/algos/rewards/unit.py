"""The unit of `reward_scale=auto`. Small rewards drown in the noise of a new Q and in the entropy bonus."""

import torch
from torch import Tensor

from lightsac.core import ranks


class RewardUnit:
    """The largest reward so far, up to 1. It follows larger ones as they come, so a late prize cannot overflow."""

    def __init__(self) -> None:
        self.largest = [0.0]  # one for each run, or one for all

    def of_runs(self, runs: int) -> list[float]:
        return self.largest * (runs // len(self.largest))

    def observe(self, rewards: Tensor, device: torch.device) -> None:
        """[step, run]"""
        if min(self.largest) == 1:
            return
        seen = -ranks.minimum(-rewards.abs().amax(0).to(device, torch.float32))
        self.largest = seen.maximum(seen.new_tensor(self.largest)).clamp(max=1).tolist()

    def like(self, values: Tensor) -> Tensor | float:
        """For a tensor whose first axis is the run."""
        units = [largest or 1.0 for largest in self.largest]
        if len(set(units)) == 1:
            return units[0]
        return torch.tensor(units, dtype=values.dtype, device=values.device).view(-1, *[1] * (values.dim() - 1))
