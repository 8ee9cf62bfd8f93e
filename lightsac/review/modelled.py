"""What models of the plant, identified from the training log, say about a later one."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lightsac.core.batch import Observation
from lightsac.core.codec import Codec
from lightsac.identification.plant import Plant
from lightsac.identification.record import Record
from lightsac.identification.simulation import Simulation
from lightsac.identification.steady import steadied
from lightsac.policy.actor import Actor
from lightsac.policy.names import Signal, signals
from lightsac.review.rows import Rows
from lightsac.review.shadow import step

MEMBERS = 8
FORECAST, RESPONSE = 24, 96  # steps, or fewer where the log's stretches are short
MOST_STARTS = 256


@dataclass(frozen=True)
class Fit:
    """Root mean square errors of one column, in its units."""

    signal: Signal
    held_out: float  # over one step, on the training log
    one_step: float  # this and the next two are on the later log
    forecast: float
    standing_still: float  # of the guess that nothing changes over the forecast's steps


class Modelled:
    """Raises `Unidentifiable` where the training log cannot show what the actions do."""

    def __init__(self, training: Rows, later: Rows) -> None:
        self.spec = training.spec
        self.plant = Plant(Record(self.spec, [training.steps]))
        self.models = self.plant.models(MEMBERS)
        self.steady_models = steadied(self.models)  # for what other actions would have done
        no_endings = torch.zeros_like(later.steps.terminated)  # a trip in the later log only ends a stretch
        self.later = Record(self.spec, [later.steps._replace(terminated=no_endings)], self.record)
        self.moved = [signal for signal in signals(self.spec, "observation") if self.plant.moved[signal.column]]
        self.horizon = int(np.clip(self.later.usual_length // 2, 1, FORECAST))

    @property
    def record(self) -> Record:
        return self.plant.record

    def fits(self) -> list[Fit]:
        later, scale = self.later, self.record.observed.scale
        starts = _starts(later, self.horizon, self.plant.history.actions)
        readings = later.observed.raw(later.observation[starts])
        ends = later.observed.raw(later.following[starts + self.horizon - 1])
        one_step = _size(self.models.residuals(later).mean(0)[_starts(later, 1, self.plant.history.actions, None)])
        forecast, standing_still = _size(self.forecasts(starts)[-1] - ends), _size(readings - ends)
        errors = np.stack([self.models.error * scale, one_step * scale, forecast, standing_still])
        return [Fit(signal, *errors[:, signal.column].tolist()) for signal in self.moved]

    def forecasts(self, starts: np.ndarray) -> np.ndarray:
        """[step, start, column]: under the later log's actions and exogenous columns, with no other help from it."""
        simulation = Simulation(self.models, starts, self.later, disturbed=False)
        for _ in range(self.horizon):
            simulation.step(simulation.logged_action)
        return simulation.observations().mean(1)

    def step_response(self, action: int) -> tuple[float, np.ndarray]:
        """A step of about the action's logged spread, in its units, and the change [step, member, column] it makes."""
        record, radius = self.record, float(Codec(self.spec).radius[action])
        size = float(f"{record.acted.scale[action] * radius:.1g}")
        steps = int(np.clip(record.usual_length // 2, 1, RESPONSE))
        starts, paths = _starts(record, steps, self.plant.history.actions, 32), []
        for offset in (0, size / (radius or 1)):
            simulation = Simulation(self.steady_models, starts)
            for _ in range(steps):
                simulation.step(simulation.logged_action + offset * np.eye(self.spec.action_size)[action])
            paths.append(simulation.observations().mean(2))
        return size, paths[1] - paths[0]

    def in_charge(self, actor: Actor, state: Tensor, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """The readings and the actions [step, member, any], had the policy taken over at the first of `rows`."""
        simulation, rng = Simulation(self.steady_models, np.array([rows.start]), self.later), np.random.default_rng(0)
        state, readings, actions = state.expand(1, MEMBERS, -1), [], []
        for _ in range(rows.start, rows.stop):
            readings.append(simulation.observation[:, 0])
            action, state = step(actor, Observation(torch.from_numpy(readings[-1])[None]), state, rng)
            actions.append(action[0].numpy())
            simulation.step(actions[-1][:, None])
        return np.stack(readings), np.stack(actions)


def _starts(record: Record, steps: int, history: int, most: int | None = MOST_STARTS) -> np.ndarray:
    """Rows that have so many steps before them and after them, spread over the log."""
    long_enough = record.left >= steps
    rows = np.flatnonzero(long_enough & (record.age >= min(history, record.age[long_enough].max())))
    return rows[:: 1 + len(rows) // most] if most else rows


def _size(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(errors).mean(0))
