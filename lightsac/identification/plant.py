"""What a log tells of its plant."""

from functools import cached_property

import numpy as np

from lightsac.core.codec import Codec
from lightsac.core.messages import activity
from lightsac.core.text import listed
from lightsac.identification.excitation import MOVED, Excitation
from lightsac.identification.features import Features
from lightsac.identification.history import History
from lightsac.identification.models import Models, choose_features, choose_history
from lightsac.identification.record import INSTEAD, Record, Unidentifiable
from lightsac.identification.reward import Reward, reward_of
from lightsac.policy.names import signals

WILD_RATIO, WILD_SIZE = 20, 1.0  # a wild miss is so many times the usual one, and so many SDs of its column
BEFORE_WILD, AFTER_WILD = 16, 48  # rows


class Plant:
    """Raises `Unidentifiable` for a log that cannot show what the actions do."""

    def __init__(self, record: Record) -> None:
        record.require_enough()
        self.record, self.names = record, record.spec.names or {}
        with activity("Identifying the plant"):
            self.excitation = Excitation.of(record)
            self.excitation.require_enough(record)
            self.moved = self._moved()  # for each entry of the observation; the others repeat the log
            self.history = choose_history(record, self.moved, self.excitation.dead_time(self.moved))

    @property
    def exogenous(self) -> list[str]:
        return self.record.names(~self.moved)

    def models(self, members: int, seed: int = 0, history: History | None = None, linear: bool = False) -> Models:
        """Another `history`, or a `linear` form, shows how much a result owes to the form that was chosen."""
        with activity("Fitting models of the plant"):
            features = None if history or linear else self.features
            return Models(self.record, history or self.history, self.moved, members, seed, linear, features)

    @cached_property
    def features(self) -> Features:
        return choose_features(self.record, self.history, self.moved)

    def ordinary_rows(self) -> np.ndarray:
        """False around a runaway, a trip or a sensor's fault: a jump that no model explains."""
        record = self.record
        miss = np.abs(self.models(1, linear=True).residual[0][:, self.moved])
        is_wild = (miss > np.maximum(WILD_RATIO * np.quantile(miss, 0.75, axis=0), WILD_SIZE)).any(1)
        change = np.abs(record.following - record.observation)[:, ~self.moved]
        has_cause = (change > WILD_RATIO * np.quantile(change, 0.75, axis=0)).any(1)  # such as a new set point
        is_wild &= ~has_cause & (record.age >= self.history.actions)
        ordinary = np.ones(len(record), bool)
        for row in np.flatnonzero(is_wild):
            ordinary[row - min(BEFORE_WILD, record.age[row]) : row + min(AFTER_WILD, record.left[row])] = False
        return ordinary | (ordinary.mean() < 0.7)  # what is that common is the plant's way

    def describe(self, models: Models) -> str:
        record, history = self.record, self.history
        errors = (models.error * record.observed.scale)[self.moved]
        moved = [f"{name} ±{error:.2g}" for name, error in zip(record.names(self.moved), errors, strict=True)]
        lines = {
            "moved": f"{listed(moved)} (held-out error over one step)",
            "exogenous": listed(self.exogenous) or "none",
            "history": f"{history.readings} earlier readings and {history.actions} earlier actions",
            "reward": self.reward,
        }
        return "\n".join(f"{name:<10} {text}" for name, text in lines.items())

    @cached_property
    def reward(self) -> Reward:
        with activity("Fitting the reward"):
            return reward_of(self.record)

    @cached_property
    def limits(self) -> np.ndarray:
        """[2, column]: the lowest and the highest raw value that `data.limits` allows."""
        found = np.repeat(np.array([[-np.inf], [np.inf]], np.float32), self.record.spec.vector_size, 1)
        for signal in signals(self.record.spec, "observation"):
            for end, limit in enumerate((self.names.get("limits") or {}).get(signal.name, ())):
                if limit is not None:
                    found[end, signal.column] = limit
        return found

    @cached_property
    def rate(self) -> np.ndarray:
        """[action]: the largest move in a step that `data.action_rate` allows, where an action spans [-1, 1]."""
        spec, rates = self.record.spec, self.names.get("action_rate") or {}
        return np.array([rates.get(x.name, np.inf) for x in signals(spec, "action")], np.float32) / Codec(spec).radius

    def _derived_from(self, moved: np.ndarray) -> np.ndarray:
        """Flags what is computed from moved columns or actions. A noise test misses such as abs(Level - Target)."""
        spec, flags = self.record.spec, np.zeros_like(moved)
        sources = {*self.record.names(moved), *(signal.name for signal in signals(spec, "action"))}
        for name, derived in self.names.get("derive", {}).items():
            if sources & set(derived["reads"].values()):
                sources.add(name)
        flags[[x.column for x in signals(spec, "observation") if x.name in sources and not x.choices]] = True
        return flags

    def _moved(self) -> np.ndarray:
        record = self.record
        if (exogenous := self.names.get("exogenous")) is None:
            moved = self.excitation.moved() | np.isfinite(self.limits).any(0)  # a limit is set on what is controlled
            moved |= self._derived_from(moved)
        else:
            moved = np.ones(record.observation.shape[1], bool)
            moved[[x.column for x in signals(record.spec, "observation") if x.name in exogenous]] = False
        if switched := record.names(moved & record.is_choice & self.excitation.moved(2 * MOVED)):
            raise Unidentifiable(
                f"The actions change {listed(switched)}, and the models predict no categories. Observe the number "
                f"behind it instead, or list it in data.exogenous to take it as the log has it. Or: {INSTEAD}"
            )
        moved &= ~record.is_choice & (np.ptp(record.observation, axis=0) > 0)
        if not moved.any():
            raise Unidentifiable(
                "No observed number responds to the actions, so there is no plant to identify. Observe what the "
                "actions change, and leave that out of data.exogenous. Or use algo=iql or algo=cql."
            )
        return moved
