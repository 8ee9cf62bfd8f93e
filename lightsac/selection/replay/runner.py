"""A policy in charge of the identified plant, under the disturbances of the log."""

from typing import Any, NamedTuple

import numpy as np
import torch

from lightsac.core.codec import Codec, nest
from lightsac.datasets.dataset import Dataset
from lightsac.identification.models import FARTHEST, Models
from lightsac.identification.plant import Plant
from lightsac.identification.record import BLOCKS, RATES, last_rows
from lightsac.identification.regression import Sums, ridge
from lightsac.identification.simulation import Simulation
from lightsac.policy.names import parts_of, signals
from lightsac.selection.candidates import Candidate, Controller
from lightsac.selection.replay.chains import Chains
from lightsac.selection.results import Violations

OUTSIDE, FAR = 0.5, 3.0  # SDs beyond a column's logged range
RANGE = (0.002, 0.998)  # the quantiles between which the log has held a slow mean
WORTH_CORRECTING = 0.02  # of the rewards' variance
ROUNDING = 1.001  # of a move that is as large as its rate allows


class Outcome(NamedTuple):
    """Arrays are [form, member], and hold means over the steps that count."""

    reward: np.ndarray
    outside: np.ndarray
    far: np.ndarray
    sustained: np.ndarray  # a slow mean is outside its logged range
    violations: Violations
    moves: dict[str, float]


class Runner:
    """Each member's draw of the log's blocks weights its means as it weighted its fit. So the members' spread holds
    the chance in both."""

    def __init__(self, plant: Plant, forms: list[Models], chains: Chains, data: Dataset) -> None:
        self.plant, self.forms, self.chains = plant, forms, chains
        self.spec, self.codec = data.spec, Codec(data.spec)
        self.bound = FARTHEST if data.log.guessed_bounds else 1  # the log's range is no limit of the plant's
        # The record's are rounded by standardising, and a controller may well ask whether a flag equals 1.
        steps = data.chunks(np.ones(data.episodes, bool))
        (vectors,), _ = last_rows([x.observation.vector] for x in steps)
        self.exact = vectors[-len(plant.record) :]
        self.observed = signals(self.spec, "observation")
        self.rows = chains.rows(plant.record)
        record, first = plant.record, chains.first
        self.before = record.acted.raw(record.action[first - (record.age[first] > 0)])  # or the first, for lack of one
        history = forms[0].history
        slowest = (len(RATES) - 1) * history.observed + np.flatnonzero(plant.moved)
        slowest = np.append(slowest, np.arange(record.means.shape[1])[-history.acted :])
        self.slow, self.slow_range = history.means.start + slowest, np.quantile(record.means[:, slowest], RANGE, 0)
        blocks = plant.record.block[self.rows]
        self.weights = [form.draws[:, blocks].swapaxes(0, 1) * chains.weights[:, None] for form in forms]
        self.corrections = [_reward_correction(plant, form) for form in forms]

    def logged_reward(self) -> np.ndarray:
        return self._rewards([self.plant.record.reward[self.rows][:, None]] * len(self.forms))

    def logged(self) -> Outcome:
        """The log itself, with its rewards as the models have them, so that their error cancels in a gain."""
        record, rewards = self.plant.record, []
        modelled = _modelled_rewards(self.plant)[self.rows][:, None]
        for form, correction in zip(self.forms, self.corrections, strict=True):
            state = form.history.at(record, self.rows.ravel())
            after = form.history.advance(state, record.following[self.rows.ravel()], np.empty_like(state))
            rewards.append(modelled + (after @ correction).reshape(-1, *self.rows.shape).swapaxes(0, 1))
        actions = np.concatenate([self.before[None], record.acted.raw(record.action[self.rows])])
        violations = self._violations(self.exact[self.rows][None, :, None], actions[None, :, None])
        return Outcome(self._rewards(rewards), np.zeros(1), np.zeros(1), np.zeros(1), violations, {})

    def run(self, candidate: Candidate) -> Outcome:
        simulations = [Simulation(form, self.chains.first) for form in self.forms]
        shape = (len(self.forms), self.forms[0].members, *self.before.shape)
        actions, corrections, sustained = [np.broadcast_to(self.before, shape)], [], []
        applied = actions[0]
        if self.chains.from_rest and not isinstance(candidate, Controller):  # a user's code could not take NaN
            applied = np.where(self.plant.record.age[self.chains.first, None] > 0, applied, np.nan)
        candidate.reset()
        for rows in self.rows:
            vectors = np.concatenate([simulation.observation for simulation in simulations])
            vectors = np.where(self.plant.moved, vectors, self.exact[rows])
            answer = candidate.act(self._observation(vectors), applied=self._action(applied))
            applied = self.codec.encode_actions(answer).numpy().clip(-self.bound, self.bound).reshape(shape)
            actions.append(applied)
            for simulation, action in zip(simulations, applied, strict=True):
                simulation.step(action)
            corrections.append([(x.state @ w)[..., 0] for x, w in zip(simulations, self.corrections, strict=True)])
            slow = np.stack([simulation.state[..., self.slow] for simulation in simulations])
            sustained.append(((slow < self.slow_range[0]) | (slow > self.slow_range[1])).any(-1))
        rewards = np.stack([x.rewards(self.plant.reward) for x in simulations]) + np.swapaxes(corrections, 0, 1)
        beyond = np.stack([simulation.beyond_log() for simulation in simulations])
        violations = self._violations(np.stack([x.observations() for x in simulations]), np.stack(actions, 1))
        outside, far, held = map(self._means, (beyond > OUTSIDE, beyond > FAR, np.stack(sustained, 1)))
        return Outcome(self._rewards(rewards), outside, far, held, violations, self._moves(np.stack(actions)))

    def quiet_moves(self) -> dict[str, float]:
        """Of the part of the logged actions that the past explains, which is about the controller without its noise."""
        record, history = self.plant.record, self.forms[0].history
        state = history.at(record, self.rows)
        state[..., history.action] = 0
        counts = self.chains.weights > 0
        explained = record.acted.raw(state @ ridge(state[counts], record.action[self.rows][counts]))
        return self._moves(np.concatenate([explained[:1], explained])[:, None, None])

    def _moves(self, actions: np.ndarray) -> dict[str, float]:
        """Of [1 + step, form, member, chain, action]."""
        moves = np.abs(np.diff(actions, axis=0)).mean((1, 2))[self.chains.weights > 0].mean(0) * self.codec.radius
        return {signal.name: float(move) for signal, move in zip(signals(self.spec, "action"), moves, strict=True)}

    def _means(self, values: Any) -> np.ndarray:
        """Of [form, step, member, chain]."""
        pairs = zip(values, self.weights, strict=True)
        return np.array([(x * weights).sum((0, 2)) / weights.sum((0, 2)) for x, weights in pairs])

    def _rewards(self, values: Any) -> np.ndarray:
        """A member flatters any policy on the blocks that it drew often, whose noise it has fitted. So the draws give
        only the spread, and the centre is where all steps count alike."""
        drawn, alike = self._means(values), self.chains.weights[:, None] / self.chains.weights.sum()
        return drawn - drawn.mean(1, keepdims=True) + [[(x * alike).sum((0, 2)).mean()] for x in values]

    def _violations(self, observations: np.ndarray, actions: np.ndarray) -> Violations:
        counts = self.chains.weights > 0

        def share(flags: np.ndarray) -> float:
            return float(flags.mean((0, 2))[counts].mean())

        found, (low, high) = Violations(), self.plant.limits
        for signal in self.observed:
            at = signal.column
            if np.isfinite(low[at]) or np.isfinite(high[at]):
                found.limits[signal.name] = share(
                    (observations[..., at] < low[at]) | (observations[..., at] > high[at])
                )
        for at, (signal, rate) in enumerate(zip(signals(self.spec, "action"), self.plant.rate, strict=True)):
            if np.isfinite(rate):
                too_fast = np.abs(np.diff(actions[..., at], axis=1)) > rate * ROUNDING
                too_fast[:, 0] &= self.plant.record.age[self.chains.first] > 0  # else no action went before
                found.rates[signal.name] = share(too_fast)
        return found

    def _observation(self, vectors: np.ndarray) -> Any:
        vectors, parts = vectors.reshape(-1, vectors.shape[-1]), parts_of(self.spec, "observation")
        leaves = {tensor: np.empty((len(vectors), *part.shape), np.float32) for tensor, part in parts.items()}
        for signal in self.observed:
            values = vectors[:, signal.column]
            if signal.choices:
                one_hot = vectors[:, signal.column : signal.column + len(signal.choices)]
                values = signal.choices.start + one_hot.argmax(1)
            leaves[signal.tensor].reshape(len(vectors), -1)[:, signal.index] = values
        return nest(self.spec.observations, list(leaves.values()))

    def _action(self, scaled: np.ndarray) -> Any:
        """In the task's units. The codec would clip it to bounds that may be only a guess."""
        values = scaled.reshape(-1, scaled.shape[-1]) * self.codec.radius + self.codec.middle
        parts = self.spec.actions
        pieces = np.split(values, np.cumsum([part.width for part in parts])[:-1], 1)
        return nest(parts, [piece.reshape(-1, *part.shape) for piece, part in zip(pieces, parts, strict=True)])


def _reward_correction(plant: Plant, form: Models) -> np.ndarray:
    """[member, state, 1]: what a fitted reward misses, as a linear function of the state after the step.

    It catches a reward that follows its action late. Where it foretells little, it is left out.
    """
    record, nothing = plant.record, np.zeros((form.members, form.history.size, 1), np.float32)
    if plant.reward.why_fitted is None:
        return nothing
    missed = (record.reward - _modelled_rewards(plant))[:, None]
    inside = (record.age >= form.history.actions) & (record.left > 1)
    blocks = (np.flatnonzero(inside & (record.block == block)) for block in range(BLOCKS))
    sums = Sums.of((form.history.at(record, rows + 1), missed[rows]) for rows in blocks)
    foretold = missed[inside].var() - sums.folds().held_out_error(1e-4)[0]
    if foretold < WORTH_CORRECTING * record.reward.var():
        return nothing
    return sums.combined(form.draws).solve(1e-4).astype(np.float32)


def _modelled_rewards(plant: Plant) -> np.ndarray:
    record, found = plant.record, []
    for rows in np.split(np.arange(len(record)), record.starts[1:]):
        observations = np.concatenate([record.observation[rows], record.following[rows[-1:]]])
        found.append(plant.reward(torch.from_numpy(observations), torch.from_numpy(record.action[[rows[0], *rows]])))
    return np.concatenate(found)
