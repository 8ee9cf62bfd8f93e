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
from lightsac.core.errors import UserError
from lightsac.core.spec import MASK_KEY, Spec
from lightsac.policy import stored
from lightsac.policy.actor import Actor
from lightsac.policy.names import NamedActions, Signal, logged_values, parts_of, signals

if TYPE_CHECKING:
    from lightsac.policy.named_rows import RowReader


def load_policy(run: str | Path, policy: nn.Module | None = None) -> "TrainedPolicy":
    """From a run's folder (its last checkpoint) or a .ckpt file. Needs neither the data nor the environment.

    `policy` is a module to load the weights into, where the checkpoint's classes cannot rebuild it.
    """
    return TrainedPolicy(stored.actor_from(checkpoints.read_one_run(run), policy))


def exploration_noise(spec: Spec, rng: np.random.Generator, rows: int) -> np.ndarray:
    """What `ActionDistribution.choose` takes."""
    normal = rng.standard_normal((rows, spec.continuous), np.float32)
    if not spec.branches:
        return normal
    return np.concatenate([normal, rng.gumbel(size=(rows, sum(spec.branches)))], 1, dtype=np.float32)


class TrainedPolicy:
    def __init__(self, actor: Actor) -> None:
        self.actor, self.spec, self.codec = actor.eval().requires_grad_(False), actor.spec, Codec(actor.spec)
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

    def act(self, observation: Any, mask: Any = None, rng: np.random.Generator | None = None) -> Any:
        """The greedy action for one observation or a batch; with `rng`, a draw from the policy.

        A mapping from the names of the log's columns to their values gets its answer by name too.
        """
        leaves, legal, by_name = self._split(observation, mask)
        single = self._is_single(leaves)
        if legal is not None:
            self.codec.require_a_legal_action(legal)
            legal = np.broadcast_to(legal, (1 if single else len(leaves[0]), legal.shape[-1])).copy()
        elif self.spec.masked:
            raise UserError("This policy was trained with action masks. Call act(observation, mask=...).")
        parts = self.act_on([leaf[None] if single else leaf for leaf in leaves], legal, rng)
        if by_name and isinstance(observation, Mapping):
            return self._named(parts, single)
        return nest(self.spec.actions, [part[0] for part in parts] if single else parts)

    def outside_range(self, observation: Any) -> Any:
        """The observations that lie outside what the log held, each with the log's lowest and highest value, or with
        its categories. It is empty if all lie inside. A batch gets a list of these."""
        if self.spec.logged_range is None:
            raise UserError("This policy has no record of a log's range. It gets one when it is trained on a log.")
        leaves = self._split(observation, None)[0]
        single = self._is_single(leaves)
        vectors = self.codec.encode([leaf[None] if single else leaf for leaf in leaves], None).vector.numpy()
        low, high = np.array(self.spec.logged_range, np.float32)
        outside = (vectors < low) | (vectors > high)
        found: list[dict[str, Any]] = [{} for _ in vectors]
        for signal in self._signals["observation"] if outside.any() else ():
            for row in np.flatnonzero(outside[:, signal.column : signal.column + len(signal.choices or [0])].any(1)):
                found[row][signal.name] = logged_values(self.spec, signal)
        return found[0] if single else found

    def act_on(self, leaves: list[np.ndarray], legal: np.ndarray | None, rng: Any = None) -> list[np.ndarray]:
        """For a batch that has been checked."""
        rows, rng = len(leaves[0]), rng or (self._own_rng if self.actor.always_samples else None)
        return self.act_with(leaves, legal, None if rng is None else exploration_noise(self.spec, rng, rows))

    @torch.no_grad()
    def act_with(self, leaves: list[np.ndarray], legal: np.ndarray | None, draw: np.ndarray | None) -> list[np.ndarray]:
        rows, noise = len(leaves[0]), None if draw is None else torch.from_numpy(draw)[None]
        observation = each(lambda x: x[None], self.codec.encode(leaves, legal))
        action, state = self.actor.forward(observation, self._state_for(rows), noise)
        self._state = self.actor.remember(state, action)
        return self.codec.unpack(action[0].numpy())

    @cached_property
    def _signals(self) -> dict[str, list[Signal]]:
        return {role: signals(self.spec, role) for role in ("observation", "action")}

    @cached_property
    def _row_reader(self) -> "RowReader":
        if not self.spec.names:
            raise UserError(
                "This policy has no record of column names, so give the observation as an array. It gets one when it "
                "is trained on a log with one value in each column."
            )
        from lightsac.policy.named_rows import RowReader  # acting on arrays needs no SQL

        return RowReader(self.spec)

    def _split(self, observation: Any, mask: Any) -> tuple[list[np.ndarray], np.ndarray | None, bool]:
        """The arrays, the flat mask, and whether they were given by name."""
        if by_name := self._is_by_name(observation):
            row = dict(observation.items())
            leaves, flags = self._row_reader.read(row)
            mask = row.get(MASK_KEY, flags) if mask is None else mask
            observation = nest(self.spec.observations, leaves)
        leaves, legal = self.codec.split(observation, mask)
        return [like(leaf, HOST) for leaf in leaves], like(legal, HOST), by_name

    def _is_by_name(self, observation: Any) -> bool:
        if hasattr(observation, "iloc"):  # pandas, whose labels would else be dropped in silence
            return bool(self.spec.names) and any(map(self._row_reader.knows, observation.keys()))
        if not isinstance(observation, Mapping):
            return False
        if not self.spec.names:
            return not self.spec.observations[0].path and MASK_KEY not in observation
        try:
            leaves = self.codec.split(observation)[0]
        except UserError:
            return True
        parts = zip(self.spec.observations, (like(leaf, HOST) for leaf in leaves), strict=True)
        return any(leaf.dtype.kind in "OU" or leaf.ndim < len(part.shape) for part, leaf in parts)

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

    def _is_single(self, leaves: list[np.ndarray]) -> bool:
        single = leaves[0].shape == self.spec.observations[0].shape
        for part, leaf in zip(self.spec.observations, leaves, strict=True):
            name = part.name("observation")
            if leaf.shape != (part.shape if single else (*leaves[0].shape[:1], *part.shape)):
                raise UserError(f"The {name} has shape {leaf.shape}. Give {part.shape}, or a batch of those.")
            if leaf.dtype.kind not in ("u" if part.kind == "image" else "biuf"):
                wanted = "uint8 pixels" if part.kind == "image" else "numbers"
                raise UserError(f"The {name} holds {leaf.dtype}. Give {wanted}.")
            if not np.isfinite(leaf).all():
                raise UserError(f"The {name} holds NaN or infinity, so there is no action for it.")
            if part.sizes:
                choice = leaf.reshape(-1, len(part.sizes)) - np.array(part.low)
                if ((choice < 0) | (choice >= part.sizes) | (choice % 1 != 0)).any():
                    raise UserError(f"The {name} is {leaf}, which is not among its {part}.")
        return single
