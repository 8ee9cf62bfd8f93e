"""The `replay.` and `apex.` keys."""

from typing import Literal

from pydantic import model_validator

from lightsac.settings.options import Count, Fraction, NonNegative, Options, Positive, Whole


class ReplaySettings(Options):
    capacity: Count = 1_000_000
    """The most steps that the replay buffer holds, for each seed. A shorter run takes only what it needs."""
    prioritized: bool = False
    """Samples steps in proportion to their TD error (arXiv:1511.05952)."""
    priority_exponent: NonNegative = 0.6
    """The power of the TD error in a priority."""
    beta: Fraction = 0.4
    """The exponent of the importance weights at the start."""
    final_beta: Fraction = 1.0
    """That exponent at the end of the run."""
    hindsight: Literal["future", "final", "episode"] | None = None
    """Gives four rows in five a goal that their episode reached: later, last or at any time (arXiv:1707.01495)."""

    @model_validator(mode="after")
    def _priorities_are_on(self) -> "ReplaySettings":
        if not self.prioritized:
            self.refuse("priority_exponent", "beta", "final_beta", because="without prioritized=true")
        return self


class ApexSettings(Options):
    remote: Whole = 0
    """How many of the workers you start yourself, with `lightsac worker`."""
    address: str = "127.0.0.1:0"
    """Where the learner listens. Port 0 picks a free one."""
    chunk: Count = 50
    """The steps of each environment between two refreshes of a worker's weights."""
    timeout: Positive = 120
    """The seconds that a worker may stay silent, also before its first chunk."""
