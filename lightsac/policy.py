"""A trained policy on its own: raw observations in, actions in the task's units out."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightsac.core import checkpoint as checkpoints
from lightsac.core.batch import each
from lightsac.core.codec import Codec, nest
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.nets.actor import Actor
from lightsac.nets.heads import Policy
from lightsac.nets.normaliser import Normaliser
from lightsac.settings.net import Net
from lightsac.settings.options import parse


def load_policy(run: str | Path) -> "TrainedPolicy":
    """From a run's folder (its last checkpoint) or a .ckpt file. Needs neither the data nor the environment."""
    return TrainedPolicy(checkpoints.read_one_run(run))


def exploration_noise(spec: Spec, rng: np.random.Generator, rows: int) -> np.ndarray:
    """What `ActionDistribution.choose` takes."""
    normal = rng.standard_normal((rows, spec.continuous), np.float32)
    if not spec.branches:
        return normal
    return np.concatenate([normal, rng.gumbel(size=(rows, sum(spec.branches)))], 1, dtype=np.float32)


class TrainedPolicy:
    def __init__(self, checkpoint: dict[str, Any]) -> None:
        settings = checkpoint["hyper_parameters"]
        self.spec, net = Spec.from_dict(settings["spec"]), parse(Net, settings["net"], "net")
        with torch.random.fork_rng(devices=[]):  # initial weights are thrown away
            policy = Policy(self.spec, net, checkpoint["lightsac"]["policy_form"])
        normaliser = Normaliser(self.spec.vector_size, settings["normalize_observations"])
        self.actor = Actor(self.spec, net, normaliser, policy).eval().requires_grad_(False)
        self.actor.load_state_dict({key: checkpoint["state_dict"][key] for key in self.actor.state_dict()})
        self.codec = Codec(self.spec)
        self._state: Tensor | None = None

    def reset(self, rows: Any = None) -> None:
        """Forget the episode: call it when one starts. With a batch, `rows` picks those that start anew."""
        if rows is None or self._state is None:
            self._state = None
        else:
            self._state[0, rows] = 0

    @torch.no_grad()
    def act(self, observation: Any, mask: Any = None, rng: np.random.Generator | None = None) -> Any:
        """The greedy action for one observation or a batch; with `rng`, a draw from the policy."""
        leaves, legal = self.codec.split(observation, mask)
        single = self._is_single(leaves)
        rows = 1 if single else len(leaves[0])
        if legal is not None:
            self.codec.require_a_legal_action(legal)
            legal = np.broadcast_to(legal, (rows, legal.shape[-1])).copy()
        elif self.spec.masked:
            raise UserError("This policy was trained with action masks. Call act(observation, mask=...).")
        encoded = self.codec.encode([leaf[None] if single else leaf for leaf in leaves], legal)
        distribution, state = self.actor.look(each(lambda x: x[None], encoded), self._state_for(rows))
        noise = None if rng is None else torch.from_numpy(exploration_noise(self.spec, rng, rows))[None]
        action = distribution.choose(noise)
        self._state = self.actor.remember(state, action)
        parts = [leaf.numpy() for leaf in self.codec.unpack(action[0])]
        return nest(self.spec.actions, [part[0] for part in parts] if single else parts)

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
            if part.sizes:
                choice = leaf.reshape(-1, len(part.sizes)) - np.array(part.low)
                if ((choice < 0) | (choice >= part.sizes) | (choice % 1 != 0)).any():
                    raise UserError(f"The {name} is {leaf}, which is not among its {part}.")
        return single
