"""Asking a busy server again, and telling it from having no network."""

import errno
import socket
import time
from collections.abc import Callable, Iterator
from http.client import IncompleteRead
from typing import Any

from lightsac.core.errors import notice

PAUSES = (1.0, 2.0, 4.0, 8.0)  # seconds between tries
LONGEST_PAUSE = 60.0  # that a server's Retry-After can ask for
_BUSY = (408, 425, 429, 500, 502, 503, 504)
_NO_ROUTE = (errno.ECONNREFUSED, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ENETDOWN, errno.EADDRNOTAVAIL)


def retrying(
    attempt: Callable[[], None], reason: Callable[[Exception], str] = str, failures: list[Exception] | None = None
) -> None:
    """Raises the last failure. One that waiting cannot mend is raised at once, and no network after a second try."""
    failures = [] if failures is None else failures
    for pause in (*PAUSES, None):
        try:
            return attempt()
        except Exception as error:  # the types differ between HTTP clients
            failures.append(error)
            hopeless = len(failures) > 1 and all(map(is_unreachable, failures))
            if pause is None or hopeless or not _may_pass(error):
                raise
            pause = max(pause, _asked_pause(error))
            notice(f"No luck ({reason(error)}). Trying again in {pause:g} s.")
            time.sleep(pause)


def is_unreachable(error: Exception) -> bool:
    """No server was reached at all."""
    return any(
        isinstance(cause, socket.gaierror)
        or getattr(cause, "errno", None) in _NO_ROUTE
        or type(cause).__name__ in ("ConnectTimeout", "OfflineModeIsEnabled")
        for cause in _causes(error)
    )


def http_status(error: Exception) -> int | None:
    return next((status for status, _ in _responses(error)), None)


def _may_pass(error: Exception) -> bool:
    if status := http_status(error):
        return status in _BUSY
    kinds = [type(cause).__name__ for cause in _causes(error)]
    broken = any(isinstance(cause, TimeoutError | ConnectionError | IncompleteRead) for cause in _causes(error))
    return "OfflineModeIsEnabled" not in kinds and (broken or is_unreachable(error) or "RemoteProtocolError" in kinds)


def _asked_pause(error: Exception) -> float:
    asked = next((headers.get("Retry-After", "") for _, headers in _responses(error)), "")
    return min(float(asked), LONGEST_PAUSE) if asked.isdecimal() else 0.0


def _responses(error: Exception) -> Iterator[tuple[int, Any]]:
    for cause in _causes(error):
        response: Any = getattr(cause, "response", cause)  # urllib's error is its own response
        if isinstance(status := getattr(response, "status_code", None) or getattr(response, "code", None), int):
            yield status, response.headers


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
