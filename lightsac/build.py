"""The one place that turns a config into objects."""

import inspect
from dataclasses import dataclass
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.plugins.environments import SLURMEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from lightsac.algos.base import Algorithm
from lightsac.algos.transfer import transfer
from lightsac.config import Config, source_arguments
from lightsac.core import checkpoint as checkpoints
from lightsac.core.errors import UserError, did_you_mean, notice
from lightsac.core.randomness import Use, derive
from lightsac.core.spec import Spec
from lightsac.data.apex import ApexDataModule
from lightsac.data.feed import Feed
from lightsac.data.offline import OfflineDataModule
from lightsac.data.online import ReplayDataModule
from lightsac.datasets.dataset import Dataset
from lightsac.envs.make import Task
from lightsac.run.record import Subject
from lightsac.settings.options import locate, parse

# The Trainer arguments that mean the same here as anywhere, and what stands in for some of the others.
TRAINER_KEYS = (
    "accelerator",
    "devices",
    "num_nodes",
    "strategy",
    "precision",
    "deterministic",
    "benchmark",
    "profiler",
    "detect_anomaly",
)
INSTEAD = {
    "max_steps": "steps",
    "max_epochs": "steps",
    "gradient_clip_val": "algo.max_grad_norm",
    "accumulate_grad_batches": "algo.batch_size",
    "log_every_n_steps": "log.every",
    "val_check_interval": "eval.every",
    "logger": "logger",
    "default_root_dir": "run_dir",
}
PRECISIONS = ("32-true", "bf16-mixed", "16-mixed", "64-true")


@dataclass(frozen=True)
class Parts:
    model: Algorithm
    feed: Feed
    subject: Subject


def trainer(config: Config) -> Trainer:
    arguments = dict(config.trainer)
    for key in arguments.keys() - TRAINER_KEYS:
        if key not in inspect.signature(Trainer).parameters:
            raise UserError(f"Unknown key trainer.{key}.{did_you_mean(key, TRAINER_KEYS)}")
        fix = f"Use {INSTEAD[key]}." if key in INSTEAD else f"These can be set: {', '.join(TRAINER_KEYS)}."
        raise UserError(f"trainer.{key} cannot be set, because lightsac drives that part of the loop. {fix}")
    if arguments.get("strategy", "auto") not in ("auto", "ddp"):
        raise UserError(f"trainer.strategy={arguments['strategy']} is not supported. Use auto or ddp.")
    if arguments.get("accelerator") == "auto" and not torch.cuda.is_available():
        arguments["accelerator"] = "cpu"  # Lightning would pick Apple's MPS, which lacks float64
    try:
        built = Trainer(
            **arguments,
            max_epochs=-1,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            # Lightning's own requeueing would save in the middle of an update.
            plugins=[SLURMEnvironment(auto_requeue=False)] if SLURMEnvironment.detect() else None,
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"Lightning rejects trainer={config.trainer}: {error}") from error
    if built.precision not in PRECISIONS:
        raise UserError(f"trainer.precision={built.precision} is not supported. Use one of {', '.join(PRECISIONS)}.")
    if built.strategy.root_device.type not in ("cpu", "cuda"):
        raise UserError("trainer.accelerator must be cpu or gpu (CUDA).")
    if built.precision != "16-mixed" and arguments.get("precision") == "16-mixed":
        notice("A CPU has no float16 autocast, so trainer.precision=16-mixed runs as bf16-mixed.")
    if built.precision == "16-mixed" and len(config.seeds or ()) > 1:
        raise UserError(
            "With 16-mixed, one seed's overflow would skip every seed's step. Use bf16-mixed, or -m seed=..."
        )
    return built


def dataset(config: Config, spaces: Any = None) -> Dataset:
    assert config.data is not None
    source, given = locate(config.data, "data")
    arguments = {key: x for key, x in parse(source_arguments(source), given, "data") if key not in ("mix", "holdout")}
    if "spaces" in inspect.signature(source).parameters:
        arguments["spaces"] = spaces
    return Dataset(source(**arguments))


def model(config: Config, spec: Spec, seed: int) -> Algorithm:
    torch.manual_seed(derive(seed, Use.WEIGHTS))
    return config.algorithm(spec, **config.settings)


def parts(config: Config, processes: int) -> Parts:
    seeds = list(config.seeds or [config.seed])
    task = Task(**dict(config.env)) if config.env.id else None
    data = dataset(config, task.inspect()[1] if task else None) if config.data else None
    own_task = task is None
    if data is not None:
        task = _task_for(config, task, data)
    feed = _feed(config, task, data, seeds)
    models = [model(config, feed.spec, seed) for seed in seeds]
    if config.init_from:
        source = checkpoints.read_one_run(config.init_from)
        for fresh in models:
            left_out = transfer(source, fresh, config.init_from)
        if left_out:
            notice(f"{config.init_from} has nothing that fits {', '.join(left_out)}; those start from new weights.")
    learner = Algorithm.stack(models) if len(models) > 1 else models[0]
    if config.workers:  # named here, because an offline DataModule knows nothing of them
        learner.require("workers")
    if config.compile:
        learner.compile_losses()
    feed.check(learner, processes)
    learner.configure_optimizers()  # so that a bad optimiser is refused now
    if task is None and (config.wandb.video or config.eval.changed("episodes", "reference")):
        raise UserError(
            "eval.episodes, eval.reference and wandb.video need an environment. Add env.id=..., or leave them out."
        )
    reference = config.eval.reference or (_reference(data, task, own_task) if data and task else None)
    name = config.algo["name"]
    topic = data.log.id if data else task.name if task else ""
    group = f"{name}-{topic[-60:]}-{config.fingerprint()}"
    return Parts(learner, feed, Subject(name, task, data.identity() if data else None, reference, feed.unit, group))


def _task_for(config: Config, task: Task | None, data: Dataset) -> Task | None:
    """The environment that was named, or else the one that the data names."""
    if task is None and data.log.env is not None:
        task = parse(Task, dict(config.env) | {"id": data.log.env})
        try:
            task.inspect()
        except UserError as error:
            if config.acts or config.env.changed():
                raise
            notice(f"The data's environment is not available, so the policy is scored on held-out episodes. {error}")
            return None
    if task is None:
        if config.acts or config.env.changed():
            raise UserError(f"{data.log.id} names no environment, and these settings need one. Add env.id=...")
        return None
    fix = "Name the environment that made the data, with the same env.kwargs and env.wrappers."
    data.spec.require_same(task.inspect()[0], f"The dataset {data.log.id}", task.name, fix)
    return task


def _reference(data: Dataset, task: Task, own_task: bool) -> tuple[float, float] | None:
    """A dataset's score scale holds only for the task that it was made in."""
    same = own_task or (data.log.env is not None and Task(id=data.log.env).name == task.name)
    return data.log.reference if same and not task.kwargs and not task.wrappers else None


def _feed(config: Config, task: Task | None, data: Dataset | None, seeds: list[int]) -> Feed:
    replay = dict(config.replay)
    if not config.acts:
        assert data is not None and config.data is not None
        holdout = config.data["holdout"] if config.data["holdout"] is not None else 0.0 if task else 0.1
        return OfflineDataModule(data, holdout=holdout, replay=replay, steps=config.steps, seed=seeds)
    assert task is not None
    online: dict[str, Any] = {"learning_starts": config.learning_starts, "steps": config.steps, "seed": seeds}
    online |= {"data": data, "mix": config.data["mix"] if config.data else None}
    if not config.workers:
        return ReplayDataModule(dict(task), replay=replay, **online)
    online |= {
        "workers": config.workers,
        "apex": config.apex,
        "folder": config.run_dir,
        "fingerprint": config.fingerprint(),
    }
    return ApexDataModule(dict(task), replay=replay | {"prioritized": True}, **online)
