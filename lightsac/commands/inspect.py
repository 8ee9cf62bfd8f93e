"""`lightsac inspect`: how a log or dataset is read, and what is suspicious in it."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightsac.core.errors import UserError, notice
from lightsac.core.paths import atomic_write

if TYPE_CHECKING:
    from lightsac.datasets.audit.survey import Survey
    from lightsac.datasets.log import Log
    from lightsac.run.compose.named_data import NamedData

EXAMPLES = """\
examples:
  lightsac inspect plant/ --config conf/experiment/plant.yaml --html plant.html
  lightsac inspect conf/experiment/plant.yaml
  lightsac inspect log.csv
  lightsac inspect log.csv data.columns.reward=profit 'data.columns.observation=[temp_*,flow]'
  lightsac inspect log.csv env.id=Pendulum-v1 --html log.html
  lightsac inspect log.csv --to-minari plant/log-v0
  lightsac inspect '[june.csv,july.csv]' data.top_percent=10
  lightsac inspect hopper-medium --json
"""


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="lightsac inspect",
        description="Show how a log or dataset is read, and what is suspicious in it.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "data", metavar="PATH_OR_ID", help="a file, a folder, an experiment's YAML, a Minari id or a short name"
    )
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="data.* as in training, and env.id")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a page with plots")
    parser.add_argument("--to-minari", metavar="ID", help="also save the data as a Minari dataset")
    parser.add_argument("--config", type=Path, metavar="FILE", help="also write an experiment's YAML to start from")
    arguments = parser.parse_intermixed_args(argv)
    _check_outputs(arguments)

    from lightsac.datasets.audit.survey import survey
    from lightsac.run.compose.named_data import named_data
    from lightsac.tables.column_names import Undecided

    data = named_data(arguments.data)
    _apply_settings(arguments.settings, data)
    if arguments.config and not data.is_a_file:
        raise UserError(f"--config is for one of your files or folders. To train on {data.name}, name it with data=...")
    only_looking = arguments.to_minari is None
    try:
        log = data.read(only_looking)
    except UserError as error:
        # Until the columns have their roles, there is no log yet, but the table can be shown as it is.
        is_a_first_look = arguments.config and not data.settings and Path(data.name).exists()
        is_undecided = isinstance(error, Undecided) and only_looking and data.is_a_file
        if not is_undecided and not is_a_first_look:
            raise
        _show_survey(arguments, data, error)
        return
    _show_log(arguments, log)
    if arguments.config:
        _write_config(arguments.config, survey(data.file_settings()), data)


def _check_outputs(arguments: argparse.Namespace) -> None:
    if arguments.html and arguments.html.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--html {arguments.html} must end in .html, so that no data is overwritten.")
    if config := arguments.config:
        if config.suffix != ".yaml" or config.parent.name != "experiment":
            raise UserError(
                f"--config {config} must be a .yaml file in a folder named experiment, where training looks for it: "
                f"for example conf/experiment/{config.stem}.yaml."
            )
        if config.exists():
            raise UserError(f"{config} exists, and may hold your edits. Delete it, or choose another name.")
    if arguments.to_minari is not None:
        from lightsac.datasets.sources.minari_write import require_new_id

        require_new_id(arguments.to_minari)


def _show_log(arguments: argparse.Namespace, log: "Log") -> None:
    from lightsac.datasets.audit.facts import as_text, audit

    facts = audit(log)
    _print(json.dumps(facts, indent=2) if arguments.json else as_text(facts))
    if arguments.html:
        from lightsac.datasets.audit.page import as_page

        _save(arguments.html, as_page(log, facts))
    if arguments.to_minari is not None:
        from lightsac.datasets.sources.minari_write import write

        log.require_reward("A Minari dataset")
        folder = write(log, arguments.to_minari, f"Converted from {log.id} by lightsac.")
        notice(f"Saved {folder}. Train on it with data=minari data.id={arguments.to_minari}")


def _show_survey(arguments: argparse.Namespace, data: "NamedData", lack: UserError) -> None:
    from lightsac.datasets.audit.facts import text_of
    from lightsac.datasets.audit.survey import survey, survey_facts, survey_sections, survey_summary

    try:
        found = survey(data.file_settings())
    except UserError as error:
        raise UserError(str(error) if str(error) == str(lack) else f"{lack}\n{error}") from None
    facts = survey_facts(found) | {"needs": str(lack)}
    before_training = str(lack).split("\n")
    if not arguments.config and arguments.data == data.name:
        before_training.append("--config conf/experiment/NAME.yaml writes a config to start from.")
    sections = survey_sections(facts) | {"Before training": before_training}
    _print(json.dumps(facts, indent=2) if arguments.json else text_of(survey_summary(facts), sections))
    if arguments.html:
        from lightsac.datasets.audit.page import survey_page

        _save(arguments.html, survey_page(found, facts))
    if arguments.config:
        _write_config(arguments.config, found, data)


def _write_config(file: Path, found: "Survey", data: "NamedData") -> None:
    from lightsac.datasets.audit.starter_config import starter_config

    _save(file, starter_config(found, data.name, data.settings, file, data.env_id))
    notice(f"Edit it, then check it with: lightsac inspect {file}")


def _apply_settings(items: list[str], data: "NamedData") -> None:
    from lightsac.core import targets
    from lightsac.run.compose.arguments import names_in

    for item in items:
        key, equals, text = item.lstrip("+").partition("=")
        if key == "env.id" and text:
            targets.allow({"id": text})  # unlike one from a file, which may be anyone's
            data.env_id = text
            continue
        if key in ("data.path", "data.id") and text:
            data.name = text if Path(text).expanduser().exists() else names_in(text) or str(_value(item, text))
            continue
        if not equals or not key.startswith("data."):
            raise UserError(f"inspect takes data.KEY=VALUE and env.id=ID settings, not {item!r}.")
        *parents, name = key.split(".")[1:]
        target = data.settings
        for parent in parents:
            target[parent] = target.get(parent) or {}
            target = target[parent]
            if not isinstance(target, dict):
                raise UserError(f"{key} conflicts with an earlier setting of {parent}.")
        target[name] = _value(item, text)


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


def _print(text: str) -> None:
    from lightsac.core.text import print_safely

    print_safely(*text.split("\n"))


def _save(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(text.encode(errors="replace"))
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from error
    notice(f"Wrote {path}")
