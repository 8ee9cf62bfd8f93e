"""A log as the tensors that fitted Q evaluation needs, and what a policy would have done in it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lightsac.core.batch import Observation, each
from lightsac.core.errors import UserError
from lightsac.datasets.dataset import Dataset, take
from lightsac.nets.normaliser import Normaliser
from lightsac.policy import TrainedPolicy
from lightsac.replay.returns import returns_to_go

HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Choices:
    """A policy's greedy actions, row by row."""

    now: Tensor
    next: Tensor


class Evidence:
    def __init__(self, data: Dataset) -> None:
        held_out = data.held_out(HELD_OUT_SHARE)
        if not held_out.any():
            raise UserError(f"{data.log.id} has one episode. Ranking policies needs at least two, and better 50.")
        self.data, self.rows = data, np.flatnonzero(data.usable)
        steps = each(lambda *pieces: torch.cat(pieces), *data.chunks(np.ones(data.episodes, bool)))
        normaliser = Normaliser(data.spec.vector_size, enabled=True)
        normaliser.update(steps.observation.vector[None])
        self.observation, self.next_observation = (
            side._replace(vector=normaliser(side).vector.view_as(side.vector))
            for side in (steps.observation, steps.next_observation)
        )
        self.action, self.reward, self.terminated, self.last = (
            steps.action,
            steps.reward,
            steps.terminated,
            steps.last,
        )
        self.episode = torch.from_numpy(data.episode[self.rows])
        self.held_out = torch.from_numpy(held_out)[self.episode]
        self.starts = (self.held_out & self.last.roll(1)).nonzero()[:, 0]  # one per held-out episode

    def logged_returns(self, gamma: float) -> Tensor:
        return returns_to_go(self.reward, self.last, self.terminated, gamma)[self.starts]

    def choices_of(self, policy: TrainedPolicy) -> Choices:
        """Asked with raw observations, so that the policy's own scalers apply."""
        codec, log = self.data.codec, self.data.log

        def actions(observations: object, ignored: np.ndarray) -> Tensor:
            pieces = []
            for rows in np.array_split(self.rows, len(self.rows) // 4096 + 1):
                raw = take(observations, rows)
                mask = codec.split(raw)[1]
                pieces.append(
                    codec.encode_actions(policy.act(raw, None if mask is None else mask | ignored[rows, None]))
                )
            return torch.cat(pieces)

        # Nothing follows a true ending, and its mask may be empty.
        return Choices(
            actions(log.observation, np.zeros(len(log), bool)), actions(log.next_observation, log.terminated)
        )


def at(observation: Observation, rows: Tensor) -> Observation:
    return each(lambda x: x[rows][None], observation)
