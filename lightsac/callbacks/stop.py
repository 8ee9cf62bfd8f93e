"""Requests to stop, which are noted and then honoured between two updates."""

import signal
import threading
import time
from types import FrameType
from typing import Any

from lightning import Callback, Trainer

from lightsac.core import ranks
from lightsac.core.errors import Interrupted, notice
from lightsac.core.signals import STOP_SIGNALS, sweep_is_stopping
from lightsac.envs.boundary import is_waiting


class StopOnSignal(Callback):
    """Ends `fit` between two updates on Ctrl-C, SIGTERM, SIGUSR1 or SIGUSR2, or `seconds` after it began.

    If the environment hangs, a second signal breaks out of it. `reason` says what stopped the run.
    """

    def __init__(self, seconds: float | None = None) -> None:
        self.seconds = seconds
        self.received: list[int] = []
        self.reason: str | None = None
        self.before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        self.can_listen = threading.current_thread() is threading.main_thread()

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.trainer, self.vote, self.began = trainer, ranks.Vote(), time.monotonic()
        self.received, self.reason, self.next_look = [], None, 0.0
        self.data: Any = trainer.datamodule  # type: ignore[attr-defined]
        self.data.between_steps.append(self._look)
        for number in STOP_SIGNALS if self.can_listen else ():  # only now, so that it replaces Lightning's handlers
            signal.signal(number, self._note)

    def teardown(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        self.restore()

    def restore(self) -> None:
        for number, handler in self.before.items() if self.can_listen else ():
            signal.signal(number, handler)

    def pass_on(self) -> None:
        """To the handlers that were there first: submitit's requeues the job."""
        for number in self.received:
            if callable(handler := self.before[number]) and handler is not signal.default_int_handler:
                handler(number, None)

    def _look(self) -> None:
        now = time.monotonic()
        if not self.received and now > self.next_look:
            self.next_look = now + 0.5
            self.received += [signal.SIGTERM] * sweep_is_stopping()
        late = self.seconds is not None and now - self.began > self.seconds
        if self.vote(bool(self.received or late or self.data.trouble)):
            sent = signal.Signals(self.received[0]).name if self.received else "a signal to another process"
            self.reason = self.data.trouble or ("trainer.max_time" if late and not self.received else sent)
            self.trainer.should_stop = True

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.received.append(number)
        if is_waiting(frame):
            if len(self.received) > 1:
                self.reason = f"{signal.Signals(number).name}, while the environment did not answer"
                raise Interrupted(self.reason)
            if number == signal.SIGINT:
                notice("Stopping after this step. If the environment hangs, press Ctrl-C again.")
