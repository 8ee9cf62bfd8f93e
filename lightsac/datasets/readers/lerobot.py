"""LeRobot's datasets: Parquet files under data/, a description in meta/info.json, and videos."""

import json
from pathlib import Path

from lightsac.datasets.readers.source import Source
from lightsac.settings.data import FileSettings

_DESCRIPTION = "meta/info.json"


def is_dataset(folder: Path) -> bool:
    return (folder / _DESCRIPTION).is_file() and any(folder.glob("data/**/*.parquet"))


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
    source.whole_episodes = True


def read_description(source: Source, path: Path) -> None:
    """Also for a part of a dataset, such as its data/ or one of its files."""
    path = path.resolve()
    folders = [path, *(parent.parent for parent in (path, *path.parents) if parent.name == "data")]
    folder = next(filter(is_dataset, folders), None)
    source.cameras = [name for name in source.names if name.startswith("observation.image") and "is_pad" not in name]
    if folder is None:
        return
    try:
        description = json.loads((folder / _DESCRIPTION).read_bytes())
        features = description.get("features", {})
        source.cameras += [name for name, about in features.items() if about.get("dtype") in ("video", "image")]
        if folder == path and description.get("fps"):
            source.period = 1 / float(description["fps"])
    except (ValueError, AttributeError, TypeError):
        source.warnings.append(f"{folder / _DESCRIPTION} is empty or damaged, so the sampling period is not known.")
    if not source.cameras and any(folder.glob("videos/**/*.mp4")):
        source.cameras = ["videos/"]
