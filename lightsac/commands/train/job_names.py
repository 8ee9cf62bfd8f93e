"""The folder of a sweep's job, which is the same whenever the command is repeated."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from lightsac.core.keys import is_under
from lightsac.core.migration.job_names import once_in_names
from lightsac.core.secrets import is_secret_name, without_secrets
from lightsac.run.compose.arguments import for_hydra, key_of
from lightsac.settings.harmless import HARMLESS_KEYS

LONGEST = 100  # characters


def job_folder(overrides: list[str], argv: list[str], sweep_folder: str) -> str:
    """It is named after the job's `overrides`, but for those that may change when a run resumes and are not swept."""
    values = {key_of(override): override.partition("=")[2].strip("'\"") for override in overrides}
    settings = [word for word in for_hydra(argv) if "=" in word and not word.startswith("-")]
    fixed = {
        word.key_or_group for word in OverridesParser.create().parse_overrides(settings) if not word.is_sweep_override()
    }
    changeable = {key for key in fixed if is_under(key, (*HARMLESS_KEYS, "steps", "sweep")) or is_secret_name(key)}
    naming = {key: without_secrets(value) for key, value in values.items() if key not in changeable}
    root, name = Path(sweep_folder).expanduser(), _name(naming)
    if (root / name).exists():
        return name
    left_out = {key: value for key, value in values.items() if naming.get(key) != value}
    return _earlier_folder(root, naming, left_out) or name


def _earlier_folder(root: Path, naming: dict[str, str], left_out: dict[str, str]) -> str | None:
    """It is marked with today's name, since the settings that it was named after may now change."""
    for file in sorted(root.glob("*/config.yaml")):
        mark = file.with_name(".job")
        with suppress(yaml.YAMLError, OSError, UnicodeDecodeError):
            if not mark.exists():
                names = (_name(naming | more) for more in once_in_names(file.read_text("utf-8"), left_out))
                if file.parent.name in names:
                    mark.write_text(_name(naming), "utf-8")
            if mark.exists() and mark.read_text("utf-8") == _name(naming):
                return file.parent.name
    return None


def _name(values: dict[str, str]) -> str:
    # Short keys such as algo and seed come first, so that a cut name still shows them.
    exact = "_".join(f"{key}-{values[key]}" for key in sorted(values, key=lambda key: ("." in key, key)))
    name = re.sub(r"[^\w.-]+", "-", exact).strip("-.") or "job"
    if name == exact and len(name) <= LONGEST:
        return name
    return f"{name[:LONGEST]}-{hashlib.sha256(exact.encode()).hexdigest()[:6]}"
