"""A progress bar on a terminal, and plain lines anywhere else."""

import os
import sys
import time
from collections import deque
from typing import Any

from lightning import Callback, Trainer
from tqdm import tqdm

from lightsac.envs.episodes import describe_scores

LINE_EVERY_SECONDS = 30


class Progress(Callback):
    """Counts environment steps, or updates offline, and shows the latest score."""

    bar: Any = None

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.data: Any = trainer.datamodule  # type: ignore[attr-defined]
        self.total, self.score, unit = self.data.steps, "", self.data.unit.split()[-1][:-1]
        self.clock = pl_module.clock
        # The rate is that of the last few lines, because the first, random steps are many times faster.
        self.lines = deque([(self.data.step, self._now())], maxlen=3)
        if not trainer.is_global_zero:
            return
        self.data.between_steps.append(self._show)
        # tqdm draws nothing on a terminal that has no size, as in some containers.
        if sys.stderr.isatty() and sys.stdout.isatty() and all(os.get_terminal_size(sys.stderr.fileno())):
            self.bar = tqdm(total=self.total, initial=self.data.step, unit=unit, dynamic_ncols=True, smoothing=0.05)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking or not trainer.is_global_zero:
            return
        scores = {name: float(x) for name, x in trainer.callback_metrics.items()}
        each = [scores[name] for seed in self.data.seeds if (name := f"seed-{seed}/eval/return_mean") in scores]
        self._show("returns " + ", ".join(f"{x:,.0f}" for x in each) if each else describe_scores(scores))

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.bar is not None:
            self.bar.close()

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        self.on_train_end(trainer, pl_module)

    def _now(self) -> float:
        """On a clock that stands still while the update compiles, which says nothing about the time left."""
        return time.monotonic() - self.clock.seconds_compiling

    def _show(self, score: str | None = None) -> None:
        step, self.score = self.data.step, score or self.score
        if self.bar is not None:
            if score:
                self.bar.set_postfix_str(score, refresh=False)
            self.bar.update(step - self.bar.n)
        elif score or self._now() - self.lines[-1][1] > LINE_EVERY_SECONDS:
            earlier_step, earlier_time = self.lines[0]
            self.lines.append((step, self._now()))
            rate = max(step - earlier_step, 1) / (self._now() - earlier_time)
            left = f"{tqdm.format_interval(max(self.total - step, 0) / rate)} left  " if self.total else ""
            count = f"{step:,}/{self.total:,}" if self.total else f"{step:,}"
            print(f"{count} {self.data.unit}  {rate:,.1f}/s  {left}{self.score}".rstrip(), flush=True)
