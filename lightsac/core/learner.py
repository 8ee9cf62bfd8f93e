"""The protocol through which DataModules, workers and the run's supervisor meet an algorithm."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from lightsac.core.batch import Batch
from lightsac.core.spec import Spec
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
    returns_to_go: bool = False
    best_episodes: float = 1.0  # the share of a log's episodes to keep, best first
    rollout: Rollout | None = None  # set by on-policy algorithms


class Learner(Protocol):
    spec: Spec
    runs: int  # seeds trained together
    updates: int
    progress: float  # from 0 to 1, for schedules
    last_td_error: Tensor | None
    normaliser: Any

    @property
    def sampling(self) -> Sampling: ...

    @property
    def actor(self) -> Any: ...

    def state_dict(self) -> dict[str, Tensor]: ...

    def require(self, *features: str) -> None: ...

    def reward_streams(self, reward: Tensor, steps: Callable[[], Batch]) -> Tensor: ...

    def prepare(self, batch: Batch) -> Batch: ...

    def td_error(self, batch: Batch) -> Tensor | None: ...
