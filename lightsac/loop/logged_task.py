"""The environment in which a dataset was made, and whether its reference returns hold for a task."""

from lightsac.core.errors import UserError, notice
from lightsac.datasets.dataset import Dataset
from lightsac.envs import registry
from lightsac.envs.factory import EnvFactory
from lightsac.settings.env import EnvSettings

AS_LOGGED = EnvSettings()
FIX = "Name the environment that made the data, with the same env.kwargs and env.wrappers."


def logged_task(data: Dataset, settings: EnvSettings = AS_LOGGED, required: bool = False) -> EnvFactory | None:
    """The environment that the data names, with `settings` on top."""
    if data.log.env is None:
        if required:
            raise UserError(f"{data.log.id} names no environment, and these settings need one. Add env.id=...")
        return None
    task = EnvFactory(dict(settings) | {"id": data.log.env})
    try:
        spec = task.spec
    except UserError as error:
        if required:
            raise
        notice(f"The data's environment is not available, so the policy is scored on held-out episodes. {error}")
        return None
    data.spec.require_same(spec, f"The dataset {data.log.id}", task.name, FIX)
    return task


def reference_returns(data: Dataset, task: EnvFactory) -> tuple[tuple[float, float] | None, str | None]:
    """The returns that score 0 and 100, or why there are none. They hold only for the task that they were made in."""
    log = data.log
    if log.reference is None:
        return None, "no reference returns"
    if log.env is None or registry.name_of(log.env) != task.name:
        return None, f"the reference returns were not made in {task.name}"
    if changed := task.settings.changed("kwargs", "wrappers", "action_repeat"):
        return None, f"the reference returns were made without env.{changed[0]}"
    limits = registry.time_limits(log.env, task.source)
    if len(set(limits)) > 1:
        return None, f"the time limit is {limits[-1]}, and the reference returns were made with {limits[0]}"
    return log.reference, None
