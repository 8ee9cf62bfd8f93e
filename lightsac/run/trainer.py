"""From the `trainer.`, `callbacks.` and `logger` keys to Lightning's objects."""

import inspect
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, Timer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.plugins.io import CheckpointIO
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from lightsac.cluster import ddp
from lightsac.core.errors import UserError, did_you_mean, notice
from lightsac.core.targets import construct, locate
from lightsac.run.config import Config
from lightsac.settings.trainer import INSTEAD, TRAINER_KEYS

SCORES = (
    *("eval/return_mean", "eval/return_std", "eval/success_rate", "eval/normalized_score"),
    *("holdout/td_error", "holdout/action_error"),
)
PRECISIONS = ("32-true", "bf16-mixed", "16-mixed", "64-true")


def build_trainer(config: Config, io: CheckpointIO) -> Trainer:
    arguments = {key: value for key, value in config.trainer.items() if key not in ("max_time", "fast_dev_run")}
    for key in arguments.keys() - TRAINER_KEYS:
        if key not in inspect.signature(Trainer).parameters:
            raise UserError(f"Unknown key trainer.{key}.{did_you_mean(key, TRAINER_KEYS)}")
        fix = f"Use {INSTEAD[key]}." if key in INSTEAD else f"These can be set: {', '.join(TRAINER_KEYS)}."
        raise UserError(f"trainer.{key} cannot be set, because lightsac drives that part of the loop. {fix}")
    if (strategy := arguments.pop("strategy", "auto")) not in ("auto", "ddp"):
        raise UserError(f"trainer.strategy={strategy} is not supported. Use auto or ddp.")
    if arguments.get("accelerator") == "auto" and not torch.cuda.is_available():
        arguments["accelerator"] = "cpu"  # Lightning would pick Apple's MPS, which lacks float64
    if isinstance(profiler := arguments.get("profiler"), dict):
        arguments["profiler"] = construct(profiler, "trainer.profiler", None)
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    arguments = quiet | arguments
    arguments |= {"max_epochs": -1, "max_steps": dev_run_updates(config) or -1, "num_sanity_val_steps": 0}
    arguments["default_root_dir"] = Path(config.run_dir).expanduser()
    alone = LightningEnvironment()
    alone.set_global_rank(0)  # a run of one process is its own first rank, whichever SLURM task it is
    try:
        built = Trainer(**arguments, plugins=[io, alone])  # it counts the devices
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"Lightning rejects trainer={config.trainer}: {error}") from error
    if together := ddp.strategy_for(built.num_devices, arguments.get("num_nodes", 1)):
        built = Trainer(**arguments, strategy=together, plugins=[io])
    ddp.require_a_launcher(built)
    _check(built, config)
    return built


def dev_run_updates(config: Config) -> int:
    wanted = config.trainer.get("fast_dev_run") or 0
    if not isinstance(wanted, int) or wanted < 0:
        raise UserError(f"trainer.fast_dev_run={wanted!r} must be true, false or a number of updates.")
    return int(wanted)


def time_limit(config: Config) -> float | None:
    """In seconds. Unlike Lightning's timer, it starts anew with each command, so a stopped run can go on."""
    if (limit := config.trainer.get("max_time")) is None:
        return None
    try:
        return Timer(timedelta(seconds=limit) if isinstance(limit, int | float) else limit).time_remaining()
    except (MisconfigurationException, TypeError) as error:
        raise UserError(f"trainer.max_time={limit!r} must be DD:HH:MM:SS, or a number of seconds.") from error


def callbacks(config: Config) -> list[Callback]:
    found = []
    for name, target in config.callbacks.items():
        if target is not None:
            saves = issubclass(locate(target, f"callbacks.{name}", Callback)[0], ModelCheckpoint)
            place = {"dirpath": Path(config.run_dir, "checkpoints", name).expanduser()} if saves else {}
            found.append(_built(target, f"callbacks.{name}", Callback, place))
    _check_monitors(config, found)
    return found


def _check_monitors(config: Config, found: list[Callback]) -> None:
    """Lightning would object only at the first evaluation. A user's own classes may log any name."""
    if all(type(x).__module__.startswith("lightning.") for x in found) and config.algo["_target_"].startswith(
        "lightsac."
    ):
        for name in (str(getattr(x, "monitor", None)) for x in found):
            if name.startswith(("eval/", "holdout/")) and name not in SCORES:
                raise UserError(f"A callback monitors {name}, which is never logged. Scores: {', '.join(SCORES)}.")


def loggers(config: Config) -> list[Logger]:
    found = []
    for target in config.loggers:
        if not isinstance(target, str):
            takes = inspect.signature(locate(target, "logger", Logger)[0]).parameters
            place = {"save_dir": str(Path(config.run_dir).expanduser())} if "save_dir" in takes else {}
            found.append(_built(target, "logger", Logger, place))
    return found


def _built(target: dict[str, Any], key: str, base: type, defaults: dict[str, Any]) -> Any:
    try:
        return construct(target, key, base, **defaults)
    except (MisconfigurationException, ModuleNotFoundError) as error:
        raise UserError(f"{key}: {error}") from error


def _check(built: Trainer, config: Config) -> None:
    if built.precision not in PRECISIONS:
        raise UserError(f"trainer.precision={built.precision} is not supported. Use one of {', '.join(PRECISIONS)}.")
    if built.strategy.root_device.type not in ("cpu", "cuda"):
        raise UserError("trainer.accelerator must be cpu or gpu (CUDA).")
    if built.precision != "16-mixed" and config.trainer.get("precision") == "16-mixed":
        notice("A CPU has no float16 autocast, so trainer.precision=16-mixed runs as bf16-mixed.")
    if built.precision == "16-mixed" and len(config.seeds or ()) > 1:
        raise UserError(
            "With 16-mixed, one seed's overflow would skip every seed's step. Use bf16-mixed, or -m seed=..."
        )
