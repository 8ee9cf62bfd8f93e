"""Which reader a file gets, and which files of a folder are its shards."""

import csv
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pyarrow as pa

from lightsac.core.errors import UserError, did_you_mean
from lightsac.datasets.readers.arrays import Hdf5Table, NpzTable
from lightsac.datasets.readers.csv_table import CsvTable
from lightsac.datasets.readers.json_lines import JsonLinesTable
from lightsac.datasets.readers.parquet import ParquetTable
from lightsac.datasets.readers.table import Table

READERS: dict[str, Any] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], CsvTable),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], JsonLinesTable),
    **dict.fromkeys([".parquet", ".pq"], ParquetTable),
    **dict.fromkeys([".hdf5", ".h5", ".hdf"], Hdf5Table),
    ".npz": NpzTable,
}
_SETTINGS = {CsvTable: {"encoding", "delimiter", "decimal", "header_line"}, JsonLinesTable: {"encoding"}}
_COMPRESSED = (".gz", ".bz2", ".zst")
_DAMAGE = (OSError, ValueError, EOFError, RuntimeError, BadZipFile, zlib.error, csv.Error, pa.ArrowException)
_SIDE_FILES = (".txt", ".json")  # in a folder of shards, these are read-me files and metadata


def open_tables(path: Path, **settings: Any) -> list[Table]:
    if not path.exists():
        siblings = [file.name for file in path.parent.glob("*")]
        raise UserError(f"There is no file {path.absolute()}.{did_you_mean(path.name, siblings)}")
    files = _shards(path) if path.is_dir() else [path]
    reader = READERS.get(_suffix(files[0]))
    if reader is None:
        pickled = _suffix(path) in (".pkl", ".pickle", ".pt", ".pth", ".joblib")
        why = "is a pickle, and loading one can run code" if pickled else "is not in a format that is read"
        raise UserError(f"{path} {why}. Save it as .csv, .tsv, .parquet, .jsonl, .npz or .hdf5.")
    given = {key: value for key, value in settings.items() if value is not None}
    if idle := sorted(set(given) - _SETTINGS.get(reader, set())):
        raise UserError(f"data.{idle[0]} does not apply to {_suffix(files[0])} files. Leave it out.")
    tables = []
    for file in files:
        with reading(file):
            if not file.stat().st_size:
                raise UserError(f"{file} is empty.")
            tables.append(reader(file, **given))
    return tables


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """What the format libraries raise about a damaged file."""
    try:
        yield
    except UserError:
        raise
    except _DAMAGE as error:
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"{path} cannot be read as {_suffix(path)}: {reason}. Check that it is whole and in that format."
        ) from error


def natural_order(name: object) -> list[Any]:
    """A sort key that puts part-2 before part-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(name)))]


def _suffix(path: Path) -> str:
    inner = Path(path.stem).suffix.lower()
    return inner if path.suffix in _COMPRESSED and READERS.get(inner) in _SETTINGS else path.suffix.lower()


def _shards(folder: Path) -> list[Path]:
    files = [
        file
        for file in sorted(folder.rglob("*"), key=natural_order)
        if _suffix(file) in READERS
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    ]
    files = [file for file in files if _suffix(file) not in _SIDE_FILES] or files
    if not files:
        raise UserError(f"{folder} holds no .csv, .tsv, .parquet, .jsonl, .npz or .hdf5 files.")
    if other := next((f for f in files if READERS[_suffix(f)] is not READERS[_suffix(files[0])]), None):
        raise UserError(
            f"{folder} mixes formats ({files[0].name}, {other.name}). Name one file, or a folder of shards."
        )
    return files
