"""Which format a file has, and which files of a folder are read."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.text import listed
from lightsac.settings.data import FileSettings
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
    "delimited": {"encoding", "delimiter", "decimal", "header_line", "header"},
    "json": {"encoding"},
    "workbook": {"sheet", "decimal", "header_line", "header"},
}
_KNOWN = ".csv, .tsv, .xlsx, .parquet, .jsonl, .npz or .hdf5"
_COMPRESSED = (".gz", ".bz2", ".zst")
# Beside other files, these are taken for descriptions and for copies.
_METADATA = (".txt", ".json")
_COPIES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".arrow")


@dataclass
class Files:
    paths: list[Path]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def format_of(file: Path) -> str:
    return _FORMATS[_suffix(file)]


def find_files(path: Path, settings: FileSettings) -> Files:
    if not path.exists():
        siblings = [file.name for file in path.parent.glob("*")]
        raise UserError(f"There is no file {path.absolute()}.{did_you_mean(path.name, siblings)}")
    if not path.is_dir() and _suffix(path) not in _FORMATS:
        pickled = _suffix(path) in (".pkl", ".pickle", ".pt", ".pth", ".joblib")
        why = "is a pickle, and loading one can run code" if pickled else "is not in a format that is read"
        raise UserError(f"{path} {why}. Save it as {_KNOWN}.")
    found = _in_folder(path, settings) if path.is_dir() else Files([path])
    given = settings.changed(*sorted(set().union(*_SETTINGS.values())))
    if idle := [key for key in given if not any(key in _SETTINGS.get(format_of(file), ()) for file in found.paths)]:
        raise UserError(f"data.{idle[0]} does not apply to {_suffix(found.paths[0])} files. Leave it out.")
    empty = [file for file in found.paths if not file.stat().st_size]
    if len(empty) == len(found.paths):
        raise UserError(f"{empty[0]} is empty.")
    if empty:
        found.paths = [file for file in found.paths if file not in empty]
        found.notes.append(f"Empty files are skipped: {listed([file.name for file in empty], 6)}.")
    return found


def _in_folder(folder: Path, settings: FileSettings) -> Files:
    found = [
        file
        for file in sorted(folder.rglob("*"), key=natural_order)
        if _suffix(file) in _FORMATS
        and file.is_file()
        and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(folder).parts)
    ]
    metadata = [file for file in found if _suffix(file) in _METADATA]
    copies = [file for file in found if _suffix(file) in _COPIES]
    main = [file for file in found if _suffix(file) not in _METADATA + _COPIES]
    files = main or copies or metadata
    if not files:
        raise UserError(f"{folder} holds no {_KNOWN} files.")
    if other := next((file for file in files if format_of(file) != format_of(files[0])), None):
        raise UserError(f"{folder} mixes formats ({files[0].name}, {other.name}). Name one file, or a folder of one.")
    if not main:
        return Files(files)
    stems = set(map(_stem, main))
    others = [file for file in metadata + copies if _stem(file) not in stems]
    days = []
    if format_of(main[0]) == "delimited" and settings.follows("mixed_folders"):
        # One that is named like the others, but for its number or date, is a day of the log and not a copy of one.
        series = {re.sub(r"\d", "0", stem) for stem in stems}
        tables = [file for file in others if format_of(file) in ("delimited", "workbook")]
        days = [file for file in tables if re.sub(r"\d", "0", _stem(file)) in series]
    chosen = Files(sorted(main + days, key=natural_order))
    if workbooks := [file.name for file in days if format_of(file) == "workbook"]:
        chosen.notes.append(f"Workbooks are read with the text files: {listed(workbooks, 6)}.")
    if left_out := [file.name for file in others if file in copies and file not in days]:
        chosen.warnings.append(
            f"Files of another format are not used: {listed(left_out, 6)}. If they hold rows of the log, these are "
            f"missing: save them as {_suffix(main[0])}. Otherwise move them out of the folder."
        )
    return chosen


def _stem(file: Path) -> str:
    return str((file.with_suffix("") if file.suffix in _COMPRESSED else file).with_suffix(""))


def _suffix(path: Path) -> str:
    inner = Path(path.stem).suffix.lower()
    return inner if path.suffix in _COMPRESSED and _FORMATS.get(inner) in ("delimited", "json") else path.suffix.lower()
