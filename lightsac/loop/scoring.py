"""Where a policy is scored, and how. Training and every command that takes a saved run use these same functions."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from lightsac.core import randomness
from lightsac.core.errors import UserError
from lightsac.core.randomness import Use, derive
from lightsac.core.spec import Spec
from lightsac.datasets.dataset import Dataset
from lightsac.envs import episodes
from lightsac.envs.factory import EnvFactory, EnvSource
from lightsac.envs.interface import Environments
from lightsac.envs.separate import SeparateEnvs
from lightsac.loop.logged_task import FIX, logged_task, reference_returns
from lightsac.policy.trained import TrainedPolicy
from lightsac.settings.env import EnvSettings
from lightsac.settings.options import parse
from lightsac.settings.run import EvalSettings

Reference = tuple[float, float]  # the returns that score 0 and 100


@dataclass(frozen=True)
class Evaluation:
    """The task in which a policy is scored, and the scale of its normalised score."""

    task: EnvFactory | None = None
    reference: Reference | None = None
    why_no_reference: str | None = "no reference returns"


@dataclass(frozen=True)
class Score:
    summary: dict[str, float]  # return_mean and return_std, and normalized_score and success_rate where they exist
    returns: list[float]
    reset_seeds: list[int] | None  # a batched simulator's own resets take no seed


def task_of_run(env: EnvSource | EnvFactory | None, data: Dataset | None, required: bool) -> EnvFactory | None:
    """The one that `env` gives. Settings without an id go on top of the environment that the data names."""
    if env is None or (isinstance(env, Mapping | EnvSettings) and dict(env).get("id") is None and data is not None):
        settings = parse(EnvSettings, dict(env or {}), "env")
        return logged_task(data, settings, required or bool(settings.changed())) if data else None
    task = env if isinstance(env, EnvFactory) else EnvFactory(env)
    if data is not None:
        data.spec.require_same(task.spec, f"The dataset {data.log.id}", task.name, FIX)
    return task


def evaluation_of_run(
    task: EnvFactory | None, data: Dataset | None, spec: Spec, settings: EvalSettings, other: Any = None
) -> Evaluation:
    """`task` and `data` are what the run trains on. `other` is `eval.env`, as keys or as anything that makes one."""
    if other is not None and settings.episodes:
        task = changed_task(task, other)
    if task is None:
        return Evaluation()
    require_fit(spec, task, "the training task", "Evaluate in a task with the same observations and actions.")
    reference, why_none = reference_returns(data, task) if data else (None, "no reference returns")
    if not settings.episodes:  # the scale is kept for a later `lightsac evaluate`
        return Evaluation(None, reference, why_none)
    _refuse_normalising_in_evaluation_alone(spec, task)
    return Evaluation(task, settings.reference, None) if settings.reference else Evaluation(task, reference, why_none)


def evaluation_of_saved(
    policy: Spec, task: EnvFactory | Mapping[str, Any] | None, reference: Reference | None = None, other: Any = None
) -> Evaluation:
    """`task` is the one that a run was scored in, or its description. `other` changes it as `eval.env` would."""
    own = task if task is None or isinstance(task, EnvFactory) else EnvFactory({**task, "train_wrappers": ()})
    if own is None and other is None:
        raise UserError("The policy was saved without an environment that can be made again. Name one with --env ID.")
    chosen = own if other is None else changed_task(own, other)
    assert chosen is not None
    require_fit(policy, chosen, "the policy", "Name another with --env.")
    if own is not None and (chosen is own or (own.description() and own.description() == chosen.description())):
        return Evaluation(chosen, reference, None if reference else "no reference returns")
    _refuse_normalising_in_evaluation_alone(policy, chosen)
    return Evaluation(chosen, None, "it is another task")


def changed_task(task: EnvFactory | None, other: Any) -> EnvFactory:
    """An id or `env.` keys change `task`, whose wrappers stay. A function or an object stands for itself."""
    if isinstance(other, EnvFactory):
        return other
    keys = {"id": other} if isinstance(other, str) else other
    if not isinstance(keys, Mapping):
        return EnvFactory(other)
    if task is None and not keys.get("id"):
        raise UserError("There is no environment for these settings to change. Name one with env.id.")
    return EnvFactory(keys) if task is None else task.changed(keys)


def require_fit(trained: Spec, task: EnvFactory, whose: str, fix: str) -> None:
    """The bounds may differ, since `episodes.play` keeps each action inside the task's."""
    task.spec.require_same(trained, task.name, whose, fix, bounds=False)


def score(
    policy: TrainedPolicy,
    evaluation: Evaluation,
    seed: int,
    settings: EvalSettings,
    envs: Environments | None = None,
) -> Score:
    """Of greedy actions. `envs` are from `open_for_scoring`, for a caller that scores again and again."""
    assert evaluation.task is not None
    if envs is None:
        with closing(open_for_scoring(evaluation.task, policy.spec, seed)) as opened:
            return score(policy, evaluation, seed, settings, opened)
    count = settings.episodes
    if evaluation.task.copies_may_differ:  # each may be another task, so each counts the same
        count = -(-count // envs.count) * envs.count
    with randomness.isolated(derive(seed, Use.EVALUATION)), as_deployed():
        played = episodes.evaluate(envs, policy, count, settings.max_steps)
    seeds = [derive(seed, Use.EVALUATION, number) for number in range(count)]
    return Score(
        episodes.scores(played, evaluation.reference),
        [episode.earned for episode in played],
        seeds if isinstance(envs, SeparateEnvs) else None,
    )


def open_for_scoring(task: EnvFactory, trained: Spec, seed: int) -> Environments:
    with randomness.isolated(derive(seed, Use.EVALUATION)), as_deployed():
        return task.playing(trained, seed, Use.EVALUATION, every_copy=True)


def _refuse_normalising_in_evaluation_alone(trained: Spec, task: EnvFactory) -> None:
    if task.spec.normalize and not trained.normalize:
        raise UserError(
            f"{task.name} has NormalizeObservation only in evaluation, so the policy would meet other values than "
            "it was trained on. Name the task without it in env.id, and set algo.normalize_observations=true."
        )


@contextmanager
def as_deployed() -> Iterator[None]:
    """In float32, whatever the precision of training."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_default_dtype(dtype)
