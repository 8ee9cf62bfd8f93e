"""What a Minari dataset says about how it was made. It is only read: nothing in it is imported or called."""

import json
from importlib import metadata as installed
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec
from packaging.requirements import InvalidRequirement, Requirement

_RETIRED_SPEC_KEYS = ("autoreset", "apply_api_compatibility")  # Gymnasium 1.0 refuses specs that hold them
# These change no observation, action, reward or ending.
_ONLOOKERS = ("RecordEpisodeStatistics", "RecordVideo", "DataCollector", "DataCollectorV0", "Monitor", "HumanRendering")


def data_folder(path: Path) -> Path | None:
    """The `data` folder, when `path` is a Minari dataset or that folder itself."""
    for folder in (path / "data", path):
        if (folder / "metadata.json").is_file() and ((folder / "main_data.hdf5").is_file() or (folder / "0").is_dir()):
            return folder
    return None


def environment_of(metadata: dict[str, Any], id: str, notes: list[str]) -> str | None:
    """The spec of the environment to evaluate in, unless it cannot be the one that made the data."""
    text = metadata.get("eval_env_spec") or metadata.get("env_spec")
    if not text:
        return metadata.get("env_id")
    try:
        spec = {key: value for key, value in json.loads(text).items() if key not in _RETIRED_SPEC_KEYS}
        wrappers = EnvSpec.from_json(json.dumps(spec)).additional_wrappers
    except (ValueError, TypeError, KeyError, AttributeError):
        notes.append(f"{id}: its environment's spec cannot be read. To evaluate in an environment, set env.id.")
        return None
    lost = [wrapper.name for wrapper in wrappers if wrapper.kwargs is None]
    if needed := [name for name in lost if name not in _ONLOOKERS]:
        notes.append(
            f"{id} was made in {spec['id']} with the wrapper {needed[0]}, which cannot be rebuilt since its arguments "
            "were not stored. Its environment is not used. To evaluate in one, set env.id and env.wrappers."
        )
        return None
    if lost:
        notes.append(f"{id}: the wrapper {lost[0]} cannot be rebuilt. It only watched, and is left out.")
        spec["additional_wrappers"] = [one for one in spec["additional_wrappers"] if one["kwargs"] is not None]
    return json.dumps(spec)


def unmet_requirements(metadata: dict[str, Any], id: str, notes: list[str]) -> list[str]:
    unmet = {}
    for text in map(str, metadata.get("requirements") or ()):
        try:
            requirement = Requirement(text)
            if requirement.marker and not requirement.marker.evaluate():
                continue
            if not requirement.specifier.contains(version := installed.version(requirement.name), prereleases=True):
                unmet[text] = f"{version} is installed"
        except installed.PackageNotFoundError:
            unmet[text] = "not installed"
        except InvalidRequirement:
            unmet[text] = "not a requirement that can be checked"
    if unmet:
        notes.append(
            f"{id} was made with {', '.join(f'{text} ({state})' for text, state in unmet.items())}. Its environment "
            "may behave differently here, so scores may not compare with published ones."
        )
    return list(unmet)
