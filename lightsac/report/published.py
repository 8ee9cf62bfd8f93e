"""Published scores beside a group's own, and whether the two come from the same experiment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict

from lightsac.core.migration.reports import BEFORE_THE_SETTING_EXISTED
from lightsac.report.comparisons import unversioned
from lightsac.report.groups import SeedGroup
from lightsac.report.hyperparameters import (
    OFF,
    FlatConfig,
    flat_config,
    in_sections,
    method_settings,
    without_nulls,
)
from lightsac.report.learning_curves import RETURN
from lightsac.report.runs import YAML_LOADER, LoggedRun


class CatalogueEntry(BaseModel):
    model_config = ConfigDict(extra="forbid")


class PublishedDataset(CatalogueEntry):
    env: str
    reference: tuple[float, float]
    namesakes: list[str] = []
    caveat: str | None = None


class PublishedTask(CatalogueEntry):
    scores: dict[int, tuple[float, float | None]]
    settings: dict[str, Any] = {}
    unmatched: list[str] = []


class Publication(CatalogueEntry):
    algos: list[str]
    source: str
    citation: str
    simulator: str
    seeds: int
    settings: dict[str, Any] | None
    unmatched: list[str] = []
    tasks: dict[str, PublishedTask]


class Catalogue(BaseModel):
    """published.yaml, whose comments explain each field."""

    free: set[str]
    fallbacks: dict[str, str]
    datasets: dict[str, PublishedDataset]
    publications: list[Publication]


@cache
def catalogue() -> Catalogue:
    content = files("lightsac.report").joinpath("published.yaml").read_bytes()
    return Catalogue.model_validate(yaml.load(content, YAML_LOADER))


@dataclass
class PublishedScore:
    """A published mean and SD of returns, and a group's returns to set beside it."""

    group: SeedGroup
    publication: Publication
    data: PublishedDataset | None
    steps: int
    mean: float
    sd: float | None
    returns: np.ndarray
    differences: list[str]
    reference: tuple[float, float] | None  # when the source and the group both use this scale

    @property
    def reproduction(self) -> str:
        return "no" if self.differences else "unknown" if self.publication.settings is None else "yes"

    def on_scale(self, reference: tuple[float, float] | None) -> tuple[float, float | None, np.ndarray]:
        """The published mean and SD and the group's scores: normalised, or as returns without a reference."""
        low, high = reference or (0, 100)
        factor = 100 / (high - low)
        return (self.mean - low) * factor, self.sd and self.sd * factor, (self.returns - low) * factor

    def footnotes(self) -> list[str]:
        source, runs = self.publication, self.group.finished
        seeds = "one seed" if source.seeds == 1 else f"{source.seeds} seeds"
        mujoco = sorted({version for run in runs if (version := run.results.versions.get("mujoco"))})
        notes = [
            f"{source.source}: {seeds}, from {source.citation}."
            + (" The source does not give its settings." if source.settings is None else ""),
            f"The published runs used {source.simulator}. These used {self.group.task.env}"
            + (f", with MuJoCo {' and '.join(mujoco)}." if mujoco else "."),
        ]
        if self.data and self.data.caveat:
            notes.append(self.data.caveat)
        if self.differences:
            notes.append(f"Not the published experiment: {'; '.join(self.differences)}.")
        return notes


def published_scores(groups: Sequence[SeedGroup]) -> list[PublishedScore]:
    return [
        score
        for group in groups
        for publication in catalogue().publications
        if group.algo in publication.algos and len(group.scores())
        for name in publication.tasks
        if is_on_task(group, name)
        for score in compare(group, publication, name)
    ]


def is_on_task(group: SeedGroup, name: str) -> bool:
    """The same body, and the same dataset or a namesake of it."""
    env, data = unversioned(group.task.env or ""), catalogue().datasets.get(name)
    if data is None:
        return env == name and group.task.dataset is None
    return env == data.env and group.task.dataset in (name, *data.namesakes) and group.step_unit == "updates"


def compare(group: SeedGroup, publication: Publication, name: str) -> Iterator[PublishedScore]:
    """Each published score at whose step every finished seed was evaluated, or else the nearest to the last."""
    task, data = publication.tasks[name], catalogue().datasets.get(name)
    differences = []
    if data and group.task.dataset != name:
        differences.append(f"the data is {group.task.dataset}, and a score on {name} says little about it")
    if group.task.env_settings:
        differences.append(f"the task has {group.task.env_settings}")
    if publication.settings is not None:
        published = flat_config(publication.settings | task.settings)
        # Each run's own settings, since --ignore may have pooled several.
        configs = {tuple(run_settings(run).items()) for run in group.finished}
        differences += sorted({found for config in configs for found in setting_differences(dict(config), published)})
    differences += publication.unmatched + task.unmatched

    returns = {steps: found for steps in task.scores if (found := returns_at(group, steps)) is not None}
    if not returns:
        last = min(run.results.steps for run in group.finished)
        nearest = min(task.scores, key=lambda steps: abs(steps - last))
        returns = {nearest: group.scores()}
        some = any(RETURN in run.curves and nearest in run.curves[RETURN].steps for run in group.finished)
        which = "not every" if some else "no"
        differences.insert(0, f"the score is from step {last:,}, since {which} seed was evaluated at {nearest:,}")

    low, high = data.reference if data else (0, 100)
    normalised = data and group.task.reference == data.reference and len(group.scores("normalized_score"))
    reference, factor = group.task.reference if normalised else None, (high - low) / 100
    for steps, ours in returns.items():
        mean, sd = task.scores[steps]
        yield PublishedScore(
            group, publication, data, steps, low + mean * factor, sd and sd * factor, ours, differences, reference
        )


def run_settings(run: LoggedRun) -> FlatConfig:
    written = method_settings(flat_config(run.config), run.results.seed, ignore=())
    return without_nulls(BEFORE_THE_SETTING_EXISTED | written)


def returns_at(group: SeedGroup, step: int) -> np.ndarray | None:
    curves = [run.curves.get(RETURN) for run in group.finished]
    found = [value for curve in curves if curve for value in curve.values[curve.steps == step]]
    return np.array(found) if len(found) == len(curves) else None


def setting_differences(ours: FlatConfig, published: FlatConfig) -> list[str]:
    free, fallbacks = catalogue().free, catalogue().fallbacks
    found = []
    for key in sorted(ours.keys() | published.keys()):
        fallback = fallbacks.get(key, "null")
        value = ours.get(key) or (ours.get(fallback, "null") if fallback in free else fallback)
        if key in published:
            if value != published[key]:
                found.append(f"{key}={value} (published: {published[key]})")
        elif value not in (*OFF, BEFORE_THE_SETTING_EXISTED.get(key)) and not in_sections(key, free):
            found.append(f"{key}={value} (not among the published settings)")
    return found
