"""The uses of Lightning's private state. tests/lightning/ covers each, and pyproject.toml bounds the version."""

from collections.abc import Iterable
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import WeightAveraging
from lightning.pytorch.core.hooks import ModelHooks
from lightning.pytorch.plugins import Precision
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import nn

GRADIENT_HOOKS = ("on_before_backward", "on_after_backward", "on_before_optimizer_step")
BATCH_HOOKS = (
    *("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer"),
    *("on_train_batch_start", "training_step", "before_update", *GRADIENT_HOOKS, "on_train_batch_end"),
)


def set_global_step(trainer: Trainer, step: int) -> None:
    """Lightning counts optimiser steps. An update makes several, or none that it can see, and counts as one."""
    counter = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.total
    counter.ready = counter.completed = step


def count_batch(trainer: Trainer) -> None:
    trainer.fit_loop.epoch_loop.batch_progress.increment_by(1)


def needs_every_batch(trainer: Trainer) -> bool:
    """Whether anything but lightsac's own code, which looks at few, could tell that a batch went past Lightning."""
    callbacks, data = trainer.callbacks, trainer.datamodule  # type: ignore[attr-defined]
    hooks = [getattr(x, name) for x in (trainer.lightning_module, data) for name in BATCH_HOOKS if hasattr(x, name)]
    modules = [getattr(x, "__module__", "") for x in (*hooks, *callbacks)]
    is_hooked = not all(name.startswith(("lightsac.", ModelHooks.__module__)) for name in modules)
    counts_batches = trainer.max_steps != -1 or isinstance(trainer.limit_train_batches, int)
    is_plain = type(trainer.strategy) is SingleDeviceStrategy and type(trainer.precision_plugin) is Precision
    return is_hooked or counts_batches or not is_plain or not isinstance(trainer.profiler, PassThroughProfiler)  # type: ignore[attr-defined]


def set_logger_step(trainer: Trainer, step: int) -> None:
    trainer.fit_loop.epoch_loop._batches_that_stepped = step


def is_logging_step(trainer: Trainer) -> bool:
    return trainer._logger_connector.should_update_logs or bool(trainer.fast_dev_run)  # type: ignore[attr-defined]


def forget_logged(trainer: Trainer, names: Iterable[str]) -> None:
    """Lightning would go through these values after every batch, and send stale ones to the loggers again."""
    for name in names:
        if (logged := trainer.fit_loop.epoch_loop._results.get(f"training_step.{name}")) is not None:
            logged.has_reset = True


def averaged_model(trainer: Trainer) -> nn.Module | None:
    """The copy whose weights a WeightAveraging callback swaps in for validation."""
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if isinstance(callback, WeightAveraging) and callback._average_model is not None:
            return callback._average_model.module
    return None


def resume_in_mid_epoch(checkpoint: dict[str, Any]) -> None:
    """Wherever the checkpoint was saved, the loop goes on as after a batch of its one epoch, and repeats nothing."""
    if (loop := checkpoint.get("loops", {}).get("fit_loop")) is None:
        return
    done = checkpoint["global_step"]
    if not done:
        del checkpoint["loops"]
        return
    batches = {"ready": done, "started": done, "processed": done, "completed": done - 1}
    epochs = {"ready": 1, "started": 1, "processed": 0, "completed": 0}
    nothing = dict.fromkeys(batches, 0)
    loop["epoch_progress"] = {"total": epochs, "current": epochs}
    loop["epoch_loop.batch_progress"] = {"total": batches, "current": batches, "is_last_batch": False}
    loop["epoch_loop.val_loop.batch_progress"] = {"total": nothing, "current": nothing, "is_last_batch": False}
    loop["epoch_loop.state_dict"] = {"_batches_that_stepped": done - 1}
    loop["state_dict"] = {}
