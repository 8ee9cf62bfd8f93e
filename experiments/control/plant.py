"""What a simulated plant and its controllers are made of.

A state is a dict of arrays whose last axis runs over copies of the plant. Random draws have that axis only, so
controllers along an earlier axis meet the same disturbances.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

Values = dict[str, Any]


class Chance:
    def __init__(self, copies: int, seed: list[int]) -> None:
        self.copies, self.rng = copies, np.random.default_rng(seed)

    def normal(self, spread: float = 1.0) -> np.ndarray:
        return spread * self.rng.standard_normal(self.copies)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> np.ndarray:
        return self.rng.uniform(low, high, self.copies)

    def drift(self, value: Any, steps: float, spread: float, mean: float = 0.0) -> np.ndarray:
        """One step of a process that forgets in about `steps`, and has the standard deviation `spread`."""
        kept = np.exp(-1 / steps)
        return mean + kept * (value - mean) + self.normal(spread * np.sqrt(1 - kept**2))

    def jump(self, value: Any, steps: float, low: float, high: float) -> np.ndarray:
        """A set point that is drawn anew about every `steps`."""
        return np.where(self.uniform() < 1 / steps, self.uniform(low, high), value)


def delayed(state: Values, name: str, value: Any, steps: int) -> Any:
    """Puts `value` into a pipe, and gives what went in `steps` calls ago. A new pipe is full of `value`."""
    pipe = (*state.get(name, (value,) * steps), value)
    state[name] = pipe[1:]
    return pipe[0]


def lag(state: Values, name: str, value: Any, gain: float, time_constant: float, dead_time: int) -> Any:
    """One step of a first-order lag with dead time, both in steps."""
    kept = np.exp(-1 / time_constant)
    state[name] = kept * state.get(name, 0.0) + (1 - kept) * gain * delayed(state, f"{name} pipe", value, dead_time)
    return state[name]


@dataclass(frozen=True)
class Loop:
    """One PID loop as it was logged. Times are in steps."""

    action: str
    measured: str
    set_point: str | float
    gain: float
    integral_time: float
    bias: float
    derivative_time: float = 0.0
    # A column that a retuned loop may feed forward, its usual value, and the size of a likely coefficient.
    forward: tuple[str, float, float] | None = None


class Plant(ABC):
    observed: tuple[str, ...]
    bounds: dict[str, tuple[float, float]]  # of each action
    reward: str  # as data.derive takes it
    loops: tuple[Loop, ...] = ()
    noise = 0.03  # on the logged actions, as a share of their range
    rate: tuple[float, ...] | None = None
    limits: tuple[tuple[str, float | None, float | None], ...] = ()
    meters: tuple[str, ...] = ()  # logged for the reward, and not observed
    rows = 12_000
    episode: int | None = None  # steps, for a plant that is reset
    discrete = False

    @abstractmethod
    def first_state(self, chance: Chance) -> Values:
        """It holds each observed column under its name, and what is hidden under others."""

    @abstractmethod
    def step(self, state: Values, action: Values, chance: Chance) -> None:
        """Its random draws do not depend on the action."""

    @property
    def tunings(self) -> int:
        """How many numbers retune the controller. Zeros give the logged one."""
        return 4 * len(self.loops)

    def control(self, reading: Values, memory: Values, tuning: np.ndarray) -> Values:
        action = {}
        for loop, (gain, integral, derivative, forward) in zip(
            self.loops, np.split(tuning, len(self.loops)), strict=True
        ):
            set_point = reading[loop.set_point] if isinstance(loop.set_point, str) else loop.set_point
            error = set_point - reading[loop.measured]
            summed, before = memory.get(loop.action, (0.0, error))
            low, high = self.bounds[loop.action]
            summed = summed + loop.gain / loop.integral_time * np.exp(0.6 * integral) * error
            summed = np.minimum(np.maximum(summed, low - loop.bias), high - loop.bias)
            memory[loop.action] = summed, error
            change = (loop.derivative_time + derivative) * (error - before)
            action[loop.action] = loop.bias + summed + loop.gain * (np.exp(0.5 * gain) * error + change)
            if loop.forward:
                column, usual, size = loop.forward
                action[loop.action] = action[loop.action] + size * forward * (reading[column] - usual)
        return action

    def disturb(self, action: Values, chance: Chance) -> Values:
        """The noise that was added while the log was made."""
        return {
            name: action[name] + chance.normal(self.noise * (high - low)) for name, (low, high) in self.bounds.items()
        }

    def allowed(self, action: Values, reading: Values) -> Values:
        """Within the bounds, and within the rate of the last applied action if the reading holds it."""
        kept = {}
        for (name, (low, high)), rate in zip(self.bounds.items(), self.rate or [np.inf] * len(action), strict=True):
            if name in reading:
                low, high = np.maximum(low, reading[name] - rate), np.minimum(high, reading[name] + rate)
            kept[name] = np.minimum(np.maximum(action[name], low), high)
        return kept


class Retuned:
    """The plant's own controller with other settings, as `lightsac.select` takes one."""

    batched = True

    def __init__(self, plant: Plant, tuning: Any) -> None:
        self.plant, self.tuning = plant, np.asarray(tuning)
        self.reset()

    def reset(self) -> None:
        self.memory: Values = {}

    def act(self, reading: Values) -> Values:
        return self.plant.allowed(self.plant.control(reading, self.memory, self.tuning), reading)


class Logged(Retuned):
    """The logged controller with its noise."""

    def __init__(self, plant: Plant, chance: Chance) -> None:
        super().__init__(plant, np.zeros(plant.tunings))
        self.chance = chance

    def act(self, reading: Values) -> Values:
        return self.plant.allowed(self.plant.disturb(super().act(reading), self.chance), reading)
