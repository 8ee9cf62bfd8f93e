"""A contender's process, which runs only while it has the turn."""

import os
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lightsac.core.errors import UserError

POLL_SECONDS = 0.002


class Process:
    """The clock is read from outside, when a row reaches `metrics`, so it is the same for every library.

    Seeds and jobs that train together get their rows together, so a * in `metrics` stands for any one's folder.
    """

    def __init__(
        self, command: list[str], variables: dict[str, str], cores: list[int], metrics: Path, log: Path
    ) -> None:
        self.command, self.metrics, self.log = command, metrics, log
        with log.open("w") as output:
            self.child = subprocess.Popen(
                command,
                stdout=output,
                stderr=output,
                env=os.environ | variables,
                preexec_fn=lambda: os.sched_setaffinity(0, cores),  # JAX ignores the thread variables
            )

    def run_to(self, step: int) -> float:
        """The seconds that it needs to get there. It is then paused."""
        start, size = time.perf_counter(), 0
        self.child.send_signal(signal.SIGCONT)
        while True:
            if self.metrics.parent.name == "*":
                self.metrics = min(self.metrics.parents[1].glob(f"*/{self.metrics.name}"), default=self.metrics)
            if self.metrics.exists() and size != (size := self.metrics.stat().st_size) and self._step() >= step:
                self.child.send_signal(signal.SIGSTOP)
                return time.perf_counter() - start
            if self.child.poll() is not None:
                raise self._failure()
            time.sleep(POLL_SECONDS)

    def finish(self) -> float:
        """Its peak resident megabytes."""
        self.child.send_signal(signal.SIGCONT)
        _, status, usage = os.wait4(self.child.pid, 0)
        self.child.returncode = os.waitstatus_to_exitcode(status)
        if self.child.returncode:
            raise self._failure()
        return usage.ru_maxrss * 1024 / 1e6

    def _step(self) -> int:
        cells = (line.partition(",")[0] for line in self.metrics.read_text().splitlines())
        return max((int(cell) for cell in cells if cell.isdigit()), default=0)

    def _failure(self) -> UserError:
        return UserError(f"This failed: {' '.join(self.command)}\n{self.log.read_text(errors='replace')[-3000:]}")


def steps_needed(warm_up: int, window: int, rounds: int) -> int:
    """With a spare window, so that a run's last evaluation and save are not timed."""
    return warm_up + (rounds + 1) * window


@contextmanager
def warmed_up(starting: Iterable[Process], warm_up: int) -> Iterator[list[Process]]:
    """Give it a generator, so that each starts when the one before is paused. All are ended on leaving."""
    with ExitStack() as cleanup:
        processes = []
        for process in starting:
            cleanup.callback(process.child.kill)
            process.run_to(warm_up)
            processes.append(process)
        yield processes


def take_turns(processes: list[Process], warm_up: int, window: int, rounds: int) -> list[list[float]]:
    """Each one's milliseconds per step in every round. Short turns give all the same slow spells of the machine."""
    turns = [[process.run_to(warm_up + (done + 1) * window) for process in processes] for done in range(rounds)]
    return [[1000 * seconds / window for seconds in column] for column in zip(*turns, strict=True)]
