"""A policy as one pure function of tensors, from raw observations to actions in the task's units."""

from typing import Any

import torch
from torch import Tensor, nn

from lightsac.core.batch import each
from lightsac.core.spec import MASK_KEY
from lightsac.policy.trained import TrainedPolicy


class PolicyGraph(nn.Module):
    def __init__(self, policy: TrainedPolicy) -> None:
        super().__init__()
        self.actor, self.codec, self.spec = policy.actor, policy.codec, policy.spec
        remembers = bool(self.actor.state_size)
        self.inputs = [part.name("observation") for part in self.spec.observations]
        self.inputs += [MASK_KEY] * self.spec.masked + ["noise"] * self.actor.always_samples + ["state"] * remembers
        self.outputs = [part.name("action") for part in self.spec.actions] + ["next_state"] * remembers

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        named = dict(zip(self.inputs, inputs, strict=True))
        observation = self.codec.pack(inputs[: len(self.spec.observations)], named.get(MASK_KEY))
        state = named.get("state", observation.vector[:, :0])
        noise = named["noise"][None] if "noise" in named else None
        action, state = self.actor(each(lambda x: x[None], observation), state[None], noise)
        outputs = self.codec.unpack(action[0])
        if "state" in named:
            outputs.append(self.actor.remember(state, action)[0])
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def as_arrays(self, inputs: Any) -> list[Tensor]:
        """Its inputs, with one array for each part of the observation."""
        return list(inputs)

    def as_outputs(self, arrays: Any) -> list[Tensor]:
        """The reverse, for the parts of the action."""
        return list(arrays)

    def example(self, rows: int, generator: torch.Generator) -> list[Tensor]:
        """Inputs like those seen in training, at the start of an episode."""
        normaliser, inputs, column = self.actor.normaliser, [], 0
        for part in self.spec.observations:
            shape = (rows, *part.shape)
            if part.kind == "image":
                inputs.append(torch.randint(part.brightest + 1, shape, generator=generator, dtype=torch.uint8))
                continue
            if part.sizes:
                choices = torch.rand(rows, len(part.sizes), generator=generator) * torch.tensor(part.sizes)
                inputs.append((choices.long() + torch.tensor(part.low).long()).view(shape))
            else:
                shift, scale = (x[0, :, column : column + part.width] for x in (normaliser.shift, normaliser.scale))
                inputs.append((shift + torch.randn(rows, part.width, generator=generator) / scale).view(shape))
            column += part.width
        if self.spec.masked:
            draws = torch.rand(rows, sum(self.spec.branches), generator=generator).split(list(self.spec.branches), 1)
            inputs.append(torch.cat([x >= x.mean(1, keepdim=True) for x in draws], 1))
        inputs += [torch.randn(rows, self.spec.action_size, generator=generator)] * ("noise" in self.inputs)
        return inputs + [torch.zeros(rows, self.actor.state_size)] * ("state" in self.inputs)
