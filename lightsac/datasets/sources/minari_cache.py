"""The folder of local Minari datasets, which Minari's own tools share."""

import re
from contextlib import AbstractContextManager
from pathlib import Path

from gymnasium import Space
from minari.storage import get_dataset_path

from lightsac.core.errors import UserError
from lightsac.core.locking import exclusive
from lightsac.datasets.log import Log
from lightsac.datasets.readers.minari import read_minari
from lightsac.datasets.readers.minari_metadata import data_folder

# Minari's own rule, which includes two or more characters for the namespace.
ID = re.compile(r"(?:(?=[-\w/]{2,}/)(?:[-\w]+/)+)?[-\w]+-v\d+")


def folder_of(id: str) -> Path:
    if not ID.fullmatch(id):
        raise UserError(
            f"{id!r} is not a Minari id. An id has the form NAMESPACE/NAME-vNUMBER, such as "
            "mujoco/hopper/medium-v0, and holds only letters, digits, - and _."
        )
    try:
        return get_dataset_path(id)
    except OSError as error:
        raise UserError(f"Minari's folder cannot be made ({error}). Set MINARI_DATASETS_PATH.") from error


def scratch_of(id: str) -> Path:
    """Hidden from Minari, and on the datasets' file system so that moving from it is atomic."""
    folder_of(id)
    return get_dataset_path() / ".lightsac" / id.replace("/", ".")


def is_cached(id: str) -> bool:
    return data_folder(folder_of(id)) is not None


def locked(id: str) -> AbstractContextManager[None]:
    return exclusive(Path(f"{scratch_of(id)}.lock"), id)


def read(id: str, spaces: tuple[Space, Space] | None = None) -> Log:
    folder = data_folder(folder_of(id))
    if folder is None:
        raise UserError(f"There is no Minari dataset {id} in {get_dataset_path()}.")
    return read_minari(folder, id, spaces)


def install(id: str, finished: Path) -> Path:
    """Move a finished `data` folder into place, so that a dataset is either absent or whole."""
    folder = folder_of(id)
    folder.mkdir(parents=True, exist_ok=True)
    for namespace in folder.parents[: id.count("/")]:
        marker = namespace / "namespace_metadata.json"
        if not marker.exists():
            marker.write_text("{}")
    finished.rename(folder / "data")
    return folder
