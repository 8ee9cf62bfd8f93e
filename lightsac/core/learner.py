"""What DataModules, workers and the replay buffer may ask of an algorithm. They never write into it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from lightsac.core.arrays import Array
from lightsac.core.batch import Batch, Steps
from lightsac.core.spec import Spec
from lightsac.settings.job import Job
from lightsac.settings.net import Net


@dataclass(frozen=True)
class Rollout:
    steps: int
    epochs: int
    gae_lambda: float
    assess: Callable[[Batch], tuple[Tensor, Tensor, Tensor]]  # log π(a|s), V(s), V(s′)


@dataclass(frozen=True)
class Sampling:
    """What an algorithm wants its batches to be."""

    batch_size: int
    net: Net
    gammas: tuple[float, ...]  # one per reward stream
    ignore_done: tuple[bool, ...]
    n_steps: tuple[int, ...] = (1,)
    steps_per_update: float = 1.0
    experience: bool = False  # learned rewards train on single steps
    demonstrations: bool = False
    extras: tuple[str, ...] = ()  # "return_to_go", "next_action", "taken"
    observes: bool = False  # it keeps statistics of the steps that are stored
    best_episodes: float = 1.0  # the share of a log's episodes to keep, best first
    rollout: Rollout | None = None  # set by on-policy algorithms

    def of_chunks(self, chunk: int) -> "Sampling":
        """Each row then holds that many actions as one, with their rewards and the observation after them."""
        return self if chunk == 1 else replace(self, n_steps=(chunk,), extras=(*self.extras, "taken"))


class Learner(Protocol):
    spec: Spec
    runs: int  # seeds trained together

    @property
    def updates(self) -> int: ...

    @property
    def sampling(self) -> Sampling: ...

    @property
    def actor(self) -> Any: ...

    def state_dict(self) -> dict[str, Tensor]: ...

    def require(self, features: Collection[str]) -> None: ...

    def follow_the_job(self, given: Job) -> None: ...

    def observe(self, steps: Steps) -> None: ...

    def observe_log(self, vectors: Iterable[Tensor]) -> None: ...

    def observe_rewards(self, rewards: Array) -> None: ...

    def observe_returns(self, returns: np.ndarray | None) -> None: ...

    def actor_of(self, run: int) -> Any: ...

    def noise_duration(self, rng: np.random.Generator) -> int: ...

    def reward_streams(self, reward: Tensor, steps: Callable[[], Batch]) -> Tensor: ...

    def prepare(self, batch: Batch) -> Batch: ...

    def td_error(self, batch: Batch) -> Tensor | None: ...
