"""The policy that SysID trains, and the form in which it is trained."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lightsac.core.batch import Observation
from lightsac.core.spec import Spec
from lightsac.identification.history import History
from lightsac.identification.record import RATES, Record
from lightsac.identification.regression import credence, ridge, whitening

WHITENING_FLOOR, CLONE_PENALTY = 0.01, 1e-5


class Law(NamedTuple):
    """From a state of `History` to the standardised action that is wished for, before bounds and rates apply."""

    linear: Any  # [..., state, action]
    inner: Any  # [..., state, unit]
    outer: Any  # [..., unit, action]

    def wish(self, state: Tensor) -> Tensor:
        return state @ self.linear + (state @ self.inner).tanh() @ self.outer

    def of_run(self, run: int) -> "Law":
        return Law(*(weight[run].detach().float().cpu().numpy() for weight in self))


class SizedByTheLog(nn.Module):
    """Its tensors get their shapes once the history is chosen, or from the weights that are loaded."""

    def take(self, **values: Any) -> None:
        for name, value in values.items():
            tensor = getattr(self, name)
            tensor.data = torch.as_tensor(value).to(tensor, copy=True)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        self.take(**{name: state_dict[prefix + name] for name in self.state_dict() if prefix + name in state_dict})
        super()._load_from_state_dict(state_dict, prefix, *others)


class Controller(SizedByTheLog):
    """A linear law with a small tanh layer beside it. Running means of its own actions give it integral action, and
    since those are the actions that were applied, it does not wind up.

    It keeps a state of `History`, whose constant 1 shows that it has started, and a flag that an action is in it.
    """

    observed: Tensor  # [run, 2, column]: the mean and the SD
    acted: Tensor
    lags: Tensor  # [run, 2]
    resting: Tensor  # [run, column, action]: what is taken for the action in force, if the first reading lacks it
    linear: Tensor
    inner: Tensor
    outer: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.history = history = History(spec.vector_size, spec.action_size, 1, 1)
        for name, size in (("observed", history.observed), ("acted", history.acted)):
            self.register_buffer(name, torch.stack([torch.zeros(1, size), torch.ones(1, size)], 1))
        self.register_buffer("lags", torch.ones(1, 2, dtype=torch.int64))
        self.register_buffer("resting", torch.zeros(1, history.observed, history.acted))
        self.register_buffer("linear", torch.zeros(1, history.size, history.acted))
        self.register_buffer("inner", torch.zeros(1, history.size, 0))
        self.register_buffer("outer", torch.zeros(1, 0, history.acted))

    @property
    def state_size(self) -> int:
        return self.history.size + 1

    def take(self, **values: Any) -> None:
        super().take(**values)
        self.history = History(self.history.observed, self.history.acted, *self.lags[0].tolist())

    def remember(self, state: Tensor, action: Tensor) -> Tensor:
        action, place = (action - self.acted[:, :1]) / self.acted[:, 1:], self.history.action
        parts = [state[..., : place.start], action, state[..., place.stop : -1], torch.ones_like(state[..., -1:])]
        return torch.cat(parts, -1)

    def step(self, observation: Observation, state: Tensor) -> tuple[Tensor, Tensor]:
        history, reading = self.history, (observation.vector - self.observed[:, :1]) / self.observed[:, 1:]
        started, has_action = state[..., -2:-1] > 0, state[..., -1:] > 0
        in_force = torch.where(has_action, state[..., history.action], reading @ self.resting)
        now = torch.where(started, self._advanced(state, reading), self._at_rest(reading, in_force))
        wish = now @ self.linear
        if self.inner.shape[-1]:
            wish = Law(self.linear, self.inner, self.outer).wish(now)
        action = wish * self.acted[:, 1:] + self.acted[:, :1]
        return action.clamp(-1, 1), torch.cat([now, torch.zeros_like(state[..., -1:])], -1)

    # These two are History's, in operations that can be exported.

    def _at_rest(self, reading: Tensor, action: Tensor) -> Tensor:
        past = [reading.repeat(1, 1, self.history.readings + 1), 0 * action, action.repeat(1, 1, self.history.actions)]
        means = [*[reading] * len(RATES), *[action] * len(RATES)]
        return torch.cat([*past, *means, torch.ones_like(action[..., :1])], -1)

    def _advanced(self, state: Tensor, reading: Tensor) -> Tensor:
        history = self.history
        last_reading, action = state[..., : history.observed], state[..., history.action]
        readings = state[..., : history.action.start - history.observed]
        actions = state[..., history.action.start : history.means.start - history.acted]
        means, start = [], history.means.start
        for row in (last_reading, action):
            for rate in RATES:
                means.append(state[..., start : start + row.shape[-1]] * (1 - rate) + row * rate)
                start += row.shape[-1]
        return torch.cat([reading, readings, 0 * action, actions, *means, state[..., -2:-1]], -1)


class Correction(SizedByTheLog):
    """What is added to a linear clone of the logged controller. It starts at zero, and reads the state whitened,
    because earlier rows are nearly collinear and would make the descent slow."""

    clone: Tensor
    whitening: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.linear, self.inner, self.outer = (nn.Parameter(torch.zeros(1, 1, 1)) for _ in Law._fields)
        self.register_buffer("clone", torch.zeros(1, 1, 1))
        self.register_buffer("whitening", torch.zeros(1, 1, 1))

    def start(self, record: Record, history: History, units: int, seeds: list[int]) -> None:
        rows = np.flatnonzero(record.age >= min(history.actions, record.usual_length // 3))
        states, runs = history.before_acting(record, rows), len(seeds)
        inner = [
            np.random.default_rng(seed).normal(0, 0.5 / history.size**0.5, (history.size, units)) for seed in seeds
        ]
        self.take(
            clone=np.stack([_clone(states, record.action[rows], record.is_free[rows])] * runs),
            whitening=np.stack([whitening(states, WHITENING_FLOOR)] * runs),
            linear=np.zeros((runs, history.size, history.acted)),
            inner=np.stack(inner) * 0.5 / history.size**0.5,
            outer=np.zeros((runs, units, history.acted)),
        )

    def forward(self, share: float | Tensor = 1.0) -> Law:
        """The clone, with this `share` of the correction."""
        return Law(self.clone + share * (self.whitening @ self.linear), self.whitening @ self.inner, share * self.outer)


def _clone(states: np.ndarray, actions: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    weights = []
    for action, rows in zip(actions.T, is_free.T, strict=True):
        x, y = states[rows], action[rows, None]
        factor = credence(x, y)
        weights.append(ridge(x * factor, y * factor, CLONE_PENALTY))
    return np.concatenate(weights, 1)
