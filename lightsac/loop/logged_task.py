"""The environment in which a dataset was made, and whether its reference returns hold for a task."""

from lightsac.core.errors import UserError, notice
from lightsac.datasets.dataset import Dataset
from lightsac.datasets.log import Log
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
    if log.env is None or not task.is_named or not registry.is_same_task(log.env, task.source):
        return None, f"the reference returns were not made in {task.name}"
    made_with = _time_limit_of_references(log, log.env)
    if task.settings.kwargs and task.settings.kwargs != {"max_episode_steps": made_with}:
        return None, "the reference returns were made without env.kwargs"
    if task.wrappers["wrappers"] or task.settings.action_repeat > 1:
        key = "wrappers" if task.wrappers["wrappers"] else "action_repeat"
        return None, f"the reference returns were made without env.{key}"
    limit = task.settings.kwargs.get("max_episode_steps", registry.time_limit(task.source))
    if limit != made_with:
        return None, f"the time limit is {limit}, and the reference returns were made with {made_with}"
    return log.reference, None


def _time_limit_of_references(log: Log, env: str) -> int | None:
    """The episodes themselves are believed first, then the dataset's description, and then the registered task."""
    described, registered = registry.time_limit(env), registry.time_limit(registry.name_of(env))
    lengths = log.episode_lengths()
    longest = int(lengths.max())
    was_cut = ~log.terminated[log.last]
    was_cut[-1] &= lengths[-1] == longest  # or else it ends only because the log does
    if was_cut.sum() > 1 and (lengths[was_cut] == longest).all():
        lacks_a_last_step = described is not None and described >= 100 and longest == described - 1  # as D4RL's do
        return described if lacks_a_last_step else longest
    if described is not None and longest > described:
        return registered or described
    return described
