"""A progress bar on a terminal or in a notebook, and plain lines anywhere else."""

import logging
import os
import sys
import time
from collections import deque
from typing import Any

from lightning import Callback, Trainer
from tqdm import tqdm

from lightsac.core.messages import logger, say, show_messages_unless_handled
from lightsac.core.text import amount
from lightsac.envs.episodes import describe_scores
from lightsac.loop.module import labels_of

FIRST_LINE_SECONDS = 3
LINE_EVERY_SECONDS = 10


class Progress(Callback):
    """Counts environment steps, or updates offline, and shows the latest score and the time left."""

    bar: Any = None

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        show_messages_unless_handled()
        self.data: Any = trainer.datamodule  # type: ignore[attr-defined]
        self.total, self.score, self.clock = self.data.steps, "", pl_module.clock
        self.updates_at_start, self.is_learning = self.clock.updates, False
        self._measure_anew()
        if not trainer.is_global_zero or not logger.isEnabledFor(logging.INFO):
            return
        self.data.between_steps.append(self._show)
        if _has_a_screen():
            unit = self.data.unit.split()[-1].removesuffix("s")
            self.bar = tqdm(
                total=self.total,
                initial=self.data.step,
                unit=unit,
                dynamic_ncols=True,
                smoothing=0.05,
                mininterval=0.3,
                file=sys.stdout,
            )

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking or not trainer.is_global_zero:
            return
        scores = {name: float(x) for name, x in trainer.callback_metrics.items()}
        names = [f"{label}/eval/return_mean" for label in labels_of(self.data.seeds)]
        each = [amount(scores[name]) for name in names if name in scores]
        self._show(f"returns {', '.join(each)}" if each else describe_scores(scores))

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        self.on_train_end(trainer, pl_module)

    def _now(self) -> float:
        """On a clock that stands still while the update compiles, which says nothing about the time left."""
        return time.monotonic() - self.clock.seconds_compiling

    def _measure_anew(self) -> None:
        self.lines = deque([(self.data.step, self._now())], maxlen=6)
        self.next_line = self._now() + FIRST_LINE_SECONDS

    def _show(self, score: str | None = None) -> None:
        step, self.score = self.data.step, score or self.score
        if not self.is_learning and self.clock.updates > self.updates_at_start:
            self.is_learning = True
            self._measure_anew()  # the random steps before were many times faster
            if self.bar is not None:
                self.bar.update(step - self.bar.n)
                self.bar.unpause()
        if self.bar is not None:
            if score:
                self.bar.set_postfix_str(score, refresh=False)
            self.bar.update(step - self.bar.n)
        elif score or self._now() > self.next_line:
            say(self._line(step))

    def _line(self, step: int) -> str:
        earlier_step, earlier_time = self.lines[0]
        self.lines.append((step, self._now()))
        self.next_line = self._now() + LINE_EVERY_SECONDS
        rate = max(step - earlier_step, 1) / (self._now() - earlier_time)
        count = f"{step:,}/{self.total:,}" if self.total else f"{step:,}"
        parts = [f"{count} {self.data.unit}", f"{rate:,.1f}/s"]
        if not self.clock.updates:
            parts.append("collecting before the first update" if step else "before the first update")
        elif self.total:
            parts.append(f"{tqdm.format_interval(max(self.total - step, 0) / rate)} left")
        return "  ".join([*parts, self.score]).rstrip()


def _has_a_screen() -> bool:
    if type(sys.stdout).__module__.startswith("ipykernel"):
        return True
    # tqdm draws nothing on a terminal that has no size, as in some containers.
    return sys.stdout.isatty() and all(os.get_terminal_size(sys.stdout.fileno()))
