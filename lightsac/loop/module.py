"""The Lightning side of an algorithm: one update for each batch, logging, evaluation and exact resuming."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities.model_helpers import is_overridden

from lightsac.core import migration, randomness, ranks
from lightsac.core.batch import Batch, Metrics
from lightsac.core.errors import UserError, notice
from lightsac.core.keys import flatten
from lightsac.core.randomness import Noise, Use, derive
from lightsac.engine import inductor
from lightsac.engine.clock import Clock
from lightsac.engine.descent import Descent
from lightsac.engine.metrics import MetricWindow, UpdateResult
from lightsac.engine.optimizers import decayed, why_untraceable
from lightsac.loop import lightning_loop
from lightsac.loop.datamodule import DataModule

WORTH_COMPILING = 10_000  # updates
GRADIENT_HOOKS = ("on_before_backward", "on_after_backward", "on_before_optimizer_step")


class UpdateModule(LightningModule):
    settings: Any
    # Attributes that no update reads, so that a change to them leaves a compiled update valid.
    bookkeeping: ClassVar[frozenset[str]] = frozenset(vars(LightningModule())) - {"training"} | {
        *("clock", "noise", "window", "last_update", "last_means", "is_compiled", "compile_mode", "streams"),
        *("_descent", "_run_update", "_inner_logs", "_published", "_monitored", "_rates", "_resumed", "_data"),
        *("_hparams", "_hparams_name", "_hparams_initial", "log", "log_dict"),
    }

    def __init__(self, compile: bool | str) -> None:
        super().__init__()
        if compile not in (True, False, "auto"):
            raise UserError(f"compile={compile!r} must be true, false or auto.")
        self.automatic_optimization = False
        self.compile_mode, self.runs = compile, 1
        self.is_compiled: bool | None = None  # once that has been decided
        self.clock, self.noise, self.window = Clock(), Noise([]), MetricWindow()
        self.last_update: UpdateResult | None = None
        self.last_means: dict[str, torch.Tensor] = {}  # of the latest log row, for each run
        self._descent: Descent | None = None
        self._inner_logs: list[Metrics] = []  # not empty during an update
        self._published: list[str] = []
        self._resumed: dict[str, Any] | None = None

    def whole_update(self, batch: Batch) -> Metrics:
        raise NotImplementedError

    def before_update(self, batch: Batch) -> None:
        """Runs in Python every time, also where the update is compiled."""

    @property
    def updates(self) -> int:
        self.clock.peeked = "self.updates"
        return self.clock.updates

    @updates.setter
    def updates(self, count: int) -> None:
        self.clock.updates = count

    @property
    def trainer(self) -> Trainer:
        self.clock.peeked = "self.trainer"
        return super().trainer

    @trainer.setter
    def trainer(self, trainer: Trainer | None) -> None:
        LightningModule.trainer.fset(self, trainer)  # type: ignore[attr-defined]

    @property
    def descent(self) -> Descent:
        """Outside `fit`, an update works with optimisers of its own."""
        if self._descent is None:
            self._descent = Descent(self, self.configure_optimizers(), self.runs, self.settings.max_grad_norm)  # type: ignore[arg-type]
        return self._descent

    def precision_context(self) -> AbstractContextManager[Any]:
        """For forward passes outside an update that must round as it does."""
        return self._trainer.precision_plugin.forward_context() if self._trainer else nullcontext()

    def log(self, name: str, value: Any, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        """Inside an update, a value joins its metrics, and the mean since the last row is logged."""
        if self._inner_logs:
            self._inner_logs[0][name] = value
        else:
            super().log(name, value, *args, **kwargs)

    def setup(self, stage: str) -> None:
        trainer = self.trainer
        if not isinstance(data := trainer.datamodule, DataModule):  # type: ignore[attr-defined]
            raise UserError("Give the Trainer a lightsac.ReplayDataModule or lightsac.OfflineDataModule.")
        self._data = data
        if trainer.strategy.root_device.type not in ("cpu", "cuda"):
            raise UserError('lightsac runs on a CPU or with CUDA, as it needs float64. Pass accelerator="cpu".')
        if trainer.precision not in ("32-true", "bf16-mixed", "16-mixed", "64-true"):
            raise UserError(f"precision={trainer.precision} is not supported. Use 32-true, 64-true or a mixed one.")
        if any(isinstance(x, ModelCheckpoint) and x._train_time_interval for x in trainer.checkpoint_callbacks):
            raise UserError(
                "Under manual optimisation, Lightning's ModelCheckpoint ignores train_time_interval. "
                "Use every_n_train_steps, or lightsac.callbacks.Checkpoint(path, seconds=...)."
            )
        trainer.precision_plugin.convert_module(self)  # before a checkpoint is loaded, which would round it

    def on_train_start(self) -> None:
        trainer, saved = self.trainer, self._resumed
        self._descent = descent = Descent(self, trainer.optimizers, self.runs, self.settings.max_grad_norm)
        self.clock.progress = self.clock.progress.to(self.device)
        if saved or [generator.device.type for generator in self.noise.generators] != [self.device.type] * self.runs:
            seeds = (derive(seed, Use.NOISE, ranks.index()) for seed in self._data.seeds)
            self.noise = Noise([torch.Generator(self.device).manual_seed(seed) for seed in seeds])
        if saved and saved["ranks"]:
            randomness.restore(self.noise.generators, saved["ranks"][ranks.index()]["noise"])
            randomness.restore_global_state(saved["ranks"][ranks.index()]["globals"])
        self._resumed = None
        callbacks: list[Callback] = trainer.callbacks  # type: ignore[attr-defined]
        self._monitored = {name for x in callbacks if isinstance(name := getattr(x, "monitor", None), str)}
        hooks = [name for name in GRADIENT_HOOKS for x in callbacks if is_overridden(name, x, Callback)]
        hooks += [name for name in GRADIENT_HOOKS if is_overridden(name, self, LightningModule)]
        if hooks or getattr(trainer.precision_plugin, "scaler", None):
            descent.precision = trainer.precision_plugin
        self._run_update = self._eager_or_compiled(hooks)

    def on_fit_start(self) -> None:
        # Here, the rates are still the first ones. A checkpoint's are loaded next.
        groups = [group for optimizer in self.trainer.optimizers for group in optimizer.param_groups]
        self._rates = [group["lr"] for group in groups]

    def training_step(self, batch: Batch | tuple[()], batch_idx: int) -> None:
        trainer, data, clock = self.trainer, self._data, self.clock
        if self._published:
            lightning_loop.forget_logged(trainer, self._published)
            self._published.clear()
        if batch:
            step = trainer.global_step
            self._follow_schedules(data.progress)
            self.before_update(batch)
            with randomness.noise_from(self.noise):
                self.last_update = result = self._run_update(batch)
            if result.td_error is not None:
                data.update_priorities(result.td_error)
            self.window.add(result)
            lightning_loop.set_global_step(trainer, step + 1)
            clock.updates += 1
        if lightning_loop.is_logging_step(trainer) or trainer.global_step == trainer.max_steps:
            self._log_window()
        elif batch and not self._monitored.isdisjoint(result.names):  # a callback may look at any update
            self._publish({name: x for name, x in self.window.means().items() if name in self._monitored})

    def validation_step(self, score: Callable[[Any], list[dict[str, float]]], batch_idx: int) -> None:
        if self.trainer.sanity_checking:
            return
        runs = score(self)
        nan = float("nan")
        scores = {name: [run.get(name, nan) for run in runs] for name in dict.fromkeys(x for run in runs for x in run)}
        for name, value in self._by_name({k: torch.tensor(x, dtype=torch.float64) for k, x in scores.items()}).items():
            # Every rank has the same value, and its maximum is exact.
            self.log(name, value, batch_size=1, reduce_fx="max", sync_dist=ranks.count() > 1)

    def test_step(self, score: Callable[[Any], list[dict[str, float]]], batch_idx: int) -> None:
        self.validation_step(score, batch_idx)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        about = checkpoint.setdefault("lightsac", {})
        about |= {"format_version": migration.FORMAT_VERSION, "runs": self.runs}
        about |= {"updates": self.clock.updates, "inherited_updates": self.clock.inherited}
        if "optimizer_states" in checkpoint:
            own = {"noise": [x.get_state() for x in self.noise.generators], "globals": randomness.global_state()}
            about["training"] = {
                "ranks": ranks.gather(own) if self.noise.generators else [],
                "window": self.window.state_dict(),
                "compiled": self.is_compiled and getattr(self._run_update, "is_active", False),
            }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        about = migration.current_checkpoint(checkpoint)["lightsac"]
        self.clock.updates, self.clock.inherited = about["updates"], about["inherited_updates"]
        if self._trainer is not None and self._trainer.state.fn == "fit" and "training" in about:
            self._resumed, self.is_compiled = about["training"], about["training"]["compiled"]
            self.window.load_state_dict(about["training"]["window"])
            self._note_changed_settings(checkpoint["hyper_parameters"])
            lightning_loop.resume_in_mid_epoch(checkpoint)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("_current_fx_name", "last_update"):  # set twenty times in each batch, and nn.Module's way is slow
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_descent": None, "_run_update": None, "_data": None}

    def _note_changed_settings(self, saved: dict[str, Any]) -> None:
        before, now = flatten(saved), flatten(self.settings.model_dump(mode="json"))
        if changes := [f"{key}: {before[key]} -> {x}" for key, x in now.items() if before.get(key, x) != x]:
            notice(
                f"The checkpoint was trained with other settings ({'; '.join(changes)}). Its learning rates and "
                "optimisers stay in force, and the other settings apply from here."
            )

    def _eager_update(self, batch: Batch) -> UpdateResult:
        self._inner_logs.append({})
        try:
            metrics = self.whole_update(batch) | self._inner_logs[0]
        except TypeError as error:
            if "not Observation" in str(error):
                error.add_note(
                    "An update hands its networks an observation, whose .vector is the tensor. The policy of SAC or "
                    "CQL must also return a lightsac.ActionDistribution: see docs/extending.md."
                )
            raise
        finally:
            self._inner_logs.clear()
        return UpdateResult.of(metrics, self.runs, self.clock.progress)

    def _eager_or_compiled(self, hooks: list[str]) -> Callable[[Batch], UpdateResult]:
        if self.compile_mode != "auto":
            self.is_compiled = bool(self.compile_mode)
        elif self.is_compiled is None or not self.clock.updates:
            long = self._data.planned_updates() >= WORTH_COMPILING and not self.settings.net.memory
            self.is_compiled = long and not ranks.anyone(not inductor.has_compiler(self.device))
        if not self.is_compiled:
            return self._eager_update
        from lightsac.engine.compiled import CompiledUpdate  # the tracer is slow to import

        reasons = [f"{hook} needs the gradients" for hook in hooks]
        reasons += ["float16's gradient scaler cannot be compiled"] * (self.descent.precision is not None)
        reasons += [reason for optimizer in self.descent.optimizers if (reason := why_untraceable(optimizer))]
        if not reasons:
            return CompiledUpdate(self._eager_update, self.descent, self.clock, self.noise)
        if ranks.index() == 0:
            notice(f"The update is not compiled, because {reasons[0]}.")
        return self._eager_update

    def _follow_schedules(self, progress: float) -> None:
        settings = self.settings
        self.clock.progress.fill_(progress)
        if settings.lr_decay != "none":
            length = settings.lr_decay_updates
            progress = progress if length is None else min(self.clock.updates / length, 1)
            groups = (group for optimizer in self.descent.optimizers for group in optimizer.param_groups)
            for group, first in zip(groups, self._rates, strict=True):
                group["lr"] = decayed(first, settings, progress)

    def _log_window(self) -> None:
        self.last_means = means = self.window.means()
        self.window.clear()
        returns = self._data.take_returns()
        if any(x is not None for x in returns):
            means["train/return"] = torch.tensor([torch.nan if x is None else x for x in returns], dtype=torch.float64)
        self._publish(means)
        self.log("steps_done", torch.tensor(self._data.step, dtype=torch.float64, device=self.device), batch_size=1)
        self._published.append("steps_done")

    def _publish(self, values: dict[str, torch.Tensor]) -> None:
        for name, value in self._by_name(values).items():
            self.log(name, value, batch_size=1, prog_bar=name == "train/return")
            self._published.append(name)

    def _by_name(self, values: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """The mean over seeds, and each seed's own value as seed-N/name."""
        named = {name: x.nanmean().to(self.device) for name, x in values.items()}
        for run, seed in enumerate(self._data.seeds) if self.runs > 1 else ():
            named |= {f"seed-{seed}/{name}": x[run].to(self.device) for name, x in values.items() if not x[run].isnan()}
        return named
