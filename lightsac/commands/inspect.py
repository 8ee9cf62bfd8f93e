"""`lightsac inspect`: how a log or dataset is read, and what is suspicious in it."""

import argparse
import json
from pathlib import Path
from typing import Any

from lightsac.core.errors import UserError, notice
from lightsac.core.paths import atomic_write

EXAMPLES = """\
examples:
  lightsac inspect log.csv
  lightsac inspect log.csv data.columns.reward=profit 'data.columns.observation=[temp_*,flow]'
  lightsac inspect log.csv env.id=Pendulum-v1 --html log.html
  lightsac inspect log.csv --to-minari plant/log-v0
  lightsac inspect hopper-medium --json
"""


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="lightsac inspect",
        description="Show how a log or dataset is read, and what is suspicious in it.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("data", metavar="PATH_OR_ID", help="a file, a folder, a Minari id or a short name")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="data.* as in training, and env.id")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a page with plots")
    parser.add_argument("--to-minari", metavar="ID", help="also save the data as a Minari dataset")
    arguments = parser.parse_intermixed_args(argv)
    settings, env_id = _parse_settings(arguments.settings)
    if arguments.html and arguments.html.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--html {arguments.html} must end in .html, so that no data is overwritten.")

    from lightsac.core.spec import Spec
    from lightsac.datasets.audit.facts import as_text, audit
    from lightsac.datasets.sources import resolve
    from lightsac.datasets.sources.minari_write import require_new_id, write
    from lightsac.envs.factory import EnvFactory

    if arguments.to_minari is not None:
        require_new_id(arguments.to_minari)
    task = EnvFactory(env_id) if env_id else None
    env_spec, env_spaces = (task.spec, task.spaces) if task else (None, None)
    log = resolve(arguments.data, spaces=env_spaces, **settings)
    if env_spec:
        spec = Spec.from_spaces(log.observation_space, log.action_space)
        spec.require_same(env_spec, log.id, str(env_id), "Check env.id.")
        log.env = env_id
    facts = audit(log)
    print(json.dumps(facts, indent=2) if arguments.json else as_text(facts))
    if arguments.html:
        from lightsac.datasets.audit.page import as_page

        _save(arguments.html, as_page(log, facts))
    if arguments.to_minari is not None:
        folder = write(log, arguments.to_minari, f"Converted from {log.id} by lightsac.")
        notice(f"Saved {folder}. Train on it with data=minari data.id={arguments.to_minari}")


def _parse_settings(items: list[str]) -> tuple[dict[str, Any], str | None]:
    settings: dict[str, Any] = {}
    env_id = None
    for item in items:
        key, equals, text = item.lstrip("+").partition("=")
        if key == "env.id" and text:
            env_id = text
            continue
        if not equals or not key.startswith("data."):
            raise UserError(f"inspect takes data.KEY=VALUE and env.id=ID settings, not {item!r}.")
        *parents, name = key.split(".")[1:]
        target = settings
        for parent in parents:
            target = target.setdefault(parent, {})
            if not isinstance(target, dict):
                raise UserError(f"{key} conflicts with an earlier setting of {parent}.")
        target[name] = _value(item, text)
    return settings, env_id


def _value(item: str, text: str) -> Any:
    """Hydra's own grammar, so that a setting means here what it means in training."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        override = OverridesParser.create().parse_override(f"key={text}")
    except HydraException as error:
        raise UserError(f"{item} cannot be parsed. Quote the value, as in \"KEY='Reward (EUR)'\".") from error
    if override.is_sweep_override():
        raise UserError(f"{item} has several values. Write a list in brackets: KEY=[A,B].")
    return override.value()


def _save(path: Path, page: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(page.encode(errors="replace"))
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from error
    notice(f"Wrote {path}")
