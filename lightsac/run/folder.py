"""A run's folder: its lock, and the files that say what the run is and how far it got."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from lightsac.core.errors import UserError
from lightsac.core.migration import FORMAT_VERSION, current_config
from lightsac.core.paths import atomic_write


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config, self.results = self.path / "config.yaml", self.path / "results.json"
        self.metrics, self.curve = self.path / "metrics.csv", self.path / "curve.png"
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
            if any(file.exists() for file in (self.results, self.metrics, self.last)):
                raise UserError(f"{self.path} holds results but no config.yaml. Pick another run_dir.")
            return None
        with contextlib.suppress(yaml.YAMLError, UnicodeDecodeError):
            config = yaml.safe_load(self.config.read_text(encoding="utf-8"))
            if isinstance(config, dict) and {"algo", "steps", "seed"} <= config.keys():
                return current_config(config, self.read_results().get("format_version", FORMAT_VERSION))
        raise UserError(f"{self.config} is not a lightsac run's config. Pick another run_dir.")

    def read_results(self) -> dict[str, Any]:
        try:
            results = json.loads(self.results.read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError):
            return {}
        if results.get("format_version", 0) > FORMAT_VERSION:
            raise UserError(f"{self.path} was written by a newer lightsac. Upgrade it.")
        return results

    def write_config(self, config: dict[str, Any]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        with atomic_write(self.config) as file:
            file.write(yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode())

    def write_results(self, results: dict[str, Any]) -> None:
        with atomic_write(self.results) as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION, **results}, indent=2).encode())
