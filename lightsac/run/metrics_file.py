"""metrics.csv: one row per logged step, which a resumed run cuts back to its checkpoint."""

import codecs
import csv
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from lightsac.core.paths import atomic_write


def columns_of(path: Path) -> list[str]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return next(csv.reader(file), [])


def rows_of(path: Path) -> Iterator[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        yield from csv.DictReader(file)


def series(path: Path, name: str) -> tuple[list[int], list[float]]:
    """The steps at which `name` was logged, and its values."""
    steps, values = [], []
    for row in rows_of(path):
        if row.get(name):
            steps.append(int(row["step"]))
            values.append(float(row[name]))
    return steps, values


class MetricsFile:
    """The rows stay on the disk, so a long run's memory does not grow with them."""

    def __init__(self, path: Path, keep_rows: int) -> None:
        self.path = path
        self.count = keep_rows if path.exists() else 0
        self.columns = (columns_of(path) if self.count else []) or ["step", "updates"]
        self._rewrite()

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[dict[str, str]]:
        return islice(rows_of(self.path), self.count)

    def append(self, values: dict[str, float]) -> None:
        row = {name: str(value) if isinstance(value, int) else f"{value:.7g}" for name, value in values.items()}
        if new := [name for name in row if name not in self.columns]:
            self.columns += new
            self._rewrite()
        with self.path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, self.columns).writerow(row)
        self.count += 1

    def sync(self) -> None:
        """A checkpoint counts these rows, so they must reach the disk first."""
        with self.path.open("ab") as file:
            os.fsync(file.fileno())

    def _rewrite(self) -> None:
        written = 0
        with atomic_write(self.path) as file:
            writer = csv.DictWriter(codecs.getwriter("utf-8")(file), self.columns)
            writer.writeheader()
            for row in self:
                writer.writerow(row)
                written += 1
        self.count = written
