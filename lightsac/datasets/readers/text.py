"""Text files, whatever their encoding and compression."""

import codecs
import io
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from lightsac.core.errors import UserError

SAMPLE_BYTES = 1 << 18
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark begins the same
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        with self._open_bytes() as file:
            start = file.read(SAMPLE_BYTES)
        self.encoding = encoding or _encoding_of(start)
        try:
            text = start.decode(self.encoding, errors="replace")
        except LookupError as error:
            raise UserError(f"data.encoding={encoding} is not a text encoding, such as cp1252.") from error
        if text.rstrip("\0").count("\0") > 1 + len(text) // 1000:
            raise UserError(f"{path} is not {self.encoding} text. Check its extension, or set data.encoding.")
        samples = max(1.0, path.stat().st_size / SAMPLE_BYTES)
        self.expected_lines = int(samples * (max(text.count("\n"), text.count("\r")) + 1))

    def _open_bytes(self) -> pa.NativeFile:
        return pa.input_stream(self.path, compression="detect")

    def open(self) -> TextIO:
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        return io.TextIOWrapper(self._open_bytes(), encoding, errors="replace", newline="")


def _encoding_of(start: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    for offset, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        if start[offset::2].count(0) > len(start) / 4:
            return encoding
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"
