"""From a file, a folder or data in memory to its tables."""

from pathlib import Path
from typing import Any

from lightsac.datasets.readers import lerobot, libraries, rllib
from lightsac.datasets.readers.roles import VECTORS, recognise
from lightsac.datasets.readers.source import Source
from lightsac.settings.data import FileSettings, ReadingSettings
from lightsac.tables.delimited import DelimitedTable
from lightsac.tables.files import find_files, format_of
from lightsac.tables.in_memory import NAME, MemoryTable
from lightsac.tables.table import reading
from lightsac.tables.workbook import open_workbook


def open_path(settings: FileSettings) -> Source:
    path = Path(settings.path).expanduser()
    is_lerobot = lerobot.is_dataset(path) and settings.follows("lerobot")
    files = find_files(path / "data" if is_lerobot else path, settings)
    if not is_lerobot and settings.follows("lerobot_done"):
        is_lerobot = settings.follows("lerobot") and lerobot.is_part(files.paths)
    opened = []
    for file in files.paths:
        with reading(file):
            opened.append(_open(file, settings))
    source = opened[0]
    source.tables, source.where = [table for one in opened for table in one.tables], str(path)
    source.notes, source.warnings = source.notes + files.notes, files.warnings
    if is_lerobot:
        lerobot.assign_roles(source, settings)
    if format_of(files.paths[0]) == "parquet":
        lerobot.read_description(source, path, settings)
    return source


def open_memory(data: Any, settings: ReadingSettings) -> Source:
    table = MemoryTable(data, settings.decimal)
    source = Source([table], f"The {NAME}")
    for role in VECTORS:  # nested arrays keep their structure
        if len(found := recognise(list(table.nested), role, NAME)) == 1:
            source.roles[role] = table.nested[found[0]]
    return source


def _open(file: Path, settings: FileSettings) -> Source:
    match format_of(file):
        case "delimited":
            return Source([DelimitedTable(file, settings)])
        case "workbook":
            return Source(open_workbook(file, settings))
        case "json":
            return rllib.open_json(file, settings)
        case "parquet":
            return Source([rllib.PackedParquet(file)])
        case "hdf5":
            return libraries.open_hdf5(file)
        case "npz":
            return libraries.open_npz(file)
        case _:
            return libraries.open_arrow(file)
