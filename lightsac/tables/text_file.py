"""Text files, whatever their encoding, line ends and compression."""

import io
import re
from pathlib import Path
from typing import TextIO

import charset_normalizer
import pyarrow as pa

from lightsac.core.errors import UserError, require_memory

LONGEST_LINE = 1 << 26
_BLOCK_BYTES = 1 << 20
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]  # the first that fits is taken
_UTF_8_LETTER = re.compile(rb"[\xc2\xc3][\x80-\xbf]")


class TextFile:
    """Opening one goes through it once, for its size, its count of lines and its encoding."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.size = self.lines = self.longest_line = 0
        sample, unbroken = b"", 0
        with pa.input_stream(path) as file:
            while block := file.read(_BLOCK_BYTES):
                ends = block.count(b"\n") + (block.count(b"\r") - block.count(b"\r\n") if b"\r" in block else 0)
                unbroken = 0 if ends else unbroken + len(block)
                self.size, self.lines = self.size + len(block), self.lines + ends
                self.longest_line = max(self.longest_line, unbroken + 2 * len(block))
                self._require_room(unbroken)
                if not sample or (sample.isascii() and not block.isascii()):
                    sample = block
                last = block
        self.lines += bool(self.size) and not last.endswith((b"\n", b"\r"))
        if self.size > _BLOCK_BYTES and b"\0" not in sample:
            sample = sample.rstrip(bytes(range(128, 256)))  # a block can end within a character
        self.encoding = encoding or self._detected(sample)
        try:
            text = sample.decode(self.encoding, errors="replace")
        except LookupError as error:
            raise UserError(f"data.encoding={encoding} is not a text encoding, such as cp1252.") from error
        if text.rstrip("\0").count("\0") > 10 + len(text) // 1000 or sample.startswith(b"PK\3\4"):
            raise self.not_text()

    def open(self) -> TextIO:
        return io.TextIOWrapper(pa.input_stream(self.path), self.encoding, errors="replace")

    def not_text(self) -> UserError:
        return UserError(
            f"{self.path} is not text in one encoding that can be detected. Check its extension, or name the encoding, "
            "as in data.encoding=cp1252, data.encoding=utf-16-le or data.encoding=shift_jis."
        )

    def _detected(self, sample: bytes) -> str:
        # Columns of numbers are no language, so nothing is ruled out for looking odd.
        found = charset_normalizer.from_bytes(
            sample, steps=1, chunk_size=32, threshold=100, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        )
        fitting = [encoding for encoding in _ENCODINGS if any(match.encoding == encoding for match in found)]
        if not fitting or (fitting[0] == "cp1252" and _UTF_8_LETTER.search(sample)):
            raise self.not_text()
        return fitting[0]

    def _require_room(self, unbroken: int) -> None:
        if unbroken > LONGEST_LINE:
            raise UserError(
                f"{self.path} has a line of more than {LONGEST_LINE >> 20} MB, which is the limit. "
                "Save one row on each line."
            )
        if self.size % (256 * _BLOCK_BYTES) == 0 and self.size > 20 * self.path.stat().st_size:
            require_memory(self.size, f"Unpacking {self.path}", "Use a part of the data, or a larger machine.")
