"""How lightsac speaks to a user about a mistake or a surprise."""

import difflib
import importlib
import logging
from collections.abc import Iterable
from types import ModuleType

from lightsac.core import memory


class UserError(ValueError):
    """A mistake that the user can mend. The command line prints it without a traceback and exits with 2."""


class BadReading(UserError):
    """An environment returned something that is not finite, or that its spaces do not allow."""


class Diverged(FloatingPointError):
    """A loss or a weight became NaN or infinite."""


class Interrupted(BaseException):
    """Breaks out of an environment that hangs. Its own `except Exception` must not catch this."""


class RunEnded(Exception):
    """A run stopped or failed before its end. The command line prints why, without a traceback."""

    def __init__(self, message: str, exit_status: int = 1) -> None:
        super().__init__(message, exit_status)
        self.message, self.exit_status = message, exit_status

    def __str__(self) -> str:
        return self.message


def notice(text: str) -> None:
    """Something that the user should know, as a warning of the logger "lightsac"."""
    logging.getLogger("lightsac").warning(text)


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence with a leading space, or nothing when no choice is close."""
    close = difflib.get_close_matches(word, list(choices), n=1, cutoff=cutoff)
    return f" Did you mean {close[0]}?" if close else ""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"This needs {module}, which comes with the '{extra}' extra ({error}). "
            f'In the lightsac checkout, run: pip install ".[{extra}]"'
        ) from error


def require_memory(size: int, what: str, fix: str, available: int | None = None) -> None:
    """Refuse at once what would end in swapping or the out-of-memory killer."""
    available = memory.available() if available is None else available
    if size > available:
        raise UserError(f"{what} needs {size / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is free. {fix}")
