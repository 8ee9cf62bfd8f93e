"""W&B and TensorBoard. metrics.csv is always written as well."""

import contextlib
import netrc
import os
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlparse

import numpy as np

from lightsac.core.errors import notice, require
from lightsac.settings.run import WandbSettings

TD_ERRORS = "critic/td_error"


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
        arguments = {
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
            "settings": {"quiet": True, "console": "off", "init_timeout": 30},
        }
        self.run = None
        if os.environ.get("WANDB_MODE") == "disabled":
            self.run = self.wandb.init(**arguments)
        elif os.environ.get("WANDB_MODE") not in ("offline", "dryrun"):
            problem = "has no API key (run `wandb login`)"
            if has_wandb_key():
                try:
                    self.run = self.wandb.init(resume="allow", **arguments)
                except self.wandb.errors.Error as error:
                    problem = f"cannot be used ({error})"
            if self.run is None:
                notice(f"W&B {problem}, so this run logs offline. Upload it later: wandb sync {folder}/wandb/offline-*")
        self.run = self.run or self.wandb.init(mode="offline", **arguments)
        # W&B's own counter cannot go back to a checkpoint, so the axis is an ordinary key.
        self.run.define_metric("step")
        self.run.define_metric("*", step_metric="step")

    def log(self, row: dict[str, float], td_errors: np.ndarray | None) -> None:
        assert self.run is not None
        self.run.log(row if td_errors is None else row | {TD_ERRORS: self.wandb.Histogram(td_errors.astype(float))})

    def finish(self, results: dict[str, Any], checkpoint: Path, video: Path | None) -> None:
        assert self.run is not None
        self.run.summary.update(
            {name: results[name] for name in ("status", "algo", "env", "dataset", "best_return_mean")}
        )
        if video is not None:
            self.run.log({"step": results["steps"], "eval/video": self.wandb.Video(str(video), format="mp4")})
        if self.settings.artifact and results["status"] == "finished":
            self.run.log_artifact(str(checkpoint), name=f"checkpoint-{self.run.id}", type="model")
        self.run.finish(exit_code=int(results["status"] != "finished"))


def has_wandb_key() -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    for file in (os.environ.get("NETRC"), "~/.netrc", "~/_netrc"):
        with contextlib.suppress(OSError, netrc.NetrcParseError):
            hosts = netrc.netrc(os.path.expanduser(file)).hosts if file else {}
            server = urlparse(os.environ.get("WANDB_BASE_URL", "")).netloc
            if any(host == server or (not server and "wandb" in host) for host in hosts):
                return True
    return False
