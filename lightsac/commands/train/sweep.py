"""What makes a multirun survive: shared cores, and stopping as a whole."""

import gc
import itertools
import os
import shlex
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins

from lightsac.core.errors import RunEnded, UserError, notice
from lightsac.core.messages import show_messages
from lightsac.core.signals import STOP_FILE_VARIABLE, STOP_SIGNALS, sweep_is_stopping


class PastHydra(BaseException):
    """Carries an error out unseen. After an Exception, Hydra would comment on it and start the next job."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@contextmanager
def as_job(name: str, hydra_config: Any) -> Iterator[None]:
    launcher = hydra_config.launcher._target_
    try:
        with _one_core(Path(hydra_config.sweep.dir)) if launcher.endswith("LocalLauncher") else nullcontext():
            if sweep_is_stopping():
                raise RunEnded("The sweep was stopped. Repeat the command with the same run_dir to go on.", 143)
            show_messages()  # a launcher's process has not been through main
            print(f"\nJob {hydra_config.job.num}: {name}", flush=True)
            yield
    except RunEnded as ending:
        if ending.exit_status > 128 and launcher.endswith(("BasicLauncher", "StackedLauncher")):
            raise PastHydra(ending) from None
        print(f"{name}: {ending}", file=sys.stderr)
        _forget_locals(ending)
        raise
    except Exception as error:
        if isinstance(error, UserError):
            print(f"{name} was refused: {error}", file=sys.stderr)
        else:
            traceback.print_exc()  # Hydra shows only the first job's, and only at the end
        _forget_locals(error)
        raise


def maximise_by_default() -> None:
    """A job returns its score, and Hydra's Optuna sweeper would minimise it."""
    Plugins.instance()  # which registers the sweeper's defaults, if it is installed
    store = ConfigStore.instance()
    if "optuna.yaml" in store.list("hydra/sweeper"):
        defaults = store.load("hydra/sweeper/optuna.yaml")
        defaults.node.direction = "maximize"
        store.store("optuna", defaults.node, group="hydra/sweeper", provider=defaults.provider)


@contextmanager
def relaying_signals(argv: list[str]) -> Iterator[None]:
    """With jobs in other processes of this machine, a signal to the parent asks them all to save and stop."""
    if not {"hydra/launcher=joblib", "hydra/launcher=submitit_local"} & set(argv):
        yield
        return
    stop_file = Path(tempfile.gettempdir(), f"lightsac-stop-{os.getpid()}")
    os.environ[STOP_FILE_VARIABLE] = str(stop_file)

    def relay(number: int, frame: Any) -> None:
        notice("Waiting for the running jobs to save.")
        stop_file.touch()

    before = {number: signal.signal(number, relay) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        stop_file.unlink(missing_ok=True)
        del os.environ[STOP_FILE_VARIABLE]


def print_ending(folder: str) -> None:
    if (search := Path(folder, "optimization_results.yaml")).exists():
        print(f"\n{search.read_text()}", end="")
    if Path(folder).is_dir():
        print(f"\nCompare the runs with: lightsac report {shlex.quote(folder)}")


def _forget_locals(error: BaseException | None) -> None:
    """Hydra keeps a failed job's error until the sweep ends, and its frames hold the replay buffer."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__
    gc.collect()


@contextmanager
def _one_core(folder: Path) -> Iterator[None]:
    """submitit's local executor starts every job at once, so they queue here. joblib divides the cores itself."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    import torch

    torch.set_num_threads(1)
    for core in itertools.cycle(range(cores)):
        try:
            lock = FileLock(folder / f".core-{core}").acquire(blocking=False)
        except Timeout:
            time.sleep(0.5 / cores)
            continue
        with lock:
            yield
        return
