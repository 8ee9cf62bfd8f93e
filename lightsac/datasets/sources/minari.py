"""`data=minari`: any Minari dataset, by id or by folder."""

from pathlib import Path
from typing import Literal

from gymnasium import Space

from lightsac.core.errors import UserError, notice
from lightsac.datasets.joining import joined
from lightsac.datasets.log import Log
from lightsac.datasets.readers.minari import read_minari
from lightsac.datasets.readers.minari_metadata import data_folder
from lightsac.datasets.sources import local
from lightsac.datasets.sources.minari_cache import is_cached, read
from lightsac.datasets.sources.minari_hub import NotDownloadedError, download
from lightsac.settings.data import Names

STAND_INS: dict[str, local.Name] = {"mujoco/hopper/medium-v0": "hopper-medium"}


def load(
    id: Names, source: Literal["auto", "published", "stand-in"] = "auto", spaces: tuple[Space, Space] | None = None
) -> Log:
    """With `source="auto"`, a locally generated dataset stands in for hopper-medium when there is no network."""
    if isinstance(id, list):
        return joined([load(one, source, spaces) for one in id], task_is_named=spaces is not None)
    if source == "stand-in":
        if id not in STAND_INS:
            raise UserError(f"data.source=stand-in does not apply to {id}. Only {', '.join(STAND_INS)} has one.")
        return _stand_in(STAND_INS[id], f"The stand-in for {id} was asked for.")
    path = Path(id).expanduser()
    if folder := data_folder(path):
        return read_minari(folder, env_spaces=spaces)
    if id.startswith(("/", ".", "~")):
        raise UserError(f"{path} is not a Minari dataset's folder, which holds data/metadata.json.")
    try:
        if not is_cached(id):
            download(id)
    except NotDownloadedError as error:
        if id not in STAND_INS:
            raise UserError(f"{error} Check the id and the network, or copy the dataset to that folder.") from error
        if source == "auto" and error.no_network:
            return _stand_in(STAND_INS[id], str(error))
        why = "data.source=published allows no stand-in." if source == "published" else "Try again later."
        raise UserError(
            f"{error} {why} You can also copy the dataset to that folder, or train on other data with "
            f"data=local/{STAND_INS[id]}."
        ) from error
    return read(id, spaces)


def _stand_in(name: local.Name, cause: str) -> Log:
    lines = [
        "=" * 70,
        cause,
        f"USING A LOCAL STAND-IN: lightsac/{name}-v0. It is different data, so its scores",
        "do not compare with published ones. data.source=published refuses instead.",
        "=" * 70,
    ]
    notice("\n        ".join(lines))
    return local.load(name)
