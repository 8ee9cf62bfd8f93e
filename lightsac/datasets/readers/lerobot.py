"""LeRobot's datasets: Parquet files under data/, a description in meta/info.json, and videos."""

import json
import os
from pathlib import Path

from lightsac.core.errors import UserError
from lightsac.core.messages import activity
from lightsac.core.text import listed, printable
from lightsac.datasets.readers.lerobot_cameras import DESCRIPTION, CameraTable, Recording
from lightsac.datasets.readers.roles import recognise
from lightsac.datasets.readers.source import Source
from lightsac.settings.data import FileSettings
from lightsac.tables.table import reading


def is_dataset(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file() and any(folder.glob("data/**/*.parquet"))


def dataset_around(file: Path) -> Path | None:
    file = Path(os.path.abspath(file))  # not resolved, since it may be a link into a hub's cache
    folder = next((parent.parent for parent in file.parents if parent.name in ("data", "meta")), None)
    return folder if folder is not None and is_dataset(folder) else None


def is_part(files: list[Path]) -> bool:
    """Whether they are some of one dataset's tables."""
    folder = dataset_around(files[0])
    if folder is None or any(dataset_around(file) != folder for file in files):
        return False
    if any(Path(os.path.abspath(file)).is_relative_to(folder / "meta") for file in files):
        raise UserError(f"{files[0]} only describes a LeRobot dataset. Give its folder, {folder}.")
    return all(file.suffix == ".parquet" for file in files)


def assign_roles(source: Source, settings: FileSettings) -> None:
    roles = {
        "observation": ["observation.state", "observation.environment_state"],
        "action": ["action"],
        "done": ["next.done"],
        "truncated": ["next.truncated"],
    }
    # LeRobot writes `terminated or truncated` into next.done.
    if "next.truncated" not in source.names and settings.follows("lerobot_done"):
        if "next.success" in source.names:
            roles["terminated"] = ["next.success"]
            del roles["done"]
        else:
            source.done_at_limits = True
    present = {role: [name for name in names if name in source.names] for role, names in roles.items()}
    source.roles = {role: names for role, names in present.items() if names}
    if not recognise(source.names, "reward", source.where):  # demonstrations need none
        source.roles["reward"] = None
    source.whole_episodes = True


def read_description(source: Source, path: Path, settings: FileSettings) -> None:
    """Also for a part of a dataset, such as its data/ or one of its files."""
    if (folder := dataset_around(source.tables[0].path)) is None:
        _require_no_cameras([name for name in source.names if name.endswith(".bytes")], source, settings)
        return
    has_videos = any(folder.glob("videos/**/*.mp4"))
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        recording = Recording(folder, description)
        if folder.samefile(path) or recording.cameras:
            source.period = recording.period
        for name, about in description.get("features", {}).items():
            if isinstance(about.get("names"), list) and name not in recording.cameras:
                source.value_names[name] = list(map(str, about["names"]))
    except (ValueError, AttributeError, TypeError, KeyError, ZeroDivisionError):
        source.warnings.append(f"{folder / DESCRIPTION} is empty or damaged, so the sampling period is not known.")
        _require_no_cameras(["videos/"] if has_videos else [], source, settings)
        return
    if not recording.cameras or settings.cameras == []:
        return
    if not all(Path(os.path.abspath(table.path)).is_relative_to(folder) for table in source.tables):
        raise UserError(f"{path} holds more than the dataset {folder.name}. List each one: data.path=[A,B].")
    tables = []
    for table in source.tables:
        with reading(table.path):
            tables.append(CameraTable(table.path, recording))

    def videos_of(camera: str) -> list[Path]:
        if camera not in recording.cameras:
            return []
        with activity(f"Checking the videos of {printable(camera)}"):
            return list(dict.fromkeys(video for table in tables for video in table.videos_of(camera)))

    source.tables, source.cameras, source.videos_of = list(tables), list(recording.cameras), videos_of
    source.other_files = [folder / DESCRIPTION, *recording.episode_tables]


def _require_no_cameras(found: list[str], source: Source, settings: FileSettings) -> None:
    cameras = [name.removesuffix(".bytes") for name in found if name.startswith(("observation.image", "videos/"))]
    if cameras and settings.cameras != []:
        raise UserError(
            f"{source.where} has cameras ({listed(cameras, 4)}), which cannot be read without the dataset's "
            f"{DESCRIPTION}. Restore it, or train on the state alone with 'data.cameras=[]'."
        )
