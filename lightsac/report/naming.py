"""The names and the order that the user chose for methods, tasks and metrics."""

import math
from collections import Counter
from collections.abc import Sequence

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.text import printable
from lightsac.report.charts import Chart
from lightsac.report.groups import SeedGroup
from lightsac.report.text_output import first_few

Renames = Sequence[Sequence[str]]  # pairs of a label and its new name, in the order wanted


def renamed(groups: Sequence[SeedGroup], methods: Renames, tasks: Renames) -> list[SeedGroup]:
    """Renames the groups, and sorts them by task and method: the named ones first, and the rest as they were."""
    method_names = checked("--method", methods, [group.label for group in groups])
    task_names = checked("--task", tasks, [group.task_name for group in groups])
    for group in groups:
        group.label = method_names.get(group.label, group.label)
        group.task_name = task_names.get(group.task_name, group.task_name)
        group.place = place_of(group.label, method_names)
    for name, tasks_named in Counter(name for name, _ in {(g.task_name, g.task) for g in groups}).items():
        if tasks_named > 1 and name in task_names.values():
            raise UserError(printable(f"--task would give two tasks the name {name}. Give each its own."))
    for (task, name), uses in Counter((group.task_name, group.label) for group in groups).items():
        if uses > 1 and name in method_names.values():
            problem = f"--method would give two methods on {task} the name {name}."
            raise UserError(printable(f"{problem} Give each its own, or pool them with --ignore KEY."))
    return sorted(groups, key=lambda g: (place_of(g.task_name, task_names), g.task_name, g.place, g.label))


def with_named_axes(charts: Sequence[Chart], axes: Renames) -> list[Chart]:
    names = checked("--axis", axes, [chart.metric_name for chart in charts])
    return [chart._replace(chosen_name=names.get(chart.metric_name)) for chart in charts]


def place_of(name: str, names: dict[str, str]) -> float:
    return next((place for place, chosen in enumerate(names.values()) if chosen == name), math.inf)


def checked(option: str, renames: Renames, labels: Sequence[str]) -> dict[str, str]:
    known = list(dict.fromkeys(labels))
    names: dict[str, str] = {}
    for label, name in renames:
        if label not in known:
            listed = first_few(list(map(repr, known)), 20)
            raise UserError(
                printable(
                    f"{option}: nothing has the label {label!r}.{did_you_mean(label, known)} There are: {listed}."
                )
            )
        if label in names:
            raise UserError(f"{option} names {label!r} twice. Name it once.")
        if not name.strip():
            raise UserError(f"{option} {label!r} has an empty name. To keep the label, give it again as the name.")
        names[label] = name
    return names
