"""Text files, whatever their encoding, line ends and compression."""

import codecs
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from lightsac.core.errors import UserError

LONGEST_LINE = 1 << 26
_SAMPLE_BYTES = 1 << 18


def _as_windows_1252(error: Any) -> tuple[str, int]:
    """Windows saves its own code page without saying so."""
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("lightsac.cp1252", _as_windows_1252)


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        with pa.input_stream(path) as file:
            start = file.read(_SAMPLE_BYTES)
        self.encoding = encoding or json.detect_encoding(start)
        try:
            text = start.decode(self.encoding, errors="replace")
        except LookupError as error:
            raise UserError(f"data.encoding={encoding} is not a text encoding, such as cp1252.") from error
        if text.rstrip("\0").count("\0") > 10 + len(text) // 1000 or start.startswith(b"PK\3\4"):
            raise UserError(f"{path} is not {self.encoding} text. Check its extension, or set data.encoding.")
        samples = max(1.0, path.stat().st_size / _SAMPLE_BYTES)
        self.expected_lines = int(samples * (max(text.count("\n"), text.count("\r")) + 1))

    def open(self) -> TextIO:
        return io.TextIOWrapper(pa.input_stream(self.path), self.encoding, errors="lightsac.cp1252")

    def lines(self, text: TextIO) -> Iterator[str]:
        while line := text.readline(LONGEST_LINE + 1):
            if len(line) > LONGEST_LINE:
                raise UserError(
                    f"{self.path} has a line of more than {LONGEST_LINE >> 20} MB, which is the limit. "
                    "Save one step on each line."
                )
            yield line

    def piece(self, text: TextIO, size: int) -> str:
        """About `size` characters, in whole lines."""
        return text.read(size) + next(self.lines(text), "")
