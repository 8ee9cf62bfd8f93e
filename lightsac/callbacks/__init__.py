"""The callbacks that the command line runs with. Each also works alone, with a plain Trainer."""

from lightsac.callbacks.checkpoint import Checkpoint
from lightsac.callbacks.health import HealthCheck
from lightsac.callbacks.progress import Progress
from lightsac.callbacks.stop import StopOnSignal
from lightsac.loop.schedule import StepSchedule

__all__ = ["Checkpoint", "HealthCheck", "Progress", "StepSchedule", "StopOnSignal"]
