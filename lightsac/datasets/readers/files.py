"""Which reader a file gets, and which files of a folder are its shards."""

import csv
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import duckdb
import pyarrow as pa

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.text import listed
from lightsac.datasets.readers import libraries
from lightsac.datasets.readers.delimited import DelimitedShard
from lightsac.datasets.readers.json_lines import JsonShard
from lightsac.datasets.readers.parquet import ParquetShard
from lightsac.datasets.readers.shard import Shard
from lightsac.datasets.readers.text import TextFile
from lightsac.datasets.readers.workbook import open_workbook
from lightsac.tables.column_names import natural_order

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "delimited"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "workbook"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".hdf5", ".h5", ".hdf"], "hdf5"),
    ".npz": "npz",
    ".arrow": "arrow",
}
_SETTINGS = {
    "delimited": {"encoding", "delimiter", "decimal", "header_line"},
    "json": {"encoding"},
    "workbook": {"sheet", "decimal", "header_line"},
}
_KNOWN = ".csv, .tsv, .xlsx, .parquet, .jsonl, .npz or .hdf5"
ONE_PATH = (
    "data.path takes one file or one folder, and not a list. Put the files in one folder. Its subfolders are read too."
)
_COMPRESSED = (".gz", ".bz2", ".zst")
_DAMAGE = (
    OSError,
    ValueError,
    EOFError,
    RuntimeError,
    BadZipFile,
    zlib.error,
    csv.Error,
    pa.ArrowException,
    duckdb.Error,
)
_SIDE_FILES = ((".txt", ".json"), (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".arrow"))  # metadata; other copies


def open_shards(path: Path, **settings: Any) -> list[Shard]:
    if not path.exists():
        if re.fullmatch(r"\[.*\]", str(path)):  # the command line keeps a path as text
            raise UserError(ONE_PATH)
        siblings = [file.name for file in path.parent.glob("*")]
        raise UserError(f"There is no file {path.absolute()}.{did_you_mean(path.name, siblings)}")
    given = {key: value for key, value in settings.items() if value is not None}
    if given.get("header_line", 1) < 1:
        raise UserError(f"data.header_line={given['header_line']} must be 1 or more.")
    if "delimiter" in given:
        given["delimiter"] = _character(given["delimiter"])
    with reading(path):
        shards = libraries.open_lerobot(path)
    files, others = ([shard.path for shard in shards], []) if shards else _files(path)
    if idle := sorted(set(given).difference(*map(_settings_of, files))):
        raise UserError(f"data.{idle[0]} does not apply to {_suffix(files[0])} files. Leave it out.")
    if shards:
        return shards
    for file in files:
        with reading(file):
            own = {key: value for key, value in given.items() if key in _settings_of(file)}
            shards += _open(file, **own) if file.stat().st_size else []
    if not shards:
        raise UserError(f"{files[0]} is empty.")
    shards[0].decimal_is_set = "decimal" in given
    if empty := [file.name for file in files if not file.stat().st_size]:
        shards[0].format_notes.append(f"Empty files are skipped: {listed(empty, 6)}.")
    if 0 < len(sheets := [file.name for file in files if _FORMATS[_suffix(file)] == "workbook"]) < len(files):
        shards[0].format_notes.append(f"Workbooks are read with the text files: {listed(sheets, 6)}.")
    if others:
        shards[0].left_out = (
            f"Files of another format are not used: {listed(others, 6)}. If they hold rows of the log, these are "
            f"missing: save them as {_suffix(next(file for file in files if _suffix(file) not in _SIDE_FILES[1]))}. "
            "Otherwise move them out of the folder."
        )
    return shards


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
            f"{path} cannot be read as {_suffix(path) or 'a log'}: {reason}. Check that it is whole and in that format."
        ) from error


def _character(delimiter: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}.get(delimiter, delimiter)
    if len(character.encode()) != 1 or character in '"\r\n':
        raise UserError(f"data.delimiter={delimiter!r} must be one character, or tab, comma, semicolon or space.")
    return character


def _open(file: Path, encoding: str | None = None, **settings: Any) -> list[Shard]:
    match _FORMATS[_suffix(file)]:
        case "delimited":
            return [DelimitedShard(TextFile(file, encoding), **settings)]
        case "json":
            return [JsonShard(TextFile(file, encoding))]
        case "workbook":
            return open_workbook(file, **settings)
        case "parquet":
            return [ParquetShard(file)]
        case name:
            return [{"hdf5": libraries.open_hdf5, "npz": libraries.open_npz, "arrow": libraries.open_arrow}[name](file)]


def _settings_of(file: Path) -> set[str]:
    return _SETTINGS.get(_FORMATS[_suffix(file)], set())


def _stem(file: Path) -> str:
    return str((file.with_suffix("") if file.suffix in _COMPRESSED else file).with_suffix(""))


def _suffix(path: Path) -> str:
    inner = Path(path.stem).suffix.lower()
    return inner if path.suffix in _COMPRESSED and _FORMATS.get(inner) in ("delimited", "json") else path.suffix.lower()


def _files(path: Path) -> tuple[list[Path], list[str]]:
    """The files to read, and the names of tables beside them that are left out."""
    if not path.is_dir():
        if _suffix(path) in _FORMATS:
            return [path], []
        pickled = _suffix(path) in (".pkl", ".pickle", ".pt", ".pth", ".joblib")
        why = "is a pickle, and loading one can run code" if pickled else "is not in a format that is read"
        raise UserError(f"{path} {why}. Save it as {_KNOWN}.")
    found = [
        file
        for file in sorted(path.rglob("*"), key=natural_order)
        if _suffix(file) in _FORMATS
        and file.is_file()
        and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(path).parts)
    ]
    metadata, copies = ([file for file in found if _suffix(file) in suffixes] for suffixes in _SIDE_FILES)
    main = [file for file in found if _suffix(file) not in _SIDE_FILES[0] + _SIDE_FILES[1]]
    files = main or copies or metadata
    if not files:
        raise UserError(f"{path} holds no {_KNOWN} files.")
    if other := next((file for file in files if _FORMATS[_suffix(file)] != _FORMATS[_suffix(files[0])]), None):
        raise UserError(f"{path} mixes formats ({files[0].name}, {other.name}). Name one file, or a folder of shards.")
    if not main:
        return files, []
    stems = set(map(_stem, main))
    series = {re.sub(r"\d", "0", stem) for stem in stems} if _FORMATS[_suffix(main[0])] == "delimited" else set()
    # One that is named like the others, but for its number or date, is a day of the log and not a copy of one.
    days = {
        file
        for file in metadata + copies
        if _FORMATS[_suffix(file)] in ("delimited", "workbook")
        and _stem(file) not in stems
        and re.sub(r"\d", "0", _stem(file)) in series
    }
    left_out = [file.name for file in copies if file not in days and _stem(file) not in stems]
    return sorted([*main, *days], key=natural_order), left_out
