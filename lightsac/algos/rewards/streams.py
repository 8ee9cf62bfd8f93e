"""The reward streams of a run: the last axis of rewards, discounts, Q and V."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lightsac.algos.rewards.curiosity import Curiosity
from lightsac.algos.rewards.gail import Gail
from lightsac.algos.rewards.unit import RewardUnit
from lightsac.core.batch import Batch
from lightsac.core.errors import UserError
from lightsac.core.per_run import PerRun, along_first_axis
from lightsac.core.spec import Spec
from lightsac.nets.batch_norm import in_mode
from lightsac.settings.net import Net
from lightsac.settings.rewards import Rewards


class RewardStreams(nn.Module):
    bookkeeping = frozenset({"endings", "unit"})

    def __init__(self, spec: Spec, net: Net, settings: Rewards, scale: float, shift: float) -> None:
        super().__init__()
        self.extrinsic, self.scale, self.shift = settings.extrinsic, scale, shift
        self.return_spread: float | None = None  # of the log, where `return_range` sets the scale
        self.unit = RewardUnit()
        self.endings = torch.zeros(2, dtype=torch.bool)  # whether any step that was learned from ended, and went on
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
            unit = self.unit.like(reward)
            if isinstance(unit, Tensor) or unit != 1:
                reward = reward / unit
            scale, shift = self.extrinsic.strength * self.scale, self.extrinsic.strength * self.shift
            scale, shift = along_first_axis(scale, reward), along_first_axis(shift, reward)
            is_raw = not isinstance(scale, Tensor) and not isinstance(shift, Tensor) and (scale, shift) == (1, 0)
            streams.append(reward if is_raw else reward * scale + shift)
        if self.learned:
            with torch.no_grad(), in_mode(self, training=False):
                single_steps = steps()
                streams += [
                    model.reward(single_steps).to(reward.dtype).view_as(reward) * trained
                    for model in self.learned.values()
                ]
        return torch.stack(streams, -1) if len(streams) > 1 else streams[0].unsqueeze(-1)

    def note_endings(self, batch: Batch) -> None:
        """What a shift adds to a value depends on them."""
        if isinstance(self.shift, PerRun) or self.shift:
            ended = batch.discount[..., 0] == 0
            self.endings = self.endings.to(ended.device) | torch.stack([ended.any(), ~ended.all()])

    def unscaled(self, value: Tensor, gamma: float, n_step: int) -> Tensor:
        """A value of the first stream, in the task's own reward units."""
        if self.extrinsic is None or not self.extrinsic.strength:
            raise UserError("This model did not learn from the task's rewards. Pass as_learned=True for its own Q.")
        some_end, some_go_on = self.endings.tolist()
        if not self.shift or (some_end and not some_go_on and n_step == 1):
            steps_left = 1.0
        elif some_go_on and not some_end and gamma < 1:
            steps_left = 1 / (1 - gamma)
        else:
            raise UserError(
                "algo.reward_shift adds to Q for every step that an episode still lasts, and that number is not known "
                "here. Pass as_learned=True for Q of the scaled and shifted rewards."
            )
        return (value / self.extrinsic.strength - self.shift * steps_left) / self.scale * self.unit.like(value)
