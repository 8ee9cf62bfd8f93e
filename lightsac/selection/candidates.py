"""What is compared: trained policies and users' own controllers, as they act on a batch of a log's observations."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from lightsac.core.codec import Codec, leaf_of, nest
from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.spec import MASK_KEY, Spec
from lightsac.core.text import listed
from lightsac.datasets.dataset import take
from lightsac.datasets.log import Log
from lightsac.policy.names import Signal, parts_of, signals

TRIAL_STEPS, TRIAL_ROWS = 8, 64  # in which a controller can show that it has a memory


class Candidate(Protocol):
    """Observations and actions are laid out as the log's. Each row of the batch has its own memory."""

    def reset(self) -> None: ...

    def act(self, observation: Any, mask: Any = None, *, applied: Any = None) -> Any:
        """`applied` holds the actions of the step before."""


class Reading(dict):
    """A name can be looked up without its unit too."""

    def __init__(self, values: Any, whole_names: dict[str, str], reader: str) -> None:
        super().__init__(values)
        self.whole_names, self.reader = whole_names, reader

    def __missing__(self, name: str) -> Any:
        if (whole := self.whole_names.get(name)) in self.keys():
            return self[whole]
        raise UserError(
            f"{self.reader} reads {name!r}, which the reading lacks.{did_you_mean(str(name), list(self))} "
            f"It holds the observed columns and the last actions by name: {listed(list(self))}."
        )

    def __contains__(self, name: Any) -> bool:
        return super().__contains__(name) or super().__contains__(self.whole_names.get(name))

    def get(self, name: Any, default: Any = None) -> Any:
        return super().get(name, super().get(self.whole_names.get(name), default))


class Controller:
    """A user's object with `act(reading)` and perhaps `reset()`, or a function of the reading.

    Each row of a batch gets a copy of its own, unless the object says `batched = True` and takes arrays.
    """

    def __init__(self, given: Any, spec: Spec, name: str) -> None:
        if not callable(getattr(given, "act", given)):
            raise UserError(f"{name} is no run and no controller. A controller has act(reading), or is a function.")
        self.given, self.spec, self.name, self.codec = given, spec, name, Codec(spec)
        self.batched = bool(getattr(given, "batched", False))
        self.signals = {role: signals(spec, role) for role in ("observation", "action")}
        every = [*self.signals["observation"], *self.signals["action"]]
        self.whole_names = {signal.short: signal.name for signal in every if signal.short}
        self.copies: list[Any] = []

    def reset(self) -> None:
        self.copies = []

    def try_on(self, log: Log) -> "Controller":
        """So that a faulty one is refused before anything is fitted."""
        trial, answers = np.random.default_rng(0).integers(len(log), size=(TRIAL_STEPS, TRIAL_ROWS)), []
        for _ in range(2):
            self.reset()
            for rows in trial:
                observation, applied = take(log.observation, rows), take(log.action, rows)
                answer = self.act(observation, self.codec.split(observation)[1], applied=applied)
                answers.append(self.codec.encode_actions(answer).numpy())
        if not np.array_equal(answers[:TRIAL_STEPS], answers[TRIAL_STEPS:]):
            raise UserError(
                f"Two copies of {self.name} answer the same readings differently, so they share something. Keep its "
                "memory, and any random generator, in attributes of the object, and not in a global or a closure."
            )
        return self

    def act(self, observation: Any, mask: Any = None, *, applied: Any = None) -> Any:
        rows = len(self.codec.split(observation)[0][0])
        self.copies = self.copies or [self._fresh_copy() for _ in range(1 if self.batched else rows)]
        readings = self._readings(observation, mask, applied, rows)
        answers = [self._values(act(reading)) for act, reading in zip(self.copies, readings, strict=True)]
        columns = answers[0] if self.batched else zip(*answers, strict=True)
        parts = parts_of(self.spec, "action")
        leaves = {tensor: np.empty((rows, *part.shape)) for tensor, part in parts.items()}
        for signal, values in zip(self.signals["action"], columns, strict=True):
            leaves[signal.tensor].reshape(rows, -1)[:, signal.index] = self._numbers(signal, values, rows)
        return nest(self.spec.actions, list(leaves.values()))

    def _fresh_copy(self) -> Any:
        try:
            fresh = copy.deepcopy(self.given)
        except (TypeError, copy.Error) as error:
            raise UserError(f"{self.name} cannot be copied for each replay ({error}). Give it __deepcopy__.") from None
        if hasattr(fresh, "reset"):
            fresh.reset()
        return getattr(fresh, "act", fresh)

    def _readings(self, observation: Any, mask: Any, applied: Any, rows: int) -> list[Any]:
        if not self.spec.names:
            return [observation] if self.batched else [take(observation, np.array(row)) for row in range(rows)]
        columns = self._columns(observation, "observation")
        if applied is not None:
            columns |= self._columns(applied, "action")
        if mask is not None:
            columns[MASK_KEY] = mask
        if self.batched:
            return [Reading(columns, self.whole_names, self.name)]
        each_row = zip(*(values.tolist() for values in columns.values()), strict=True)
        return [Reading(zip(columns, row, strict=True), self.whole_names, self.name) for row in each_row]

    def _columns(self, nested: Any, role: str) -> dict[str, np.ndarray]:
        leaves = {tensor: leaf_of(nested, part, role) for tensor, part in parts_of(self.spec, role).items()}
        columns = {}
        for signal in self.signals[role]:
            values = leaves[signal.tensor].reshape(len(leaves[signal.tensor]), -1)[:, signal.index]
            values = values.astype(int if signal.choices else float)
            columns[signal.name] = np.array(signal.categories)[values] if signal.categories else values
        return columns

    def _values(self, answer: Any) -> list[Any]:
        """One for each action, in the log's order."""
        actions = self.signals["action"]
        if self.spec.actions[0].path and not self.spec.names:  # in the task's own dicts and tuples
            parts = parts_of(self.spec, "action")
            flat = {
                x: np.reshape(leaf_of(answer, part, "action"), (-1, math.prod(part.shape))) for x, part in parts.items()
            }
            values = [flat[signal.tensor][:, signal.index] for signal in actions]
        elif isinstance(answer, Mapping):
            values = [answer.get(signal.name, answer.get(signal.short)) for signal in actions]
        elif len(actions) == 1:
            values = [answer]
        elif self.batched and isinstance(answer, np.ndarray):
            values = list(answer.T)
        else:
            values = list(answer) if np.iterable(answer) else []
        if len(values) != len(actions) or any(value is None for value in values):
            raise UserError(
                f"{self.name} answers {str(answer)[:80]}. Give a value for each of "
                f"{listed([signal.name for signal in actions])}, by name or in that order."
            )
        return values

    def _numbers(self, signal: Signal, values: Any, rows: int) -> np.ndarray:
        try:
            given = np.broadcast_to(np.ravel(values), rows)
            if given.dtype.kind == "U" and signal.categories:
                given = np.array([signal.categories.index(text) for text in given])
            numbers = given.astype(float)
            allowed = np.isin(numbers, signal.choices) if signal.choices else np.isfinite(numbers)
        except (TypeError, ValueError):
            allowed = np.zeros(1, bool)
        if not allowed.all():
            choices = [str(signal.shown(choice)) for choice in signal.choices or ()]
            wanted = f"one of {listed(choices)}" if choices else "a finite number"
            raise UserError(f"{self.name} sets {signal.name} to something that is not {wanted}.")
        return numbers
