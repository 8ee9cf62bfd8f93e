"""Everything that one seed writes: results, metrics, curve, best weights and outside loggers."""

import math
import platform
import secrets
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from lightsac.core import checkpoint as checkpoints
from lightsac.core.errors import UserError, notice
from lightsac.core.results import CodeRecord, DatasetRecord, HoldoutErrors, Results
from lightsac.envs.factory import EnvFactory
from lightsac.policy.trained import load_policy
from lightsac.run import curve, evaluation
from lightsac.run.config import Config
from lightsac.run.folder import RunFolder
from lightsac.run.loggers import Logger, TensorBoardLogger, WandbLogger
from lightsac.run.metrics_file import MetricsFile
from lightsac.settings.run import WandbSettings


@dataclass(frozen=True)
class RunDescription:
    """What is trained on what. The seeds of one process share it."""

    algo: str
    task: EnvFactory | None  # in which the policy is scored
    dataset: dict[str, Any] | None
    reference: tuple[float, float] | None
    why_no_reference: str | None
    code: CodeRecord
    unit: str
    group: str  # the same for all seeds of a config

    @property
    def title(self) -> str:
        return f"{self.algo} on {self.dataset['id'] if self.dataset else self.task.name if self.task else ''}"


class Record:
    def __init__(self, folder: RunFolder, about: RunDescription, config: Config, seed: int) -> None:
        self.folder, self.about, self.seed, self.concealed = folder, about, seed, config.concealed
        self.config: dict[str, Any] = config.plain() | {"seed": seed, "run_dir": str(folder.path)}
        self.state: dict[str, Any] = {
            "rows": 0,
            "scores": {},
            "best": None,
            "error": None,
            "steps": 0,
            "updates": 0,
        }
        self.loggers: list[Logger] = []
        self.saved_step = 0
        self.ended_by: str | None = None
        self.wandb_id: str | None = None

    def open(self) -> None:
        earlier = self.folder.read_results()
        self.wandb_id = earlier.wandb_id if earlier else None
        self.folder.write_config(self.config)
        self.metrics = MetricsFile(self.folder.metrics, self.state["rows"])
        named = self.config["logger"] if isinstance(self.config["logger"], list) else [self.config["logger"]]
        if "wandb" in named:
            settings, wanted_id = WandbSettings(**self.config["wandb"]), self.wandb_id or secrets.token_hex(6)
            logger = WandbLogger(self.folder.path, settings, wanted_id, self.about.group, self.config)
            logger.catch_up(self.metrics)
            self.wandb_id = logger.id
            self.loggers.append(logger)
        if "tensorboard" in named:
            self.loggers.append(TensorBoardLogger(self.folder.path, self.state["steps"]))
        self.write_results("stopped")  # which is what a kill would leave

    def log(self, row: dict[str, float], td_errors: np.ndarray | None) -> None:
        self.metrics.append(row)
        self.state["rows"] = len(self.metrics)
        for logger in self.loggers:
            logger.log(row, td_errors)

    def note_scores(self, scores: dict[str, float], weights: dict[str, Any], step: int) -> None:
        self.state["scores"] = scores
        found = scores.get("eval/return_mean", math.nan)
        if found > (-math.inf if self.state["best"] is None else self.state["best"]):
            self.state["best"] = found
            self.write_weights(weights, self.folder.best)
        if keep := self.config["checkpoint"]["keep"]:
            self.write_weights(weights, self.folder.kept(step))
            self.folder.keep_latest(keep, step)

    def forget_scores(self) -> None:
        """They were made under another evaluation."""
        self.state |= {"scores": {}, "best": None}

    def stamp(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        """With what `evaluate`, `collect` and `select` need to know about the run."""
        task = self.about.task
        checkpoint["lightsac"]["run"] = {
            "seed": self.seed,
            "task": self.concealed(task.description()) if task else None,
            "reference": self.about.reference,
            "dataset": self.about.dataset,
            "code": self.about.code.model_dump(),
            "config": self.config,
        }
        return checkpoint

    def without_secrets(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        settings = checkpoint["hyper_parameters"]
        checkpoint["hyper_parameters"] = self.concealed(settings) | {"spec": settings["spec"]}
        checkpoint["lightsac"]["policy"] = self.concealed(checkpoint["lightsac"]["policy"])
        return checkpoint

    def write_weights(self, weights: dict[str, Any], path: Path) -> None:
        checkpoints.write(self.without_secrets(self.stamp(weights)), path)

    def results(self, status: Any) -> Results:
        about, state = self.about, self.state
        scores = {name: x if math.isfinite(x) else None for name, x in state["scores"].items()}
        held_out = HoldoutErrors(
            td_error=scores.get("holdout/td_error"), action_error=scores.get("holdout/action_error")
        )
        return Results(
            status="failed" if state["error"] else status,
            algo=about.algo,
            env=about.task.name if about.task else None,
            dataset=DatasetRecord(**about.dataset) if about.dataset else None,
            seed=self.seed,
            steps=state["steps"],
            updates=state["updates"],
            step_unit=about.unit,
            return_mean=scores.get("eval/return_mean"),
            return_std=scores.get("eval/return_std"),
            best_return_mean=state["best"],
            normalized_score=scores.get("eval/normalized_score"),
            normalized_score_note=about.why_no_reference,
            success_rate=scores.get("eval/success_rate"),
            reference=about.reference,
            holdout=held_out if "holdout/action_error" in scores else None,
            error=state["error"],
            ended_by=self.ended_by,
            saved_step=self.saved_step,
            action_repeat=about.task.settings.action_repeat if about.task else 1,
            wandb_id=self.wandb_id,
            code=about.code,
            versions=versions(),
        )

    def write_results(self, status: str) -> None:
        self.results(status).write(self.folder.results)

    def close(self, status: str) -> None:
        try:
            data_return = self.about.dataset["return_mean"] if self.about.dataset else None
            curve.draw(self.metrics, self.folder.curve, self.about.title, self.about.unit, data_return)
            self.write_results(status)
        finally:
            results = self.results(status)
            film = self._film() if self.config["wandb"]["video"] and results.status == "finished" else None
            for logger in self.loggers:
                logger.finish(results.model_dump(mode="json"), self.folder.last, film)

    def _film(self) -> Path | None:
        assert self.about.task is not None
        try:
            path = evaluation.default_video(self.folder.path)
            return evaluation.film(self.about.task, load_policy(self.folder.path), self.seed, path)
        except UserError as error:  # the run is worth more than its film
            notice(f"No video: {error}")
            return None


@cache
def versions() -> dict[str, str | None]:
    wanted = ("lightsac", "torch", "lightning", "gymnasium", "mujoco", "minari", "numpy")
    found = {name: next((d.version for d in metadata.distributions(name=name)), "not installed") for name in wanted}
    return {"python": platform.python_version(), **found}
