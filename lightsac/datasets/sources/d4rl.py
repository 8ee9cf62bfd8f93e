"""`data=d4rl/...`: the original D4RL v2 locomotion files, which papers report on."""

import hashlib
import os
from dataclasses import replace
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import Literal
from urllib.request import urlopen

from tqdm import tqdm

from lightsac.core.errors import UserError, did_you_mean, notice
from lightsac.core.paths import atomic_write
from lightsac.datasets.log import Log
from lightsac.datasets.sources import file
from lightsac.datasets.sources.d4rl_files import FILES, SERVERS, TASKS
from lightsac.datasets.sources.locking import exclusive
from lightsac.datasets.sources.retries import retrying

PATIENCE = 15.0  # seconds of silence after which a try is given up


def load(name: str, source: Literal["auto", "published"] = "auto") -> Log:
    """Nothing ever stands in for these files, so both values of `source` give the published data."""
    if name not in FILES:
        raise UserError(f"There is no D4RL dataset {name!r}.{did_you_mean(name, FILES)} There are: {', '.join(FILES)}.")
    env, reference = TASKS[name.partition("-")[0]]
    log = file.load(str(_fetch(name)), action_low=-1.0, action_high=1.0)
    return replace(log, id=f"d4rl/{name}", source="d4rl", env=env, reference=reference)


def _fetch(name: str) -> Path:
    cache = Path(os.environ.get("LIGHTSAC_CACHE") or "~/.cache/lightsac").expanduser()
    path = cache / "d4rl" / f"{name.removesuffix('-v2').replace('-', '_')}-v2.hdf5"
    size, checksum = FILES[name]
    if not path.exists():
        with exclusive(path.with_suffix(".lock"), f"d4rl/{name}"):
            if not path.exists():
                _download(path, size, checksum)
                return path
    with path.open("rb") as cached:
        if hashlib.file_digest(cached, "sha256").hexdigest() != checksum:
            raise UserError(f"{path} is not the published file: its SHA-256 differs. Delete it to download it.")
    return path


def _download(path: Path, size: int, checksum: str) -> None:
    failures = []
    for url in (f"{server}/{path.name}" for server in SERVERS):
        notice(f"Downloading {url}")
        try:
            retrying(partial(_save, url, path, size, checksum))
            return
        except (OSError, HTTPException) as error:
            failures.append(f"\n  {url}: {error}")
    raise UserError(
        f"{path.name} cannot be downloaded.{''.join(failures)}\n"
        f"Check the network, or fetch it elsewhere and put it at {path}."
    )


def _save(url: str, path: Path, size: int, checksum: str) -> None:
    digest, received = hashlib.sha256(), 0
    with (
        urlopen(url, timeout=PATIENCE) as response,
        atomic_write(path) as target,
        tqdm(desc=path.name, total=size, unit="B", unit_scale=True, disable=None) as bar,
    ):
        while received <= size and (block := response.read(1 << 20)):
            target.write(block)
            digest.update(block)
            bar.update(len(block))
            received += len(block)
        if received != size:
            raise ConnectionError(f"it sent {received:,} bytes, not {size:,}")
        if digest.hexdigest() != checksum:
            raise OSError("its SHA-256 is not that of the published file")
