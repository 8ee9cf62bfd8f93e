"""What a run says as it goes, through the logger "lightsac": progress at INFO, and notices at WARNING."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from lightsac.core.text import printable

logger = logging.getLogger("lightsac")
FIRST_WORD_SECONDS = 2.0  # shorter work is not worth a line
REMINDER_SECONDS = 10.0


class Console(logging.Handler):
    """Progress goes to stdout and notices to stderr, whichever streams those are by then."""

    def emit(self, record: logging.LogRecord) -> None:
        text = "\n".join(map(printable, record.getMessage().split("\n")))
        if record.levelno >= logging.WARNING:
            print(f"notice: {text}", file=sys.stderr, flush=True)
        else:
            print(text, file=sys.stderr if getattr(record, "is_aside", False) else sys.stdout, flush=True)


def show_messages() -> None:
    if not any(isinstance(handler, Console) for handler in logger.handlers):
        logger.addHandler(Console())
    show_messages_unless_handled()


def show_messages_unless_handled() -> None:
    """For Python. A program that has set up logging gets them through its own handlers."""
    if not logger.hasHandlers():
        logger.addHandler(Console())
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)


def say(text: str) -> None:
    logger.info(text)


class Activity:
    """Work that can take long. Set `done` to the share that is behind it, and the time left is told too."""

    def __init__(self, what: str) -> None:
        self.what, self.began = what, time.monotonic()
        self.done = 0.0

    def __str__(self) -> str:
        seconds = time.monotonic() - self.began
        if self.done > 0:
            return f"{self.what}: {self.done:.0%}, about {seconds * (1 - self.done) / self.done:.0f} s left"
        return f"{self.what}: {seconds:.0f} s so far"


_activities: list[Activity] = []


@contextmanager
def activity(what: str) -> Iterator[Activity]:
    """Says `what` is going on, once that takes more than a moment and then at intervals. The innermost one speaks."""
    work, ended = Activity(what), threading.Event()

    def remind() -> None:
        wait = FIRST_WORD_SECONDS
        while not ended.wait(wait):
            if _activities[-1:] == [work]:
                logger.info(str(work), extra={"is_aside": True})  # stdout may be JSON
            wait = REMINDER_SECONDS

    _activities.append(work)
    threading.Thread(target=remind, daemon=True).start()
    try:
        yield work
    finally:
        ended.set()
        _activities.remove(work)
