"""The one place that turns a config into a model and a DataModule."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

import torch

from lightsac.algos.base import Algorithm
from lightsac.cluster.apex import ApexDataModule
from lightsac.core import checkpoint as checkpoints
from lightsac.core.errors import UserError, notice
from lightsac.core.randomness import Use, derive
from lightsac.core.spec import Spec
from lightsac.core.targets import locate
from lightsac.datasets.dataset import Dataset
from lightsac.datasets.sources import minari
from lightsac.envs.factory import EnvFactory
from lightsac.loop.datamodule import DataModule
from lightsac.loop.logged_task import FIX, logged_task, reference_returns
from lightsac.loop.offline import OfflineDataModule
from lightsac.loop.online import ReplayDataModule
from lightsac.policy import stored
from lightsac.policy.names import names_fit
from lightsac.run.config import Config, source_arguments
from lightsac.run.record import RunDescription
from lightsac.run.transfer import fit_to_log, transfer
from lightsac.settings.options import parse


@dataclass(frozen=True)
class Parts:
    model: Algorithm
    data: DataModule
    about: RunDescription


def dataset(
    config: Config,
    task: EnvFactory | None = None,
    began_with: dict[str, Any] | None = None,
    trained: Spec | None = None,
) -> Dataset:
    """`began_with` is the identity of the data that a run has already been trained on."""
    assert config.data is not None
    task = task or (EnvFactory(config.env) if config.env.id else None)
    source, given = locate(config.data, "data")
    arguments = {key: x for key, x in parse(source_arguments(source), given, "data") if key not in ("mix", "holdout")}
    if "spaces" in inspect.signature(source).parameters:
        arguments["spaces"] = task.spaces if task else None
    if began_with and source is minari.load and arguments["source"] == "auto":  # whatever the network does today
        arguments["source"] = "stand-in" if began_with["source"] == "local" else "published"
    return Dataset(source(**arguments), trained)


def model(config: Config, spec: Spec, seed: int) -> Algorithm:
    torch.manual_seed(derive(seed, Use.WEIGHTS))
    built = config.algorithm(spec, **config.settings)
    built.compile_mode = config.compile
    return built


def parts(config: Config, processes: int, saved: dict[str, Any] | None = None) -> Parts:
    """`saved` describes a run that has begun. It needs nothing more of its `init_from`, which may have moved since."""
    seeds, task = list(config.seeds or [config.seed]), EnvFactory(config.env) if config.env.id else None
    source = checkpoints.read_one_run(config.init_from) if config.init_from and not saved else None
    trained = Spec.from_dict(saved["spec"]) if saved else _spec_of(source) if source else None
    log = dataset(config, task, saved and saved["run"]["dataset"], trained) if config.data else None
    if trained and config.init_from and log is not None and _has_no_environment(config, log):
        log = log.read_as(trained)
    if log is not None and task is not None:
        log.spec.require_same(task.spec, f"The dataset {log.log.id}", task.name, FIX)
    elif log is not None and (config.acts or config.eval.episodes or config.env.changed()):
        task = logged_task(log, config.env, required=config.acts or bool(config.env.changed()))
    data = _data_module(config, task, log, seeds)
    reference, why_none = reference_returns(log, task) if log and task else (None, "no reference returns")
    data.evaluate_in(task, reference)
    learner = _learner(config, data, trained, source)
    data.check(learner, processes)
    learner.configure_optimizers()  # so that a bad optimiser is refused now
    stored.actor_from(learner.weights_of(0))  # and a policy that could not be loaded again
    scored_in = data.evaluator.task
    if scored_in is None and (
        config.wandb.video or (config.eval.episodes and config.eval.changed("episodes", "reference"))
    ):
        raise UserError(
            "eval.episodes, eval.reference and wandb.video need an environment. Add env.id=..., or leave them out."
        )
    name, topic = config.algo["name"], log.log.id if log else task.name if task else ""
    about = RunDescription(
        algo=name,
        task=scored_in or task,
        dataset=log.identity() if log else None,
        reference=data.evaluator.reference,
        why_no_reference=None if data.evaluator.reference else why_none or "eval.env is another task",
        unit=data.unit,
        group=f"{name}-{topic[-60:]}-{config.fingerprint()}",
    )
    return Parts(learner, data, about)


def _learner(config: Config, data: DataModule, trained: Spec | None, source: dict[str, Any] | None) -> Algorithm:
    log, spec = data.dataset, data.spec.with_images_of(trained)
    if log is not None:  # online, the spec is the environment's
        spec = replace(spec, names=log.spec.names, logged_range=log.spec.logged_range)
    elif trained and (names := trained.names) and names_fit(names, spec):
        spec = replace(spec, names=names)
    models = [model(config, spec, seed) for seed in data.seeds]
    if config.init_from and source:
        later_log = log if log is not None and _has_no_environment(config, log) else None
        for fresh in models:
            left_out = transfer(source, fresh, config.init_from, same_bounds=later_log is None)
            notes = fit_to_log(_spec_of(source), fresh, later_log, config.init_from) if later_log else []
        if left_out:
            notes.append(
                f"{config.init_from} has nothing that fits {', '.join(left_out)}; those start from new weights."
            )
        for note in notes:
            notice(note)
    learner = Algorithm.stack(models) if len(models) > 1 else models[0]
    # Named here, because an offline DataModule knows nothing of workers.
    learner.require([*data.features(), *["workers"] * bool(config.workers), *["compile"] * (config.compile is True)])
    return learner


def _has_no_environment(config: Config, log: Dataset) -> bool:
    """One would fix the order of the columns and the bounds. Without it, a log gives way to its `init_from`."""
    return config.env.id is None and log.log.env is None


def _spec_of(checkpoint: dict[str, Any]) -> Spec:
    return Spec.from_dict(checkpoint["hyper_parameters"]["spec"])


def _data_module(config: Config, task: EnvFactory | None, log: Dataset | None, seeds: list[int]) -> DataModule:
    shared: dict[str, Any] = {"steps": config.steps, "seed": seeds, "eval": config.eval.model_dump()}
    replay = dict(config.replay)
    if not config.acts:
        assert log is not None and config.data is not None
        scored = task or (config.eval.episodes and config.eval.env)
        holdout = config.data["holdout"] if config.data["holdout"] is not None else 0.0 if scored else 0.1
        return OfflineDataModule(log, holdout=holdout, replay=replay, **shared)
    assert task is not None
    shared |= {"learning_starts": config.learning_starts, "data": log, "mix": config.data and config.data["mix"]}
    if not config.workers:
        return ReplayDataModule(task, replay=replay, **shared)
    shared |= {"workers": config.workers, "apex": config.apex, "folder": config.run_dir}
    return ApexDataModule(task, replay=replay | {"prioritized": True}, fingerprint=config.fingerprint(), **shared)
