"""A trained policy on its own: raw observations in, actions in the task's units out."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from lightsac.core import checkpoint as checkpoints
from lightsac.core.arrays import HOST, like
from lightsac.core.batch import each
from lightsac.core.codec import Codec, nest
from lightsac.core.errors import BadReading, UserError
from lightsac.core.spec import MASK_KEY, Part
from lightsac.policy import stored
from lightsac.policy.actor import Actor
from lightsac.policy.applied import AppliedReader, encode_applied, within_bounds
from lightsac.policy.labels import labelled_columns
from lightsac.policy.names import NamedActions, Signal, logged_values, parts_of, signals
from lightsac.policy.support import Support, logged_range

if TYPE_CHECKING:
    from lightsac.policy.named_rows import RowReader

Arrays = list[np.ndarray]  # one for each part of an observation or an action


def load_policy(run: str | Path, policy: nn.Module | None = None) -> "TrainedPolicy":
    """From a run's folder (its last checkpoint) or a .ckpt file. Needs neither the data nor the environment.

    `policy` is a module to load the weights into, where the checkpoint's classes cannot rebuild it.
    """
    return TrainedPolicy(stored.actor_from(checkpoints.read_one_run(run), policy))


class TrainedPolicy:
    def __init__(self, actor: Actor) -> None:
        self.actor = actor.eval().requires_grad_(False)
        self.spec, self.codec = actor.spec, Codec(actor.spec)
        self._state: Tensor | None = None
        self._own_rng = np.random.default_rng(0)  # for a policy that has no greedy action

    def reset(self, rows: Any = None) -> None:
        """Forget the episode: call it when one starts. With a batch, `rows` picks those that start anew."""
        if rows is None or self._state is None:
            self._state = None
        elif self.actor.state_size:
            self._state[0, rows] = 0

    @property
    def inputs(self) -> list[str]:
        """The names that `act` needs values for."""
        return self._row_reader.plan()[0]

    def act(
        self, observation: Any, mask: Any = None, rng: np.random.Generator | None = None, applied: Any = None
    ) -> Any:
        """The greedy action for one observation or a batch; with `rng`, a draw from the policy.

        A mapping from the names of the log's columns to their values gets its answer by name too. It may also hold
        the actions that were really applied in the last step. `applied` gives those in the form of an answer.
        """
        leaves, legal, row = self._split(observation, mask)
        single = self._is_single(leaves)
        leaves = [leaf[None] if single else leaf for leaf in leaves]
        rows = len(leaves[0])
        if legal is not None:
            self.codec.require_a_legal_action(legal)
            legal = np.broadcast_to(legal, (rows, legal.shape[-1])).copy()
        elif self.spec.masked:
            raise UserError("This policy was trained with action masks. Call act(observation, mask=...).")
        state_before = self._state
        parts = self.act_on(leaves, legal, rng, self._applied(applied, row, rows))
        if not all(np.isfinite(part).all() for part in parts):
            self._state = state_before
            raise BadReading("The action is NaN. Either the observation is far too large, or training diverged.")
        if row is not None and isinstance(observation, Mapping):
            return self._named(parts, single)
        return nest(self.spec.actions, [part[0] for part in parts] if single else parts)

    def supports(self, observation: Any, applied: Any = None) -> Any:
        """Whether the log held readings like this one: a bool, or an array of them for a batch. It takes what `act`
        takes, leaves the policy's state alone, and is false where `act` would refuse a value."""
        row = self._by_name(observation)
        supported, single = self._is_near_the_log(observation)
        in_force = self._applied(applied, row, len(supported))
        if in_force is not None:
            supported &= within_bounds(self._encoded(in_force)).numpy()
        return bool(supported[0]) if single else supported

    def outside_range(self, observation: Any) -> Any:
        """The observations that lie outside what the log held, each with the log's lowest and highest value, or with
        its categories. It is empty if all lie inside. A batch gets a list of these."""
        low, high = np.array(logged_range(self.spec), np.float32)
        leaves = self._split(observation, None)[0]
        single = self._is_single(leaves)
        vectors = self.codec.encode([leaf[None] if single else leaf for leaf in leaves], None).vector.numpy()
        outside = (vectors < low) | (vectors > high)
        found: list[dict[str, Any]] = [{} for _ in vectors]
        for signal in self._signals["observation"]:
            width = len(signal.choices) if signal.choices else 1
            for row in np.flatnonzero(outside[:, signal.column : signal.column + width].any(1)):
                found[row][signal.name] = logged_values(self.spec, signal)
        return found[0] if single else found

    def act_on(
        self, leaves: Arrays, legal: np.ndarray | None, rng: Any = None, applied: Arrays | None = None
    ) -> Arrays:
        """For a batch that has been checked."""
        if rng is None and self.actor.always_samples:
            rng = self._own_rng
        draw = None if rng is None else self.actor.draw_noise(rng, len(leaves[0]))
        return self.act_with(leaves, legal, draw, applied)

    @torch.no_grad()
    def act_with(
        self, leaves: Arrays, legal: np.ndarray | None, draw: np.ndarray | None, applied: Arrays | None = None
    ) -> Arrays:
        noise = None if draw is None else torch.from_numpy(draw)[None]
        observation = each(lambda x: x[None], self.codec.encode(leaves, legal))
        state = self._state_for(len(leaves[0]))
        if applied is not None:
            state = self.actor.correct(state, self._encoded(applied)[None])
        action, state = self.actor.forward(observation, state, noise)
        self._state = self.actor.remember(state, action)
        return self.codec.unpack(action[0].numpy())

    @cached_property
    def _signals(self) -> dict[str, list[Signal]]:
        return {role: signals(self.spec, role) for role in ("observation", "action")}

    @cached_property
    def _support(self) -> Support:
        return Support(self.spec)

    @cached_property
    def _row_reader(self) -> "RowReader":
        if not self.spec.names:
            raise UserError(
                "This policy has no record of column names, so give the observation as an array, such as "
                "frame.to_numpy(). It gets one when it is trained on a log with one value in each column."
            )
        from lightsac.policy.named_rows import RowReader  # acting on arrays needs no SQL

        return RowReader(self.spec)

    def _split(self, observation: Any, mask: Any) -> tuple[Arrays, np.ndarray | None, Mapping | None]:
        """The arrays, the flat mask, and the values under their names if they were given by name."""
        row = self._by_name(observation)
        if row is not None:
            leaves, flags = self._row_reader.read(row)
            mask = row.get(MASK_KEY, flags) if mask is None else mask
            observation = nest(self.spec.observations, leaves)
        leaves, legal = self.codec.split(observation, mask)
        return [like(leaf, HOST) for leaf in leaves], like(legal, HOST), row

    def _by_name(self, observation: Any) -> Mapping | None:
        if isinstance(observation, Mapping):
            return None if self._holds_parts(observation) else observation
        if not self.spec.names and self.spec.observations[0].path:
            return None  # labels are then the keys of the parts
        if self.spec.names and hasattr(observation, "_asdict") and not isinstance(observation[0], np.ndarray):
            return observation._asdict()
        return labelled_columns(observation)

    def _holds_parts(self, observation: Mapping) -> bool:
        """Whether it has the task's own layout, and not the names of the log's columns."""
        if not self.spec.names:
            return bool(self.spec.observations[0].path) or MASK_KEY in observation
        try:
            leaves = [like(leaf, HOST) for leaf in self.codec.split(observation)[0]]
        except UserError:
            return False
        parts = zip(self.spec.observations, leaves, strict=True)
        return all(leaf.dtype.kind not in "OU" and leaf.ndim >= len(part.shape) for part, leaf in parts)

    def _applied(self, given: Any, row: Mapping | None, rows: int) -> Arrays | None:
        if not self.actor.takes_applied:
            return None
        if given is not None:
            return self._applied_reader.read(given, rows)
        if row is not None and self.spec.names and self.spec.names.get("reads_applied", True):
            return self._applied_reader.among(row, rows)
        return None

    @cached_property
    def _applied_reader(self) -> AppliedReader:
        return AppliedReader(self.spec)

    def _encoded(self, applied: Arrays) -> Tensor:
        return encode_applied(self.codec, [torch.from_numpy(leaf) for leaf in applied])

    def _is_near_the_log(self, observation: Any) -> tuple[np.ndarray, bool]:
        """For each row, and whether there was one observation and not a batch."""
        support = self._support
        try:
            leaves = self._split(observation, None)[0]
        except BadReading:
            return self._apart_from_dead_rows(self._by_name(observation) or {})
        single = self._has_one_row(leaves)
        leaves = [leaf[None] if single else leaf for leaf in leaves]
        supported = support(self.codec.encode(leaves, None).vector).numpy()
        for part, leaf in zip(self.spec.observations, leaves, strict=True):
            if part.sizes:
                supported &= _are_choices(part, leaf)
        return supported, single

    def _apart_from_dead_rows(self, row: Mapping) -> tuple[np.ndarray, bool]:
        """One dead value has a whole batch refused, so the batch is halved until the dead rows stand alone."""
        known = {key: row[key] for key in row if self._row_reader.knows(key)}
        columns = {key: x if isinstance(x, list) else np.asarray(x) for key, x in known.items()}
        if any(np.ndim(column) == 0 for column in columns.values()):
            return np.zeros(1, bool), True
        rows = len(next(iter(columns.values())))
        if rows == 1:
            return np.zeros(1, bool), False
        halves = [{key: x[half] for key, x in columns.items()} for half in (slice(rows // 2), slice(rows // 2, None))]
        return np.concatenate([self._is_near_the_log(half)[0] for half in halves]), False

    def _named(self, parts: list[np.ndarray], single: bool) -> NamedActions:
        tensors = dict(zip(parts_of(self.spec, "action"), parts, strict=True))
        values = {
            signal: [signal.shown(x) for x in tensors[signal.tensor].reshape(len(parts[0]), -1)[:, signal.index]]
            for signal in self._signals["action"]
        }
        return NamedActions({signal: column[0] if single else column for signal, column in values.items()})

    def _state_for(self, rows: int) -> Tensor:
        if self._state is None or not self.actor.state_size:
            return torch.zeros(1, rows, self.actor.state_size)
        if self._state.shape[1] != rows:
            raise UserError(
                f"The policy remembers {self._state.shape[1]} episodes and was given {rows}. Call reset() first."
            )
        return self._state

    def _is_single(self, leaves: Arrays) -> bool:
        """Whether they are one observation and not a batch. It refuses those that have no action."""
        single = self._has_one_row(leaves)
        for part, leaf in zip(self.spec.observations, leaves, strict=True):
            name = part.name("observation")
            if not part.metre and not np.isfinite(leaf).all():  # a depth camera leaves holes
                raise BadReading(f"The {name} holds NaN or infinity, so there is no action for it.")
            if part.sizes and not _are_choices(part, leaf).all():
                raise BadReading(f"The {name} is {leaf}, which is not among its {part}.")
        return single

    def _has_one_row(self, leaves: Arrays) -> bool:
        single = leaves[0].shape in self.spec.observations[0].shapes
        for part, leaf in zip(self.spec.observations, leaves, strict=True):
            name = part.name("observation")
            rows = () if single else leaves[0].shape[:1]
            if leaf.shape not in [(*rows, *shape) for shape in part.shapes]:
                raise UserError(f"The {name} has shape {leaf.shape}. Give {part.shape}, or a batch of those.")
            is_picture = part.kind == "image" and not part.metre
            if leaf.dtype.kind not in ("u" if is_picture else "biuf"):
                wanted = "uint8 pixels" if is_picture else "numbers"
                raise UserError(f"The {name} holds {leaf.dtype}. Give {wanted}.")
        return single


def _are_choices(part: Part, leaf: np.ndarray) -> np.ndarray:
    """For each row."""
    choice = leaf.reshape(-1, len(part.sizes)) - np.array(part.low)
    return ((choice >= 0) & (choice < part.sizes) & (choice == choice.round())).all(1)
