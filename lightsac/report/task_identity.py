"""What a run is scored on. Runs on different tasks never share an average of returns."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from lightsac.core.results import Results
from lightsac.report.hyperparameters import FlatConfig, as_overrides


class TaskIdentity(NamedTuple):
    env: str | None
    env_settings: str
    dataset: str | None
    source: str | None
    hash: str | None
    reference: tuple[float, float] | None

    @classmethod
    def of(cls, results: Results, environment: FlatConfig) -> "TaskIdentity":
        data = results.dataset
        name, source, content = (data.id, data.source, data.hash) if data else (None, None, None)
        return cls(results.env, as_overrides(environment, environment), name, source, content, results.reference)

    @property
    def title(self) -> str:
        env = f"{self.env} {self.env_settings}".strip() if self.env else None
        return " in ".join(filter(None, [self.dataset, env]))


def task_names(tasks: Iterable[TaskIdentity]) -> dict[TaskIdentity, str]:
    """Each task's title, with whatever sets it apart from others of that title."""
    namesakes = defaultdict(list)
    for task in set(tasks):
        namesakes[task.title].append(task)
    names = {}
    for title, alike in namesakes.items():
        details = [identifying_details(task) for task in alike]
        differs = [len(set(column)) > 1 for column in zip(*details, strict=True)]
        for task, detail in zip(alike, details, strict=True):
            shown = ", ".join(text for text, show in zip(detail, differs, strict=True) if show)
            names[task] = f"{title} ({shown})" if shown else title
    return names


def identifying_details(task: TaskIdentity) -> tuple[str, str, str]:
    scale = "scale {:.10g} to {:.10g}".format(*task.reference) if task.reference else "no scale"
    return f"from {task.source}", f"hash {(task.hash or '').rpartition(':')[2][:12]}", scale
