"""Scales rewards by the discounted returns seen so far, so that one range of values suits every task."""

import torch
from torch import Tensor, nn

from lightsac.core import ranks
from lightsac.core.batch import Steps
from lightsac.nets.normaliser import Normaliser


class RewardScaler(nn.Module):
    """Divides by the SD of the running return, or by more where a return would otherwise have exceeded `limit`.

    An algorithm asks for running returns with `Sampling(observes=True)`, and passes each step on from its `observe`.
    """

    largest: Tensor

    def __init__(self, limit: float = 5.0) -> None:
        super().__init__()
        self.limit, self.returns = limit, Normaliser(1, enabled=True, clip=None)
        self.register_buffer("largest", torch.zeros(1, 1, 1))

    def forward(self, reward: Tensor) -> Tensor:
        """[run, row, stream]"""
        return reward / self.divisor()

    def divisor(self) -> Tensor:
        scale = self.returns.scale  # 0 while all returns have been the same
        divisor = torch.maximum((1 / scale).where(scale > 0, 0), self.largest / self.limit)
        return divisor.where(divisor > 0, 1)

    def observe(self, steps: Steps) -> None:
        returns = torch.as_tensor(steps.running_return).view(-1, len(self.largest), 1).transpose(0, 1)
        self.returns.update(returns)
        largest = returns.abs().amax(1, keepdim=True).to(self.largest)
        self.largest.clamp_(min=-ranks.minimum(-largest))
