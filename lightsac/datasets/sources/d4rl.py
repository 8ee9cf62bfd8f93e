"""`data=d4rl/...`: the original D4RL v2 locomotion files, which papers report on."""

import hashlib
from dataclasses import replace
from pathlib import Path

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.locking import exclusive
from lightsac.core.paths import cache_root
from lightsac.datasets.log import Log
from lightsac.datasets.sources import file
from lightsac.datasets.sources.d4rl_files import CHECKSUMS, SERVERS, TASKS
from lightsac.datasets.sources.download import fetch
from lightsac.settings.data import PUBLISHED


def load(name: str) -> Log:
    if name not in CHECKSUMS:
        known = ", ".join(CHECKSUMS)
        raise UserError(f"There is no D4RL dataset {name!r}.{did_you_mean(name, CHECKSUMS)} There are: {known}.")
    env, reference = TASKS[name.partition("-")[0]]
    log = file.load(str(_cached(name)), action_low=-1.0, action_high=1.0, rules_off=PUBLISHED)
    return replace(log, id=f"d4rl/{name}", source="d4rl", env=env, reference=reference)


def _cached(name: str) -> Path:
    path = cache_root() / "d4rl" / f"{name.removesuffix('-v2').replace('-', '_')}-v2.hdf5"
    if not path.exists():  # a cache that holds the file may be read-only
        with exclusive(path.with_suffix(".lock"), f"d4rl/{name}"):
            if not path.exists():
                fetch(path, SERVERS, CHECKSUMS[name])
                return path
    with path.open("rb") as cached:
        if hashlib.file_digest(cached, "sha256").hexdigest() != CHECKSUMS[name]:
            raise UserError(f"{path} is not the published file: its SHA-256 differs. Delete it to download it.")
    return path
