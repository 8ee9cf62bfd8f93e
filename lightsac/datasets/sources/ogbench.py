"""`data=ogbench/...`: OGBench's single-task datasets (arXiv:2410.20092), with the rewards of its package."""

from pathlib import Path
from zipfile import BadZipFile, is_zipfile

from lightsac.core import randomness
from lightsac.core.errors import UserError, require
from lightsac.core.locking import exclusive
from lightsac.core.messages import activity
from lightsac.datasets.log import Log
from lightsac.datasets.sources.download import fetch
from lightsac.envs.factory import EnvFactory

EXAMPLE = "cube-single-play-singletask-task2-v0"


def load(name: str, path: str = "~/.ogbench/data") -> Log:
    """`path` is the folder of the .npz files. Those that are missing or cut short are downloaded."""
    words = name.split("-")
    if "singletask" not in words[2:]:
        raise UserError(f"Only OGBench's single-task datasets have rewards. Name one such as {EXAMPLE}, not {name}.")
    ogbench, at, folder = require("ogbench", "ogbench"), words.index("singletask"), Path(path).expanduser()
    env, file = "ogbench:" + "-".join(words[: at - 1] + words[at:]), "-".join(words[:at] + words[-1:])
    spaces = EnvFactory(env).spaces
    for archive in (folder / f"{file}.npz", folder / f"{file}-val.npz"):
        if not is_zipfile(archive):  # the index is at the end, so a broken download has none
            with exclusive(folder / f"{file}.lock", name):
                if not is_zipfile(archive):
                    fetch(archive, [ogbench.utils.DATASET_URL], sha256=None)
    try:
        with activity(f"Reading {name}"), randomness.isolated(0):
            simulator, rows, _ = ogbench.make_env_and_datasets(name, dataset_dir=str(folder))
    except (OSError, BadZipFile, KeyError, ValueError) as error:
        raise UserError(
            f"{file}.npz and {file}-val.npz in {folder} cannot be read ({error}). Delete them to download them again."
        ) from error
    simulator.close()
    # The controller plays on after a success. Cutting there keeps n-step returns and returns to go from doing so.
    terminated, recording_ends = rows["masks"] == 0, rows["terminals"] > 0
    note = (
        f"{terminated.sum():,} steps of {name} meet the goal. Each ends an episode, which cuts the "
        f"{recording_ends.sum():,} recordings into {(terminated | recording_ends).sum():,}."
    )
    return Log(
        f"ogbench/{name}",
        "ogbench",
        *spaces,
        observation=rows["observations"],
        action=rows["actions"],
        reward=rows["rewards"],
        next_observation=rows["next_observations"],
        terminated=terminated,
        last=terminated | recording_ends,
        env=env,
        notes=[note],
    )
