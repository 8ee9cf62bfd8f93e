"""The log behind saved runs. A checkpoint may come from anyone, so its source is checked before it is called."""

import os
from typing import Any

from lightsac.core import targets
from lightsac.core.errors import UserError, notice
from lightsac.core.migration import current_name
from lightsac.core.text import listed
from lightsac.datasets.dataset import Dataset
from lightsac.datasets.log import Log
from lightsac.datasets.sources import load_log
from lightsac.datasets.sources.lookup import is_table
from lightsac.policy.translation import TranslatedPolicy, changed_period
from lightsac.run import build
from lightsac.run.compose.arguments import names_in
from lightsac.run.compose.named_data import read_log
from lightsac.run.config import resolve
from lightsac.run.folder import KEPT_SOURCE
from lightsac.run.launch import Objects
from lightsac.run.saved_run import SavedRun
from lightsac.settings.data import PartSettings

FILE_SOURCE = "lightsac.datasets.sources.file.load"


def log_of(runs: list[SavedRun], given: Any) -> Dataset:
    """The one that they were all trained on, or the one that is `given`: by name, as a table, or as a `Log`."""
    trained = [run for run in runs if run.about.get("dataset")]
    if isinstance(given, Log):
        return Dataset(given)
    if given is not None:
        return _given(os.fspath(given) if isinstance(given, os.PathLike) else given, trained)
    if not trained:
        raise UserError("None of these policies names a log. Name the log to judge them by with --data.")
    if len({run.about["dataset"]["hash"] for run in trained}) > 1:
        raise UserError("The runs were not trained on one and the same log. Name the log to judge them by with --data.")
    return _own_log(trained[0])


def _own_log(run: SavedRun) -> Dataset:
    config, identity = run.about["config"], run.about["dataset"]
    with targets.from_file():
        if not targets.returns(targets.locate(config["data"], "data")[0], Log):
            raise UserError(
                f"{run.path} names {config['data']['_target_']} as its data source, and a name from a file is called "
                "only if it is a function annotated with -> lightsac.Log. Annotate it, or name the log with --data."
            )
        try:
            data = build.dataset(resolve(config), began_with=identity, trained=run.policy.spec)
        except UserError as error:
            raise UserError(f"{error} If the log of {run.path} has moved, name it with --data.") from error
    if data.hash != identity["hash"]:
        raise UserError(
            f"{data.log.id} has changed since {run.path} was trained. To use it anyway, name it with --data."
        )
    return data


def policy_on(run: SavedRun, data: Dataset) -> Any:
    """Its `act` takes the log's observations and gives the log's actions, in whichever order the run had them."""
    if change := changed_period(run.policy.spec, data.spec, run.path):
        raise UserError(f"{change} Its actions cannot be judged by it. Give a log of the same period with --data.")
    if run.policy.spec.names and data.spec.names:
        return TranslatedPolicy(run.policy, data.spec, run.path)
    run.policy.spec.require_same(data.spec, run.path, data.log.id, "Give its log with --data.", bounds=False)
    return run.policy


def _given(given: Any, trained: list[SavedRun]) -> Dataset:
    """A raw table means nothing without its settings, so it is read as the first run read its own."""
    from_tables = [run for run in trained if _data(run)["_target_"] in (FILE_SOURCE, KEPT_SOURCE)]
    is_name = isinstance(given, str)
    is_yaml = is_name and given.lower().endswith((".yaml", ".yml"))
    logs = (names_in(given) or given) if is_name else given
    items = logs if isinstance(logs, list | tuple) else [logs]

    def as_it_is() -> Dataset:
        return Dataset(read_log(given) if is_name else load_log(given))

    if not from_tables or is_yaml or not any(map(is_table, items)):
        return as_it_is()
    run, *others = from_tables
    # Which episodes the run took of its own log says nothing about this one.
    source = {key: value for key, value in _data(run).items() if key not in PartSettings.model_fields}
    try:
        with targets.from_file():
            config = resolve(run.about["config"] | {"data": source})
            data = build.dataset(config, objects=Objects(data=logs))
    except UserError as error:
        try:
            data = as_it_is()
        except UserError:
            raise error from None
        notice(f"{data.log.id} is read without the settings of {run.path}, which do not fit it. {error}")
        return data
    for other in others:
        ours, theirs = _definitions(run), _definitions(other)
        if differing := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
            notice(
                f"{other.path} was trained with another {listed(differing, 6)}. All runs are judged by the reward and "
                f"the columns of {run.path}. To use others, put their run first, or give --data an experiment's YAML."
            )
    return data


def _definitions(run: SavedRun) -> dict[str, Any]:
    """The settings that say what the reward and the derived columns are."""
    data = _data(run)
    derived = {f"data.derive.{name}": str(sql).split() for name, sql in (data.get("derive") or {}).items()}
    return derived | {"data.columns.reward": (data.get("columns") or {}).get("reward")}


def _data(run: SavedRun) -> dict[str, Any]:
    data = run.about["config"]["data"]
    return data | {"_target_": current_name(data["_target_"])}
