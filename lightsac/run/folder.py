"""A run's folder: its lock, and the files that say what the run is and how far it got."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from lightsac.core.errors import UserError
from lightsac.core.migration import current_config, format_of_config
from lightsac.core.paths import atomic_write
from lightsac.core.results import DamagedResults, Results, read_results

# Data that was given in Python.
KEPT_LOG, KEPT_SOURCE = "log.npz", "lightsac.datasets.sources.kept.load"


def with_log_near(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A run's own copy of its data moves with it. `folder` is the run's, or one inside it."""
    if (config.get("data") or {}).get("_target_") != KEPT_SOURCE:
        return config
    places = [place / KEPT_LOG for place in (folder, *folder.absolute().parents)]
    path = next((place for place in places if place.exists()), places[0])
    return config | {"data": config["data"] | {"path": str(path)}}


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config, self.results = self.path / "config.yaml", self.path / "results.json"
        self.metrics, self.curve = self.path / "metrics.csv", self.path / "curve.png"
        self.log = self.path / KEPT_LOG
        self.last, self.best = (self.path / "checkpoints" / f"{name}.ckpt" for name in ("last", "best"))

    def kept(self, step: int) -> Path:
        return self.last.with_name(f"step-{step}.ckpt")

    def keep_latest(self, count: int, step: int) -> None:
        """Later ones are from before a kill, and will be written again."""
        found = (file.stem.removeprefix("step-") for file in self.last.parent.glob("step-*.ckpt"))
        for old in sorted(int(x) for x in found if x.isdigit() and int(x) <= step)[:-count]:
            self.kept(old).unlink()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The system releases the lock when the process dies, however it dies."""
        new, lock_file = not self.path.exists(), self.path / ".lock"
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(lock_file).acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another process is training in {self.path}. Stop it, or pick another run_dir.") from None
        except OSError as error:
            raise UserError(f"Cannot write to run_dir={self.path}: {error.strerror}. Pick another folder.") from error
        try:
            with lock:
                yield
        finally:
            if new and set(self.path.iterdir()) <= {lock_file}:  # the run was refused before it began
                lock_file.unlink(missing_ok=True)
                self.path.rmdir()

    def read_config(self) -> dict[str, Any] | None:
        if not self.config.exists():
            self._require_nothing_to_lose()
            return None
        with contextlib.suppress(yaml.YAMLError, UnicodeDecodeError):
            config = yaml.safe_load(self.config.read_text(encoding="utf-8"))
            if isinstance(config, dict) and {"algo", "steps", "seed"} <= config.keys():
                return with_log_near(current_config(config, self._format_version(config)), self.path)
        raise UserError(f"{self.config} is not a lightsac run's config. Pick another run_dir.")

    def read_results(self) -> Results | None:
        """None if there are none. A run that goes on writes damaged ones anew from its checkpoint."""
        try:
            return read_results(self.results)
        except (FileNotFoundError, NotADirectoryError, DamagedResults):
            return None

    def write_config(self, config: dict[str, Any]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        with atomic_write(self.config) as file:
            file.write(yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode())

    def members(self, config: dict[str, Any]) -> dict[int, "RunFolder"]:
        """The folder of each seed, which for a single one is this."""
        if not config.get("seeds") or self.results.exists():
            return {config["seed"]: self}
        return {seed: RunFolder(self.path / f"seed-{seed}") for seed in config["seeds"]}

    def _format_version(self, config: dict[str, Any]) -> int:
        found = (member.read_results() for member in self.members(config).values())
        return format_of_config(config, [results.format_version for results in found if results])

    def _require_nothing_to_lose(self) -> None:
        for file in (self.results, self.metrics, self.curve, self.last, self.best, self.log):
            if file.exists():
                raise UserError(f"{self.path} holds {file.name} but no config.yaml of a run. Pick another run_dir.")
