"""A log's rows as a policy has them, whatever order and bounds the log came with."""

from dataclasses import dataclass

import numpy as np
import torch

from lightsac.core.batch import Observation, Steps
from lightsac.core.codec import Codec, leaf_of, nest
from lightsac.core.spec import Spec
from lightsac.datasets.dataset import Dataset, take
from lightsac.policy.names import Signal, parts_of, signals
from lightsac.policy.translation import Translation, continued


@dataclass(frozen=True)
class Rows:
    spec: Spec
    steps: Steps  # a category that the policy does not know sets no flag, and an action may lie beyond [-1, 1]
    number: np.ndarray  # of each row within the log
    age: np.ndarray  # the earlier rows of its stretch, in which each row follows on the one before

    @classmethod
    def of(cls, data: Dataset, spec: Spec, most: int) -> "Rows":
        """The last `most` rows."""
        log, as_read, codec = data.log, data.codec, Codec(spec)
        number = np.flatnonzero(data.usable)[-most:]
        wider = continued(spec, as_read.spec, guessed_bounds=True)
        observed, acted = (Translation(as_read.spec, wider, role) for role in ("observation", "action"))

        def observations(nested: object) -> Observation:
            leaves, mask = as_read.split(take(nested, number))
            return codec.encode(observed(leaves), mask)

        actions = acted([leaf_of(take(log.action, number), part, "action") for part in as_read.spec.actions])
        now, following = observations(log.observation), observations(log.next_observation)
        reward, terminated, last = (torch.from_numpy(x[number]) for x in (log.reward, log.terminated, log.last))
        steps = Steps(now, codec.encode_actions(nest(spec.actions, actions)), reward, following, terminated, last)
        goes_on = (following.vector[:-1] == now.vector[1:]).all(1) & ~terminated[:-1]
        first = np.where(np.append(False, goes_on.numpy()), 0, np.arange(len(number)))
        return cls(spec, steps, number, np.arange(len(number)) - np.maximum.accumulate(first))

    def __len__(self) -> int:
        return len(self.number)

    @property
    def vectors(self) -> np.ndarray:
        return self.steps.observation.vector.numpy()

    def action_before(self) -> torch.Tensor:
        """The action in force at each reading: NaN at the start of a stretch."""
        return self.steps.action.roll(1, 0).masked_fill(torch.from_numpy(self.age == 0)[:, None], torch.nan)

    def close_up(self, most: int) -> slice:
        """The end of the longest stretch, where a policy's history is as full as it gets."""
        end = int(self.age.argmax()) + 1
        return slice(end - min(most, int(self.age.max()) + 1), end)


def reading_values(signal: Signal, vectors: np.ndarray) -> np.ndarray:
    """Of vectors [..., feature]: a number, or a category's code."""
    if not signal.choices:
        return vectors[..., signal.column]
    return _codes(vectors[..., signal.column : signal.column + len(signal.choices)], signal.choices)


def action_values(spec: Spec, actions: np.ndarray) -> dict[Signal, np.ndarray]:
    """Of actions [..., action], in the task's units and not cut to the bounds."""
    found, amount, choice = {}, 0, spec.continuous
    for signal in signals(spec, "action"):
        if signal.choices:
            found[signal] = _codes(actions[..., choice : choice + len(signal.choices)], signal.choices)
            choice += len(signal.choices)
        else:
            part = parts_of(spec, "action")[signal.tensor]
            low, high = part.low[signal.index], part.high[signal.index]
            found[signal] = low + (actions[..., amount].astype(float) + 1) * (high - low) / 2
            amount += 1
    return found


def _codes(flags: np.ndarray, choices: range) -> np.ndarray:
    return np.where(flags.any(-1), flags.argmax(-1) + choices.start, np.nan)
