"""Recurrence. Only actions that were really taken enter it; candidate actions join after it."""

import torch
from torch import Tensor, nn

from lightsac.core.batch import Carry, History
from lightsac.settings.net import Net


def state_size(net: Net) -> int:
    return {None: 0, "gru": 1, "lstm": 2}[net.memory] * net.memory_size


class Memory(nn.Module):
    def __init__(self, features: int, action_size: int, net: Net, acts: bool) -> None:
        super().__init__()
        self.size, self.acts = net.memory_size, acts
        self.burn_in, self.unroll = net.span(acts)
        self.intake = nn.Sequential(nn.Linear(features + action_size, self.size), nn.ReLU())
        self.cell = (nn.GRUCell if net.memory == "gru" else nn.LSTMCell)(self.size, self.size)

    def forward(self, features: Tensor, history: History) -> Tensor:
        """[run, row, window, feature] -> [run, row, time, feature + size]."""
        lead = history.exists.shape[-1]
        inputs = self.intake(torch.cat([features, history.previous_action], -1))
        # Only the policy's state was recorded while acting.
        state = history.memory if self.acts else torch.zeros_like(history.memory)
        with torch.no_grad():
            for t in range(lead - self.burn_in, lead):
                state = self._advance(inputs[:, :, t], state).where(history.exists[:, :, t, None], state)
        outputs = []
        for step in inputs[:, :, lead:].unbind(2):
            state = self._advance(step, state)
            outputs.append(state[..., : self.size])
        joined = torch.cat([features[:, :, lead:], torch.stack(outputs, 2)], -1)
        return joined.take_along_dim(history.position[..., None], 2)

    def step(self, features: Tensor, carry: Carry) -> Tensor:
        carry.next_memory = self._advance(self.intake(torch.cat([features, carry.previous_action], -1)), carry.memory)
        return torch.cat([features, carry.next_memory[..., : self.size]], -1)

    def _advance(self, inputs: Tensor, state: Tensor) -> Tensor:
        flat_inputs, flat = inputs.flatten(0, 1).to(state.dtype), state.flatten(0, 1)
        if isinstance(self.cell, nn.LSTMCell):
            flat = torch.cat(self.cell(flat_inputs, flat.chunk(2, 1)), 1)
        else:
            flat = self.cell(flat_inputs, flat)
        return flat.view_as(state).to(state.dtype)
