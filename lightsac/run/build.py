"""The one place that turns a config into a model and a DataModule."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from lightsac.algos.base import Algorithm
from lightsac.algos.stacking import stack_jobs
from lightsac.cluster.apex import ApexDataModule
from lightsac.core import checkpoint as checkpoints
from lightsac.core import randomness, secrets, targets
from lightsac.core.errors import UserError, notice
from lightsac.core.randomness import Use, derive
from lightsac.core.results import CodeRecord
from lightsac.core.spec import Spec
from lightsac.core.targets import find, locate
from lightsac.datasets.dataset import Dataset
from lightsac.datasets.feature_names import named_as
from lightsac.envs.factory import EnvFactory
from lightsac.loop.datamodule import DataModule
from lightsac.loop.offline import OfflineDataModule
from lightsac.loop.online import ReplayDataModule
from lightsac.loop.scoring import changed_task
from lightsac.policy import stored
from lightsac.policy.names import names_fit
from lightsac.run import code
from lightsac.run.config import Config
from lightsac.run.configured_log import configured_log
from lightsac.run.launch import Objects
from lightsac.run.record import RunDescription
from lightsac.run.transfer import fit_to_log, transfer
from lightsac.settings.env import EnvSettings


@dataclass(frozen=True)
class Parts:
    model: Algorithm
    data: DataModule
    about: RunDescription


def task_of(config: Config, objects: Objects) -> EnvFactory | None:
    """The environment that the run itself names, or was given."""
    if not config.has_env:
        return None
    source = config.env.id if objects.env is None else objects.env
    return EnvFactory(dict(config.env) | {"id": source} | objects.wrappers)


def task_of_objects(config: Config, objects: Objects) -> EnvFactory | None:
    """The one that the run is scored in."""
    task = task_of(config, objects)
    if objects.eval_env is not None:
        return changed_task(task, objects.eval_env)
    return changed_task(task, config.eval.env.model_dump(exclude_none=True)) if config.eval.env else task


def dataset(
    config: Config,
    task: EnvFactory | None = None,
    began_with: dict[str, Any] | None = None,
    trained: Spec | None = None,
    objects: Objects | None = None,
) -> Dataset:
    """`began_with` is the identity of the data that a run has already been trained on."""
    assert config.data is not None
    secrets.require_known(config.data, "data")
    objects = objects or Objects()
    source = locate(config.data, "data")[0]
    takes_spaces = objects.data is not None or "spaces" in inspect.signature(source).parameters
    if takes_spaces and task is None and (objects.env is not None or config.env.id):
        task = task_of(config, objects)
    spaces = {"spaces": task.spaces if task else None} if takes_spaces else {}
    return Dataset(configured_log(config, spaces, began_with, trained, objects.data), trained)


def spec_in(saved: dict[str, Any] | None) -> Spec | None:
    return Spec.from_dict(saved["spec"]) if saved else None


def saved_model(checkpoint: dict[str, Any]) -> Algorithm:
    kind = find(checkpoint["lightsac"]["policy"]["algorithm"], "The run's algorithm", Algorithm)
    wanted = {"spec", *kind.Settings.model_fields}
    with randomness.isolated(0), targets.from_file():  # the first weights are thrown away
        built = kind(**{key: value for key, value in checkpoint["hyper_parameters"].items() if key in wanted})
    built.on_load_checkpoint(checkpoint)
    built.load_state_dict(checkpoint["state_dict"])
    return built.eval()


def model(config: Config, spec: Spec, seed: int) -> Algorithm:
    torch.manual_seed(derive(seed, Use.WEIGHTS))
    built = config.algorithm(spec, **config.settings)
    built.compile_mode = config.compile
    built.hparams.update(config.concealed(dict(built.hparams)))  # loggers get these
    return built


def parts(
    config: Config,
    processes: int,
    saved: dict[str, Any] | None = None,
    objects: Objects | None = None,
    jobs: Sequence[Config] = (),
) -> Parts:
    """`saved` describes a run that has begun. It needs nothing more of its `init_from`, which may have moved since.

    `jobs` are those of a sweep that train together. They differ from `config` only in seeds and numbers.
    """
    objects = objects or Objects()
    objects.require(config.objects, config.run_dir)
    secrets.require_known(secrets.revealed(config.plain()) if config.workers else config.model_dump())
    seeds = [job.seed for job in jobs] or list(config.seeds or [config.seed])
    task = task_of(config, objects)
    source = checkpoints.read_one_run(config.init_from) if config.init_from and not saved else None
    if source and task:
        source["hyper_parameters"]["spec"] = named_as(_spec_of(source), task.spec).to_dict()
    trained = _spec_of(source) if source else spec_in(saved)
    log = dataset(config, task, saved and saved["run"]["dataset"], trained, objects) if config.data else None
    if trained and config.init_from and log is not None and _has_no_environment(config, log):
        log = log.read_as(trained)
    observed = log or task
    for own in jobs or [config]:
        own.follow_the_job(observed.spec if observed else None, len(log.log) if log else None)
        if observed and not saved:
            own.settle_images(observed.spec.with_images_of(trained))
    data = _data_module(config, task or config.env, log, seeds, objects)
    task, evaluation = data.task, data.evaluator.evaluation
    learner = _learner(config, jobs, data, trained, source)
    data.check(learner, processes)
    learner.configure_optimizers()  # so that a bad optimiser is refused now
    stored.actor_from(learner.weights_of(0))  # and a policy that could not be loaded again
    scored_in = evaluation.task
    if scored_in is None and (
        config.wandb.video or (config.eval.episodes and config.eval.changed("episodes", "reference"))
    ):
        raise UserError(
            "eval.episodes, eval.reference and wandb.video need an environment. Add env.id=..., or leave them out."
        )
    about = RunDescription(
        algo=config.algo["name"],
        task=scored_in or task,
        dataset=log.identity() if log else None,
        reference=evaluation.reference,
        why_no_reference=evaluation.why_no_reference,
        code=code.continued(_code_in(saved), code.code_of(config, objects)),
        unit=data.unit,
        group=group_of(config, data),
    )
    return Parts(learner, data, about)


def group_of(config: Config, data: Any) -> str:
    topic = data.dataset.log.id if data.dataset else data.task.name if data.task else ""
    return f"{config.algo['name']}-{topic[-60:]}-{config.fingerprint()}"


def _learner(
    config: Config, jobs: Sequence[Config], data: DataModule, trained: Spec | None, source: dict[str, Any] | None
) -> Algorithm:
    log, spec = data.dataset, data.spec.with_images_of(trained)
    if log is not None:  # online, the spec is the environment's
        spec = spec.with_record_of(log.spec)
    elif trained and (names := trained.names) and names_fit(names, spec):
        spec = replace(spec, names=names)
    configs = jobs or [config] * len(data.seeds)
    models = [model(own, spec, seed) for own, seed in zip(configs, data.seeds, strict=True)]
    if config.init_from and source:
        later_log = log if log is not None and _has_no_environment(config, log) else None
        for fresh, own in zip(models, configs, strict=True):
            left_out = transfer(source, fresh, config.init_from, later_log is None, own.typed)
            notes = fit_to_log(_spec_of(source), fresh, later_log, config.init_from) if later_log else []
        if left_out:
            notes.append(
                f"{config.init_from} has nothing that fits {', '.join(left_out)}; those start from new weights."
            )
        for note in notes:
            notice(note)
    stacked = stack_jobs if jobs else Algorithm.stack
    learner = stacked(models) if len(models) > 1 else models[0]
    # Named here, because an offline DataModule knows nothing of workers.
    features = data.features()
    if config.workers:
        features.append("workers")
    learner.require(features)
    return learner


def _has_no_environment(config: Config, log: Dataset) -> bool:
    """One would fix the order of the columns and the bounds. Without it, a log gives way to its `init_from`."""
    return not config.has_env and log.log.env is None


def _spec_of(checkpoint: dict[str, Any]) -> Spec:
    return Spec.from_dict(checkpoint["hyper_parameters"]["spec"])


def _code_in(saved: dict[str, Any] | None) -> CodeRecord | None:
    recorded = saved and saved["run"].get("code")
    return CodeRecord(**recorded) if recorded else None


def _data_module(
    config: Config, task: EnvFactory | EnvSettings, log: Dataset | None, seeds: list[int], objects: Objects
) -> OfflineDataModule | ReplayDataModule:
    evaluation = config.eval.model_dump()
    if objects.eval_env is not None:
        evaluation["env"] = objects.eval_env
    shared: dict[str, Any] = {"steps": config.steps, "seed": seeds, "eval": evaluation}
    replay = dict(config.replay)
    if not config.acts:
        assert log is not None and config.data is not None
        return OfflineDataModule(log, task=task, holdout=config.data["holdout"], replay=replay, **shared)
    shared |= {"learning_starts": config.learning_starts, "data": log, "mix": config.data and config.data["mix"]}
    if not config.workers:
        return ReplayDataModule(task, replay=replay, **shared)
    shared |= {"workers": config.workers, "apex": config.apex, "folder": config.run_dir}
    return ApexDataModule(task, replay=replay | {"prioritized": True}, fingerprint=config.fingerprint(), **shared)
