"""Everything that one seed writes: results, metrics, curve, best weights and outside loggers."""

import math
import platform
import secrets
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import numpy as np

from lightsac.core import checkpoint as checkpoints
from lightsac.core.errors import UserError, notice
from lightsac.envs.make import Task
from lightsac.policy import load_policy
from lightsac.run import curve, video
from lightsac.run.folder import RunFolder
from lightsac.run.loggers import Logger, TensorBoardLogger, WandbLogger
from lightsac.run.metrics_file import MetricsFile
from lightsac.settings.run import Wandb


@dataclass(frozen=True)
class Subject:
    """What is trained on what. The seeds of one process share it."""

    algo: str
    task: Task | None
    dataset: dict[str, Any] | None
    reference: tuple[float, float] | None
    unit: str
    group: str  # the same for all seeds of a config

    @property
    def title(self) -> str:
        return f"{self.algo} on {self.dataset['id'] if self.dataset else self.task.name if self.task else ''}"


class Record:
    def __init__(self, folder: RunFolder, subject: Subject, config: dict[str, Any]) -> None:
        self.folder, self.subject, self.config, self.seed = folder, subject, config, config["seed"]
        self.state: dict[str, Any] = {
            "rows": 0,
            "scores": {},
            "best": None,
            "error": None,
            "steps": 0,
            "updates": 0,
        }
        self.logger: Logger | None = None
        self.wandb_id: str | None = None

    def open(self) -> None:
        self.wandb_id = self.folder.read_results().get("wandb_id")
        self.folder.write_config(self.config)
        self.metrics = MetricsFile(self.folder.metrics, self.state["rows"])
        if self.config["logger"] == "wandb":
            self.wandb_id = self.wandb_id or secrets.token_hex(6)
            settings = Wandb(**self.config["wandb"])
            self.logger = WandbLogger(self.folder.path, settings, self.wandb_id, self.subject.group, self.config)
        elif self.config["logger"] == "tensorboard":
            self.logger = TensorBoardLogger(self.folder.path, self.state["steps"])
        self.write_results("stopped")  # which is what a kill would leave

    def log(self, row: dict[str, float], td_errors: np.ndarray | None) -> None:
        self.metrics.append(row)
        self.state["rows"] = len(self.metrics.rows)
        if self.logger is not None:
            self.logger.log(row, td_errors)

    def note_scores(self, scores: dict[str, float], weights: dict[str, Any]) -> None:
        self.state["scores"] = scores
        found = scores.get("eval/return_mean", math.nan)
        if found > (-math.inf if self.state["best"] is None else self.state["best"]):
            self.state["best"] = found
            checkpoints.write(self.stamped(weights), self.folder.best)

    def stamped(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        """With what `evaluate`, `collect` and `select` need to know about the run."""
        task = self.subject.task
        checkpoint["lightsac"]["run"] = {
            "seed": self.seed,
            "task": task.model_dump(mode="json") if task else None,
            "reference": self.subject.reference,
            "dataset": self.subject.dataset,
            "config": self.config,
        }
        return checkpoint

    def results(self, status: str) -> dict[str, Any]:
        subject, state = self.subject, self.state
        scores = {name: x if math.isfinite(x) else None for name, x in state["scores"].items()}
        held_out = {name: scores.get(f"holdout/{name}") for name in ("td_error", "action_error")}
        return {
            "status": "failed" if state["error"] else status,
            "algo": subject.algo,
            "env": subject.task.name if subject.task else None,
            "dataset": subject.dataset,
            "seed": self.seed,
            "steps": state["steps"],
            "updates": state["updates"],
            "step_unit": subject.unit,
            "return_mean": scores.get("eval/return_mean"),
            "return_std": scores.get("eval/return_std"),
            "best_return_mean": state["best"],
            "normalized_score": scores.get("eval/normalized_score"),
            "reference": subject.reference,
            "holdout": held_out if "holdout/action_error" in scores else None,
            "error": state["error"],
            "wandb_id": self.wandb_id,
            "versions": versions(),
        }

    def write_results(self, status: str) -> None:
        self.folder.write_results(self.results(status))

    def close(self, status: str) -> None:
        try:
            data_return = self.subject.dataset["return_mean"] if self.subject.dataset else None
            curve.draw(self.metrics, self.folder.curve, self.subject.title, self.subject.unit, data_return)
            self.write_results(status)
        finally:
            if self.logger is not None:
                results = self.results(status)
                filmed = self.config["wandb"]["video"] and results["status"] == "finished"
                self.logger.finish(results, self.folder.last, self._film() if filmed else None)

    def _film(self) -> Any:
        assert self.subject.task is not None
        path = self.folder.path / "video.mp4"
        try:
            video.film(self.subject.task, load_policy(self.folder.path), self.seed, path)
        except UserError as error:  # the run is worth more than its film
            notice(f"No video: {error}")
            return None
        return path


def describe_scores(scores: dict[str, float]) -> str:
    if "eval/return_mean" in scores:
        normalised = f", normalised {scores['eval/normalized_score']:.1f}" if "eval/normalized_score" in scores else ""
        return f"return {scores['eval/return_mean']:,.1f} ± {scores['eval/return_std']:,.1f}{normalised}"
    names = {"holdout/td_error": "TD error", "holdout/action_error": "action error"}
    held_out = ", ".join(f"{label} {scores[name]:.4g}" for name, label in names.items() if name in scores)
    return f"held-out {held_out}" if held_out else "no score"


def versions() -> dict[str, str]:
    wanted = ("lightsac", "torch", "lightning", "gymnasium", "mujoco", "minari", "numpy")
    found = {name: next((d.version for d in metadata.distributions(name=name)), "not installed") for name in wanted}
    return {"python": platform.python_version(), **found}
