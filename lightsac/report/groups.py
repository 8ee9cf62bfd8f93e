"""Gathering the seeds of one config on one task."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.keys import is_under
from lightsac.report.hyperparameters import (
    CHANGE_THE_TASK,
    FlatConfig,
    distinguishing_settings,
    flat_config,
    method_settings,
    task_settings,
    with_missing_keys_filled,
)
from lightsac.report.runs import LoggedRun
from lightsac.report.task_identity import TaskIdentity, task_names


@dataclass(eq=False)
class SeedGroup:
    task: TaskIdentity
    algo: str
    step_unit: str
    settings: FlatConfig
    runs: list[LoggedRun] = field(default_factory=list)
    task_name: str = ""
    label: str = ""  # unique on its task
    place: float = math.inf  # in the order that the user chose for the methods

    @property
    def finished(self) -> list[LoggedRun]:
        return [run for run in self.runs if run.finished]

    @property
    def data_return(self) -> float | None:
        dataset = self.runs[0].results.dataset
        return dataset.return_mean if dataset else None

    def scores(self, name: str = "return_mean") -> np.ndarray:
        """One entry of results.json, or of its `holdout`, from each finished run that has it."""
        found = [getattr(run.results, name, getattr(run.results.holdout, name, None)) for run in self.finished]
        return np.array([score for score in found if score is not None], float)

    def last_values(self, metric: str) -> np.ndarray:
        return np.array([run.curves[metric].values[-1] for run in self.finished if metric in run.curves])


def group_runs(runs: Sequence[LoggedRun], ignore: Sequence[str], notes: list[str]) -> list[SeedGroup]:
    check_ignored(runs, ignore)
    by_algo = defaultdict(list)
    for run in runs:
        by_algo[run.results.algo].append((run, flat_config(run.config)))
    by_identity: dict[tuple, SeedGroup] = {}
    for algo, alike in by_algo.items():
        methods = with_missing_keys_filled([method_settings(config, run.results.seed, ignore) for run, config in alike])
        for (run, config), settings in zip(alike, methods, strict=True):
            task = TaskIdentity.of(run.results, task_settings(config, run.results))
            identity = (task, algo, run.results.step_unit)
            by_identity.setdefault((*identity, *settings.items()), SeedGroup(*identity, settings)).runs.append(run)
    groups = list(by_identity.values())
    name_groups(groups)
    for group in groups:
        group.runs = one_run_per_seed(group.runs, notes)
    return sorted(groups, key=lambda group: (group.task_name, group.label))


def check_ignored(runs: Sequence[LoggedRun], ignore: Sequence[str]) -> None:
    known = {key for run in runs for key in flat_config(run.config)} if ignore else set()
    for key in ignore:
        if is_under(key, (*CHANGE_THE_TASK, "env.id")) or key == "env":
            raise UserError(f"--ignore {key} would pool different environments. Leave it out.")
        if not any(is_under(setting, [key]) for setting in known):
            raise UserError(f"--ignore {key}: no run sets it in its config.yaml.{did_you_mean(key, known)}")


def one_run_per_seed(runs: Sequence[LoggedRun], notes: list[str]) -> list[LoggedRun]:
    """A repeated seed is no new evidence, so only the run that got furthest counts."""
    kept: dict[int, LoggedRun] = {}
    for run in sorted(runs, key=lambda run: (run.results.seed, not run.finished, -run.results.steps)):
        first = kept.setdefault(run.results.seed, run)
        if first is not run:
            notes.append(f"Skipped {run.folder}: it has the settings and the seed of {first.folder}.")
    return list(kept.values())


def name_groups(groups: Sequence[SeedGroup]) -> None:
    names = task_names(group.task for group in groups)
    by_algo = defaultdict(list)
    for group in groups:
        by_algo[group.algo].append(group)
    for algo, alike in by_algo.items():
        details = distinguishing_settings([group.settings for group in alike], [group.task for group in alike])
        for group, detail in zip(alike, details, strict=True):
            group.task_name, group.label = names[group.task], f"{algo} {detail}".strip()
    uses = Counter((group.task, group.label) for group in groups)
    for group in groups:
        if uses[group.task, group.label] > 1:  # only the unit is left to tell them apart
            group.label += f" ({group.step_unit})"
