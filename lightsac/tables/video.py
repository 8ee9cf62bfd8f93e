"""The frames of an MP4 file, by their times."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lightsac.core.errors import UserError, require

_SEEK_AFTER = 1.0  # seconds. A shorter way ahead is decoded


def video_seconds(path: Path) -> float:
    """As its index says. Nothing is decoded."""
    with _opened(path) as stream:
        return float(((stream.start_time or 0) + (stream.duration or 0)) * stream.time_base)


def frames_at(path: Path, times: np.ndarray, tolerance: float, pixel_format: str) -> Iterator[np.ndarray]:
    """One for each time, in seconds. Times that ascend are the fastest."""
    with _opened(path) as stream:
        stream.thread_type = "AUTO"
        decoded: Iterator[Any] = iter(())
        frame = None
        for time in times.tolist():
            if frame is None or not -tolerance <= time - frame.time <= _SEEK_AFTER:
                decoded = _decoded_from(stream, time, tolerance)
                frame = next(decoded, None)
            while frame is not None and frame.time < time - tolerance:
                frame = next(decoded, None)
            if frame is None or frame.time > time + tolerance:
                raise UserError(f"{path} has no frame at {time:.3f} s, which a row needs. Copy or record it again.")
            yield frame.to_ndarray(format=pixel_format)


def _decoded_from(stream: Any, time: float, tolerance: float) -> Iterator[Any]:
    """Frames that are stored after a key frame may be shown before it, and then need the key frame before that."""
    for start in (time, time - _SEEK_AFTER, 0):
        stream.container.seek(int(max(start, 0) / stream.time_base), stream=stream)
        decoded = stream.container.decode(stream)
        first = next(decoded, None)
        if first is not None and first.time <= time + tolerance:
            yield first
            yield from decoded
            return


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    av = require("av", "lerobot")
    try:
        # As any other format, a file could be a playlist that names other files or addresses.
        with path.open("rb") as file, av.open(file, format="mp4") as container:
            if not container.streams.video:
                raise UserError(f"{path} holds no video. Copy or record it again.")
            yield container.streams.video[0]
    except (av.FFmpegError, OSError) as error:
        raise UserError(f"{path} is damaged or cut short ({error.strerror}). Copy or record it again.") from error
