"""Which groups may stand side by side, and which tasks may share an average."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeVar

from lightsac.report.groups import SeedGroup
from lightsac.report.task_identity import TaskIdentity
from lightsac.report.text_output import first_few

ALL_PAIRS_UP_TO = 6
Item = TypeVar("Item")


@dataclass
class TaskComparison:
    """Groups on one task and one step axis, by name, in the chosen order and then with the best first."""

    title: str
    groups: dict[str, SeedGroup]

    @property
    def main_group(self) -> SeedGroup:
        """A group on the task itself, where others may be learning without its dataset."""
        return max(self.groups.values(), key=lambda group: group.task.dataset is not None)


@dataclass
class Benchmark:
    """Tasks whose normalised scores may be averaged, and the methods that finished on all of them."""

    title: str
    methods: dict[str, list[SeedGroup]]  # by label; a group for each task, in one order


def task_comparisons(groups: Sequence[SeedGroup]) -> list[TaskComparison]:
    by_task: dict[tuple[TaskIdentity, str], list[SeedGroup]] = defaultdict(list)
    from_scratch = defaultdict(list)
    for group in groups:
        by_task[group.task, group.step_unit].append(group)
        if group.task.dataset is None:
            from_scratch[group.task.env, group.task.env_settings, group.step_unit].append(group)
    found, shown_as_baselines = [], set()
    # Learning from scratch is the baseline of every online method that uses a dataset in that environment.
    for (task, unit), members in sorted(by_task.items(), key=lambda item: item[0][0].dataset is None):
        named = {group.label: group for group in members if group not in shown_as_baselines}
        if task.dataset is not None:
            baselines = from_scratch[task.env, task.env_settings, unit]
            several = len({group.task for group in baselines}) > 1
            named |= {f"{g.label} ({g.task_name if several else 'no dataset'})": g for g in baselines}
            shown_as_baselines.update(baselines)
        if named:
            found.append(TaskComparison(members[0].task_name, dict(sorted(named.items(), key=chosen_then_best))))
    position = {group: index for index, group in enumerate(groups)}
    return sorted(found, key=lambda comparison: position[comparison.main_group])


def chosen_then_best(item: tuple[str, SeedGroup]) -> tuple[float, float]:
    group = item[1]
    returns, errors = group.scores(), group.scores("action_error")
    return group.place, -returns.mean() if len(returns) else errors.mean() if len(errors) else float("inf")


def pairs(ranked: Sequence[Item]) -> list[tuple[Item, Item]]:
    """Every pair of a few, and of many the first against each."""
    if len(ranked) <= ALL_PAIRS_UP_TO:
        return list(combinations(ranked, 2))
    return [(ranked[0], other) for other in ranked[1:]]


def benchmarks(groups: Sequence[SeedGroup], notes: list[str]) -> list[Benchmark]:
    by_source = defaultdict(list)
    for group in groups:
        if group.task.reference and len(group.scores("normalized_score")):
            by_source[group.task.source, group.step_unit].append(group)
    found = []
    for (source, unit), members in by_source.items():
        tasks = {group.task for group in members}
        if len(tasks) < 2:
            continue
        title = f"{len(tasks)} {source or 'online'} tasks, by {unit}"
        if conflict := scale_conflict(tasks):
            notes.append(f"No average across the {title}: {conflict}.")
            continue
        methods = defaultdict(list)
        for group in members:
            methods[group.label].append(group)
        complete = {label: done for label, done in methods.items() if len(done) == len(tasks)}
        if partial := [label for label in methods if label not in complete]:
            notes.append(f"Not finished on all of the {title}, so not averaged: {first_few(partial)}.")
        found.append(Benchmark(title, complete))
    return found


def scale_conflict(tasks: set[TaskIdentity]) -> str | None:
    """Why these tasks are not one benchmark: it would hold two editions of an environment or a dataset."""
    editions: dict[str, set] = defaultdict(set)
    for task in tasks:
        editions[unversioned(task.env or "")].add((task.env, task.env_settings, task.reference))
        if task.dataset:
            editions[unversioned(task.dataset)].add((task.dataset, task.hash))
    mixed = sorted(name for name, seen in editions.items() if len(seen) > 1)
    return f"{', '.join(mixed)} comes in different versions or score scales" if mixed else None


def unversioned(name: str) -> str:
    return re.sub(r"-v\d+$", "", name)
