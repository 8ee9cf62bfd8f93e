"""The Lightning side of an algorithm: one update for each batch, logging, evaluation and exact resuming."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities.model_helpers import is_overridden

from lightsac.core import migration, per_run, randomness, ranks
from lightsac.core.batch import Batch, Metrics
from lightsac.core.errors import UserError, notice
from lightsac.core.keys import flatten
from lightsac.core.randomness import Noise, Use, derive
from lightsac.engine import inductor
from lightsac.engine.clock import Clock
from lightsac.engine.compiled import CompiledUpdate, say_not_compiled
from lightsac.engine.descent import Descent
from lightsac.engine.metrics import MetricWindow, UpdateResult
from lightsac.engine.optimizers import why_untraceable
from lightsac.loop import lightning_loop
from lightsac.loop.datamodule import DataModule
from lightsac.loop.lightning_loop import GRADIENT_HOOKS
from lightsac.loop.optimization import Optimization
from lightsac.loop.switches import Switches

WORTH_COMPILING = 9_000  # updates, as in a run of 10,000 steps. SAC's defaults repay a cold cache after about 7,000
NO_END = "needs to know when the run ends. Give the Trainer max_steps, or the DataModule steps."


class UpdateModule(LightningModule):
    settings: Any
    run_axes: per_run.RunAxes | None = None  # of a stack of jobs, whose settings differ
    # Attributes that no update reads, so that a change to them leaves a compiled update valid.
    bookkeeping: ClassVar[frozenset[str]] = frozenset(vars(LightningModule()).keys() - vars(torch.nn.Module())) | {
        *("clock", "noise", "window", "last_update", "last_means", "is_compiled", "compile_mode", "streams"),
        *("_descent", "_run_update", "_inner_logs", "_published", "_monitored", "_optimization", "_resumed", "_data"),
        *("_switches", "_opted_in", "_scored", "_unaveraged", "_hparams_name", "_hparams_initial", "log", "log_dict"),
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
        self._opted_in = False  # to compiling the user's own code
        self._optimization: Optimization | None = None
        self._switches: Switches | None = None
        self._resumed: dict[str, Any] | None = None  # the checkpoint, until training starts
        self._scored: tuple[tuple[int, int], dict[str, torch.Tensor]] | None = None  # when, and which weights
        self._unaveraged: dict[str, torch.Tensor] | None = None

    def whole_update(self, batch: Batch) -> Metrics:
        raise NotImplementedError

    def before_update(self, batch: Batch) -> None:
        """Runs in Python every time, also where the update is compiled."""

    def settings_of(self, run: int) -> Any:
        """In a stack of jobs, `settings` holds the numbers of all."""
        return per_run.of_run(self.settings, run)

    def try_update(self, batch: Batch, updates: int) -> UpdateResult:
        """Without a Trainer, as if that many had been made."""
        self.clock.updates, self.clock.asked = updates, {}
        self.before_update(batch)
        with randomness.noise_from(self.noise):
            return self._eager_update(batch)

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
        trainer, saved = self.trainer, self._resumed and self._resumed["lightsac"]["training"]
        self.clock.has_end = math.isfinite(self._data.planned_updates())
        if not self.clock.has_end and self.settings.lr_decay != "none" and self.settings.lr_decay_updates is None:
            raise UserError(f"algo.lr_decay {NO_END} Or set algo.lr_decay_updates.")
        if self.device.type == "cuda" and not torch.backends.cudnn.benchmark:
            torch.backends.cudnn.deterministic = True  # or convolutions sum their gradients in any order
        self._descent = descent = Descent(self, trainer.optimizers, self.runs, self.settings.max_grad_norm)
        self.clock.progress = self.clock.progress.to(self.device)
        if saved or [generator.device.type for generator in self.noise.generators] != [self.device.type] * self.runs:
            seeds = (derive(seed, Use.NOISE, ranks.index()) for seed in self._data.seeds)
            self.noise = Noise([torch.Generator(self.device).manual_seed(seed) for seed in seeds])
        if saved and saved["ranks"]:
            randomness.restore(self.noise.generators, saved["ranks"][ranks.index()]["noise"])
            randomness.restore_global_state(saved["ranks"][ranks.index()]["globals"])
        if saved and self._switches is not None:
            self._switches.restore(saved["switches"])
        self._resumed = None
        callbacks: list[Callback] = trainer.callbacks  # type: ignore[attr-defined]
        self._monitored = {name for x in callbacks if isinstance(name := getattr(x, "monitor", None), str)}
        hooks = [name for name in GRADIENT_HOOKS for x in callbacks if is_overridden(name, x, Callback)]
        hooks += [name for name in GRADIENT_HOOKS if is_overridden(name, self, LightningModule)]
        if hooks or getattr(trainer.precision_plugin, "scaler", None):
            descent.precision = trainer.precision_plugin
        self._run_update = self._eager_or_compiled(hooks)

    def on_fit_start(self) -> None:
        # Here, the optimisers are still new. A checkpoint's states are loaded next.
        earlier, self._optimization = self._optimization, Optimization(self.trainer, self.settings)
        self._scored = self._unaveraged = None
        self._switches = Switches(self)
        if self._resumed is not None:
            changed = self._changed_settings(self._resumed["hyper_parameters"])
            if changed:
                changes = "; ".join(changed.values())
                notice(f"The checkpoint was trained with other settings ({changes}). The new ones apply from here.")
            states = self._optimization.states_to_load(self._resumed["optimizer_states"], changed)
            self._resumed["optimizer_states"] = states
        elif earlier is not None:
            self._optimization.go_on_from(earlier)

    def on_validation_model_eval(self) -> None:
        if self._switches is not None:
            self._switches.note()
        super().on_validation_model_eval()

    def on_train_epoch_end(self) -> None:
        if lightning_loop.averaged_model(self.trainer) is not None:  # the average is about to replace these weights
            self._unaveraged = self._copy_of_weights()

    def on_fit_end(self) -> None:
        self._scored = None

    def training_step(self, batch: Batch | tuple[()], batch_idx: int) -> None:
        trainer = self.trainer
        if self._published:
            lightning_loop.forget_logged(trainer, self._published)
            self._published.clear()
        names = self.make_update(batch).names if batch else ()
        if lightning_loop.is_logging_step(trainer) or trainer.global_step == trainer.max_steps:
            self._log_window()
        elif not self._monitored.isdisjoint(names):  # a callback may look at any update
            self._publish({name: x for name, x in self.window.means().items() if name in self._monitored})

    def make_update(self, batch: Batch) -> UpdateResult:
        trainer, data, clock, optimization = self.trainer, self._data, self.clock, self._optimization
        assert optimization is not None
        step, self._unaveraged = trainer.global_step, None
        clock.progress.fill_(data.progress)
        optimization.set_rates(data.progress, clock.updates)
        self.before_update(batch)
        with randomness.noise_from(self.noise):
            self.last_update = result = self._run_update(batch)
        if result.td_error is not None:
            data.update_priorities(result.td_error)
        self.window.add(result)
        lightning_loop.set_global_step(trainer, step + 1)
        clock.updates += 1
        if optimization.schedulers:
            optimization.step_schedulers(clock.updates)
        return result

    def validation_step(self, score: Callable[[Any], list[dict[str, float]]], batch_idx: int) -> None:
        if self.trainer.sanity_checking:
            return
        runs = score(self)
        if self._is_fitting():  # a callback may have swapped other weights in
            self._scored = (self.clock.updates, self._data.step), self._copy_of_weights()
        nan = float("nan")
        scores = {name: [run.get(name, nan) for run in runs] for name in dict.fromkeys(x for run in runs for x in run)}
        for name, value in self._by_name({k: torch.tensor(x, dtype=torch.float64) for k, x in scores.items()}).items():
            # Every rank has the same value, and its maximum is exact.
            self.log(name, value, batch_size=1, reduce_fx="max", sync_dist=ranks.count() > 1)

    def test_step(self, score: Callable[[Any], list[dict[str, float]]], batch_idx: int) -> None:
        self.validation_step(score, batch_idx)

    def scored_weights(self) -> dict[str, torch.Tensor]:
        """Those that an evaluation at this step scores. Under weight averaging, they are not the ones being trained."""
        if not self._is_fitting():
            return self.state_dict()
        if self._scored is not None and self._scored[0] == (self.clock.updates, self._data.step):
            return self._scored[1]
        averaged = lightning_loop.averaged_model(self.trainer)
        return (self if averaged is None else averaged).state_dict()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        about = checkpoint.setdefault("lightsac", {})
        about |= {"format_version": migration.FORMAT_VERSION, "runs": self.runs}
        about |= {"updates": self.clock.updates, "inherited_updates": self.clock.inherited}
        if "optimizer_states" in checkpoint:
            own = {"noise": [x.get_state() for x in self.noise.generators], "globals": randomness.global_state()}
            about["training"] = {
                "ranks": ranks.gather(own) if self.noise.generators else [],
                "window": self.window.state_dict(),
                "compiled": self._goes_on_compiled(),
                "opted_in": self._opted_in,
                "switches": self._switched(),
            }
            if "current_model_state" in checkpoint and self._unaveraged is not None:
                checkpoint["current_model_state"] = self._unaveraged
        elif "loops" in checkpoint and self._is_fitting():  # Lightning asks no callback when it saves only weights
            checkpoint["state_dict"] = self.scored_weights()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        about = migration.current_checkpoint(checkpoint)["lightsac"]
        self.clock.updates, self.clock.inherited = about["updates"], about["inherited_updates"]
        if self._is_fitting() and "training" in about:
            training, self._resumed = about["training"], checkpoint
            self.is_compiled, self._opted_in = training["compiled"], training["opted_in"]
            self.window.load_state_dict(training["window"])
            lightning_loop.resume_in_mid_epoch(checkpoint)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("_current_fx_name", "last_update", "_unaveraged"):  # set in each batch, and nn.Module's way is slow
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        of_the_fit = ("_descent", "_run_update", "_data", "_optimization", "_resumed", "_scored", "_unaveraged")
        return super().__getstate__() | dict.fromkeys([*of_the_fit, "_switches"])

    def _is_fitting(self) -> bool:
        trainer = self._trainer
        return trainer is not None and trainer.state.fn == "fit" and trainer.state.status == "running"

    def _switched(self) -> dict[str, dict[str, bool]]:
        if self._switches is None:
            return {}
        if not self.trainer.validating:
            self._switches.note()
        return self._switches.changes()

    def _copy_of_weights(self) -> dict[str, torch.Tensor]:
        return {name: x.to("cpu", copy=True) for name, x in self.state_dict().items()}

    def _changed_settings(self, saved: dict[str, Any]) -> dict[str, str]:
        before, now = flatten(saved), flatten(self.settings_of(0).model_dump(mode="json"))
        # An optimiser's arguments come and go. Any other key that the checkpoint lacks is newer than it.
        keys = [key for key in now if key in before]
        if "optimizer" in saved:
            keys += [key for key in before | now if "optimizer." in key]
        return {key: f"{key}: {before.get(key)} -> {now.get(key)}" for key in keys if before.get(key) != now.get(key)}

    def _goes_on_compiled(self) -> bool | None:
        """What the update is like is stored, and how the compiler fared is not."""
        update = getattr(self, "_run_update", None)
        if isinstance(update, CompiledUpdate):
            update.look_for_changes()
            return not update.is_untraceable
        return self.is_compiled

    def _eager_update(self, batch: Batch) -> UpdateResult:
        self._inner_logs.append({})
        try:
            with per_run.lined_up_by(self.run_axes):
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
        is_new = self.is_compiled is None or not self.clock.updates
        if self.compile_mode != "auto":
            self.is_compiled = self._opted_in = bool(self.compile_mode)
        elif is_new:
            self.is_compiled = self._data.planned_updates() >= WORTH_COMPILING and not self.settings.net.memory
        if not self.is_compiled:
            return self._eager_update
        reasons = [f"{hook} needs the gradients" for hook in hooks]
        if self.descent.precision is not None:
            reasons.append("float16's gradient scaler cannot be compiled")
        reasons += filter(None, map(why_untraceable, self.descent.optimizers))
        if reasons:
            self.is_compiled = False
        elif ranks.anyone((missing := inductor.missing_tool(self.device)) is not None):
            reasons.append(f"{missing or 'on another rank, a compiler'} is not installed")
            self.is_compiled = not is_new  # a run keeps to the path that it began with, wherever it can
        else:
            return CompiledUpdate(self._eager_update, self.descent, self.clock, self.noise, self._opted_in)
        say_not_compiled(reasons[0])
        return self._eager_update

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
        if self.runs == 1:
            return named
        for run, label in enumerate(labels_of(self._data.seeds)):
            named |= {f"{label}/{name}": x[run].to(self.device) for name, x in values.items() if not x[run].isnan()}
        return named


def labels_of(seeds: Sequence[int]) -> list[str]:
    """Under which each run's own values are logged. The jobs of a sweep may have the same seed."""
    if len(set(seeds)) == len(seeds):
        return [f"seed-{seed}" for seed in seeds]
    return [f"seed-{seed}.{run}" for run, seed in enumerate(seeds)]
