"""A policy as one pure function of tensors, from raw observations to actions in the task's units."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightsac.core.batch import each
from lightsac.core.errors import UserError
from lightsac.core.spec import MASK_KEY, Part
from lightsac.policy.applied import encode_applied, within_bounds
from lightsac.policy.support import Support
from lightsac.policy.trained import TrainedPolicy

Tensors = dict[str, Tensor]


class PolicyGraph(nn.Module):
    """With `applied`, it takes the actions that were really applied. With `supported`, it gives the log's verdict."""

    def __init__(self, policy: TrainedPolicy, applied: bool = False, supported: bool = False) -> None:
        super().__init__()
        self.actor, self.codec, self.spec = policy.actor, policy.codec, policy.spec
        if applied and not self.actor.takes_applied:
            raise UserError("This policy has no history and no data.action_rate, so --applied would have no effect.")
        self.support = Support(self.spec) if supported else None
        self.holds = supported or self.actor.tracks_action  # on a dead reading
        self.observed = [part.name("observation") for part in self.spec.observations]
        self.applied = [part.name("applied") for part in self.spec.actions] if applied else []
        self.acted = [part.name("action") for part in self.spec.actions]
        self.inputs = [part.name("observation") for part in self.spec.as_declared("observations")]
        self.outputs = [part.name("action") for part in self.spec.as_declared("actions")]
        if self.spec.masked:
            self.inputs.append(MASK_KEY)
        if self.actor.always_samples:
            self.inputs.append("noise")
        if applied:
            self.inputs += [part.name("applied") for part in self.spec.as_declared("actions")]
        if self.actor.state_size:
            self.inputs.append("state")
            self.outputs.append("next_state")
        if supported:
            self.outputs.append("supported")
        self.array_inputs, self.array_outputs = self.inputs, self.outputs  # a subclass may take these apart

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        outputs = self.as_outputs(self.step(self.as_arrays(inputs)))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def step(self, given: Tensors) -> Tensors:
        legal = self.codec.mask_by_branch(given[MASK_KEY]) if MASK_KEY in given else None
        observation = self.codec.pack([given[name] for name in self.observed], legal)
        state = given.get("state", observation.vector[:, :0])[None]
        supported = self.support(observation.vector) if self.support else None
        if self.applied:
            applied = encode_applied(self.codec, [given[name] for name in self.applied])
            state = self.actor.correct(state, applied[None])
            supported = None if supported is None else supported & within_bounds(applied)
        noise = given["noise"][None] if "noise" in given else None
        action, next_state = self.actor(each(lambda x: x[None], observation), state, noise)
        if self.holds:
            action, next_state = self._hold_if_dead(observation.vector, state, action, next_state)
        found = dict(zip(self.acted, self.codec.unpack(action[0]), strict=True))
        if "state" in given:
            found["next_state"] = self.actor.remember(next_state, action)[0]
        if supported is not None:
            found["supported"] = supported
        return found

    def as_arrays(self, inputs: Sequence[Tensor]) -> Tensors:
        """The file's inputs as `step` takes them."""
        return dict(zip(self.inputs, inputs, strict=True))

    def as_inputs(self, arrays: Tensors) -> list[Tensor]:
        return [arrays[name] for name in self.inputs]

    def as_outputs(self, arrays: Tensors) -> list[Tensor]:
        """What `step` gives, or only the actions, as the file's outputs."""
        return [arrays[name] for name in self.array_outputs if name in arrays]

    def example(self, rows: int, generator: torch.Generator) -> list[Tensor]:
        """Inputs like those seen in training, at the start of an episode."""
        arrays, column = {"state": torch.zeros(rows, self.actor.state_size)}, 0
        for name, part in zip(self.observed, self.spec.observations, strict=True):
            if part.metre:
                arrays[name] = 2 * part.metre * torch.rand(rows, *part.shape, generator=generator)
                continue
            if part.kind == "image":
                shape = (rows, *part.shape)
                arrays[name] = torch.randint(part.brightest + 1, shape, generator=generator, dtype=torch.uint8)
                continue
            if part.sizes:
                arrays[name] = _random_choices(part, rows, generator)
            else:
                arrays[name] = self._random_amounts(slice(column, column + part.width), rows, generator)
                arrays[name] = arrays[name].view(rows, *part.shape)
            column += part.width
        if self.spec.masked:
            draws = torch.rand(rows, sum(self.spec.branches), generator=generator).split(list(self.spec.branches), 1)
            legal = torch.cat([x >= x.mean(1, keepdim=True) for x in draws], 1)
            arrays[MASK_KEY] = self.codec.mask_as_declared(legal)
        arrays["noise"] = torch.randn(rows, self.actor.noise_size, generator=generator)
        if self.applied:
            actions = self.codec.unpack(2 * torch.rand(rows, self.spec.action_size, generator=generator) - 1)
            for name, action in zip(self.applied, actions, strict=True):
                arrays[name] = action.float().where(torch.rand(action.shape, generator=generator) < 0.5, math.nan)
        return self.as_inputs(arrays)

    def _random_amounts(self, columns: slice, rows: int, generator: torch.Generator) -> Tensor:
        draws = torch.randn(rows, columns.stop - columns.start, generator=generator)
        if self.spec.logged_range:
            low, high = torch.tensor(self.spec.logged_range, dtype=torch.float32)[:, columns]
            return (low + high) / 2 + draws * (high - low) / 4
        shift, scale = (x[0, :, columns] for x in (self.actor.normaliser.shift, self.actor.normaliser.scale))
        return shift + draws / scale.where(scale > 0, 1)

    def _hold_if_dead(self, vector: Tensor, state: Tensor, action: Tensor, next_state: Tensor) -> tuple[Tensor, Tensor]:
        """A file cannot raise an error. So the action in force stays, or the middle of the bounds if none is known,
        and the history starts anew."""
        alive = (torch.cat([vector[None], action], -1).abs() < math.inf).all(-1, keepdim=True)
        held = self.actor.parts(state).in_force if self.actor.tracks_action else torch.zeros_like(action)
        return action.where(alive, held), next_state.where(alive, 0)


def _random_choices(part: Part, rows: int, generator: torch.Generator) -> Tensor:
    choices = torch.rand(rows, len(part.sizes), generator=generator) * torch.tensor(part.sizes)
    return (choices.long() + torch.tensor(part.low).long()).view(rows, *part.shape)
