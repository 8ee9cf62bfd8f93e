"""The one way in which training, evaluation and recording step environments."""

from typing import Any, NamedTuple, Protocol

from lightsac.core.arrays import Array
from lightsac.core.spec import Spec


class Reading(NamedTuple):
    """An observation of every environment, copied and checked. Each array has a leading axis over them."""

    leaves: list[Array]  # in the task's units, in the order of `Spec.observations`
    mask: Array | None


class Outcome(NamedTuple):
    reading: Reading  # after the step, and before any reset
    reward: Array  # to learn from
    task_reward: Array  # to report: before any wrapper that only aids learning
    terminated: Array
    last: Array
    success: Array | None  # NaN where the environment does not say
    real: Array | None = None  # False where a batched simulator only reset
    lost: Array | None = None  # True where it reset before showing the final observation


class Environments(Protocol):
    count: int
    spec: Spec

    def observe(self) -> Reading:
        """What to act on. Episodes that have ended start anew here."""

    def step(self, actions: list[Array]) -> Outcome:
        """All of it happens or, after an error, none of it shows in `state_dict`."""

    def end_episodes(self) -> None: ...

    def rewind(self) -> None:
        """Back to before the first episode."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any], replay: bool) -> list[int]:
        """Returns the environments that could not be brought back, and start a new episode."""

    def close(self) -> None: ...
