"""The reward streams of a run: the last axis of rewards, discounts, Q and V."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lightsac.algos.rewards.curiosity import Curiosity
from lightsac.algos.rewards.gail import Gail
from lightsac.core.batch import Batch
from lightsac.core.spec import Spec
from lightsac.settings.net import Net
from lightsac.settings.rewards import Rewards


class RewardStreams(nn.Module):
    def __init__(self, spec: Spec, net: Net, settings: Rewards, scale: float, shift: float) -> None:
        super().__init__()
        self.extrinsic, self.scale, self.shift = settings.extrinsic, scale, shift
        memoryless = Net(encoder=net.encoder, frames=net.frames)
        self.learned: Any = nn.ModuleDict()
        if settings.curiosity:
            self.learned["curiosity"] = Curiosity(spec, memoryless, settings.curiosity)
        if settings.gail:
            self.learned["gail"] = Gail(spec, memoryless, settings.gail)

    def of(self, reward: Tensor, steps: Callable[[], Batch], trained: bool) -> Tensor:
        """The environment's raw `reward` [...] -> [..., stream]. Learned rewards are computed now, never stored."""
        streams = []
        if self.extrinsic:
            scale, shift = self.extrinsic.strength * self.scale, self.extrinsic.strength * self.shift
            streams.append(reward if (scale, shift) == (1, 0) else reward * scale + shift)
        if self.learned:
            with torch.no_grad():
                single_steps = steps()
                streams += [
                    model.reward(single_steps).to(reward.dtype).view_as(reward) * trained
                    for model in self.learned.values()
                ]
        return torch.stack(streams, -1) if len(streams) > 1 else streams[0].unsqueeze(-1)
