"""Writes the run folder from what Lightning logs and saves."""

import time
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger

from lightsac.callbacks import HealthCheck, StepSchedule
from lightsac.datasets.sources import kept
from lightsac.loop.module import labels_of
from lightsac.run.folder import KEPT_SOURCE, RunFolder
from lightsac.run.record import Record

SCORES = ("eval/", "holdout/")


class RowLogger(Logger):
    """Gathers all that is logged at one step, from any module or callback, into one row."""

    name, version = "lightsac", ""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.row: dict[str, float] = {}

    @property
    def save_dir(self) -> str:
        return str(self.folder.path)

    def log_metrics(self, metrics: dict[str, float], step: int | None = None) -> None:
        self.row |= {name: float(x) for name, x in metrics.items() if name != "epoch" and isinstance(x, int | float)}

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        pass  # config.yaml holds them


class RunRecorder(Callback):
    def __init__(
        self,
        logger: RowLogger,
        config: dict[str, Any],
        records: list[Record],
        schedule: StepSchedule,
        health: HealthCheck,
    ) -> None:
        self.logger, self.config, self.records, self.schedule, self.health = logger, config, records, schedule, health
        self.seconds = 0.0  # trained in earlier processes
        self.opened: list[Record] = []
        self.scores_are_void = False  # the run goes on under another evaluation
        self.is_a_sweep = False  # each record is a job's, with a whole checkpoint of its own
        self.stand_ins: set[int] = set()  # runs that only keep the place of a job that diverged earlier

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.model, self.data = pl_module, trainer.datamodule  # type: ignore[attr-defined]
        self.health.failed |= {run: x.state["error"] for run, x in enumerate(self.records) if x.state["error"]}
        if self.scores_are_void:
            self.schedule.must_repeat = True
            for record in self.records:
                record.forget_scores()
        if trainer.is_global_zero:
            self.logger.folder.write_config(self.config)
            self._keep_the_log()
            for run, record in enumerate(self.records):
                if run not in self.stand_ins:
                    record.open()
                    self.opened.append(record)
        self.began = time.monotonic()
        self.last_row = self.began, self.data.step
        self.data.between_steps.insert(0, self._write_row)  # ahead of a checkpoint, which counts the rows

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._write_row()

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["lightsac"] = {"threads": torch.get_num_threads()}
        self.records[0].stamp(checkpoint)
        for record in self.opened:
            record.metrics.sync()

    def after_saving(self) -> None:
        """The run's own checkpoint is on the disk."""
        for run, record in self.alive():
            if len(self.records) > 1 and not self.is_a_sweep:
                record.write_weights(self.model.weights_of(run), record.folder.last)
            record.saved_step = self.data.step
            record.write_results("stopped")

    def alive(self) -> list[tuple[int, Record]]:
        for run, record in enumerate(self.records):
            if not record.state["error"]:
                record.state |= {"steps": self.data.step, "updates": self.model.updates}
                record.state["error"] = self.health.failed.get(run)
                if record.state["error"] and self.opened:
                    record.write_results("failed")
        return [(run, x) for run, x in enumerate(self.records) if x in self.opened and not x.state["error"]]

    def state_dict(self) -> dict[str, Any]:
        self.alive()
        states = [record.state for record in self.records]
        return {"records": states, "seconds": self._seconds(), "pending": dict(self.logger.row)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for record, state in zip(self.records, state_dict["records"], strict=True):
            record.state, record.saved_step = dict(state), state["steps"]
        self.seconds, self.logger.row = state_dict["seconds"], dict(state_dict["pending"])

    def _keep_the_log(self) -> None:
        path = self.logger.folder.log
        if (self.config["data"] or {}).get("_target_") == KEPT_SOURCE and not self.logger.folder.last.exists():
            kept.write(self.data.dataset.log, path)

    def _seconds(self) -> float:
        return self.seconds + time.monotonic() - self.began

    def _write_row(self) -> None:
        if not self.logger.row or self.schedule.evaluation_is_owed:
            return
        logged, self.logger.row, step = self.logger.row, {}, self.data.step
        logged.pop("steps_done", None)  # it is the row's step
        rate = (step - self.last_row[1]) / (time.monotonic() - self.last_row[0])
        speed = {"speed/steps_per_second": rate, "speed/seconds": self._seconds()}
        td_errors = self.model.last_update and self.model.last_update.td_error
        labels = labels_of(self.data.seeds)
        for run, record in self.alive():
            own = of_label(logged, labels[run])
            if scores := {name: x for name, x in own.items() if name.startswith(SCORES)}:
                record.note_scores(scores, self.model.weights_of(run), step)
            wanted = record.loggers and td_errors is not None
            histogram = td_errors[run].flatten().float().cpu().numpy() if wanted else None
            record.log({"step": step, "updates": self.model.updates} | own | speed, histogram)
        self.last_row = time.monotonic(), step


def of_label(logged: dict[str, float], label: str) -> dict[str, float]:
    """One run's own values, and those that all runs share."""
    by_seed = [name.split("/", 1) for name in logged if name.startswith("seed-") and "/" in name]
    separate = {name for _, name in by_seed}
    shared = {name: x for name, x in logged.items() if name not in separate and not name.startswith("seed-")}
    return {name: logged[f"{prefix}/{name}"] for prefix, name in by_seed if prefix == label} | shared
