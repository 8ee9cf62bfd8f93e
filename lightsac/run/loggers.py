"""W&B and TensorBoard. metrics.csv is always written as well."""

import contextlib
import json
import netrc
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlparse

import numpy as np

from lightsac.core.errors import UserError, notice, require
from lightsac.run import wandb_files
from lightsac.settings.run import WandbSettings

TD_ERRORS = "critic/td_error"
PLACE = ("step", "updates")
FINISH_SECONDS = 60  # half of the warning that submitit asks of SLURM, so that there is time to requeue


class Logger(Protocol):
    def log(self, row: dict[str, float], td_errors: np.ndarray | None) -> None: ...

    def finish(self, results: dict[str, Any], checkpoint: Path, video: Path | None) -> None: ...


class TensorBoardLogger:
    def __init__(self, folder: Path, first_step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.writer = SummaryWriter(str(folder / "tensorboard"), purge_step=first_step + 1)

    def log(self, row: dict[str, float], td_errors: np.ndarray | None) -> None:
        for name in row.keys() - {"step"}:
            self.writer.add_scalar(name, row[name], row["step"])
        if td_errors is not None:
            self.writer.add_histogram(TD_ERRORS, td_errors, row["step"])

    def finish(self, results: dict[str, Any], checkpoint: Path, video: Path | None) -> None:
        self.writer.close()


class WandbLogger:
    """Uses W&B directly: Lightning's logger would merge the jobs of a sweep, and holds one run per process."""

    def __init__(self, folder: Path, settings: WandbSettings, run_id: str, group: str, config: dict[str, Any]) -> None:
        self.wandb, self.settings = require("wandb", "wandb"), settings
        arguments: dict[str, Any] = {
            "project": settings.project,
            "entity": settings.entity,
            "tags": list(settings.tags),
            "group": settings.group or group,
            "name": f"{group}-seed{config['seed']}",
            "id": run_id,
            "config": config,
            "allow_val_change": True,  # steps may be raised on resume
            "dir": folder.resolve(),  # W&B's service has its own working folder
            "reinit": "create_new",
            "resume": "allow",  # offline too, or syncing a later part would overwrite the earlier ones
            "settings": {"quiet": True, "console": "off", "init_timeout": 30},
        }
        arguments["settings"]["finish_timeout"] = float(os.environ.get("WANDB_FINISH_TIMEOUT", FINISH_SECONDS))
        self.run = self._start(arguments, folder)
        self.id: str = self.run.id  # a sweep agent overrides the one that was asked for
        # W&B's own counter cannot go back to a checkpoint, so the axis is an ordinary key.
        self.run.define_metric("step")
        self.run.define_metric("*", step_metric="step")
        self.sent_up_to = _place(dict(self.run.summary) if self.run.resumed else {})
        for row in wandb_files.history(folder, self.id):
            self.sent_up_to = max(self.sent_up_to, _place({x: json.loads(row[x]) for x in PLACE if x in row}))

    def catch_up(self, rows: Iterable[dict[str, str]]) -> None:
        """With rows of metrics.csv that were still on their way to W&B when the run was killed."""
        for row in rows:
            self.log({name: (int if name in PLACE else float)(x) for name, x in row.items() if x}, None)

    def log(self, row: dict[str, float], td_errors: np.ndarray | None) -> None:
        if _place(row) > self.sent_up_to:  # a killed run repeats the steps since its checkpoint
            histogram = {} if td_errors is None else {TD_ERRORS: self.wandb.Histogram(td_errors.astype(float))}
            self.run.log(row | histogram)

    def finish(self, results: dict[str, Any], checkpoint: Path, video: Path | None) -> None:
        self.run.summary.update(
            {name: results[name] for name in ("status", "algo", "env", "dataset", "best_return_mean")}
        )
        if video is not None:
            self.run.log({"step": results["steps"], "eval/video": self.wandb.Video(str(video), format="mp4")})
        if self.settings.artifact and results["status"] == "finished":
            self.run.log_artifact(str(checkpoint), name=f"checkpoint-{self.run.id}", type="model")
        self.run.finish(exit_code=int(results["status"] != "finished"))

    def _start(self, arguments: dict[str, Any], folder: Path) -> Any:
        if os.environ.get("WANDB_MODE") == "disabled":
            return self.wandb.init(**arguments)
        if os.environ.get("WANDB_MODE") not in ("offline", "dryrun"):
            problem = "has no API key (run `wandb login`)"
            if has_wandb_key():
                try:
                    return self.wandb.init(**arguments)
                except self.wandb.errors.Error as error:
                    problem = f"cannot be used ({error})"
            notice(f"W&B {problem}, so this run logs offline. Upload it later: wandb sync {folder}/wandb/offline-*")
        return self.wandb.init(mode="offline", **arguments)


def require_one_run_under_an_agent(several: bool) -> None:
    if several and "WANDB_SWEEP_ID" in os.environ:
        raise UserError(
            "A W&B sweep agent gives this command one run id, which several seeds or jobs would share. "
            "Leave out seeds and -m, and make seed a parameter of the sweep."
        )


def _place(row: dict[str, Any]) -> tuple[float, ...]:
    return tuple(row.get(name, -1) for name in PLACE)


def has_wandb_key() -> bool:
    """For the server that W&B will use, which `wandb login --host` stores among its settings."""
    settings = require("wandb", "wandb").setup().settings
    if settings.api_key or settings.identity_token_file:
        return True
    for file in filter(None, [os.environ.get("NETRC"), "~/.netrc", "~/_netrc"]):
        with contextlib.suppress(OSError, netrc.NetrcParseError):
            if urlparse(settings.base_url).netloc in netrc.netrc(os.path.expanduser(file)).hosts:
                return True
    return False
