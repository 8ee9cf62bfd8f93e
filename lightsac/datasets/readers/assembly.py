"""From a plan to its rows: the part of reading that training and a survey share."""

import numpy as np

from lightsac.core.errors import UserError
from lightsac.datasets.readers import order
from lightsac.datasets.readers.gather import Gathering
from lightsac.datasets.readers.joins import Joining
from lightsac.datasets.readers.plan import Plan
from lightsac.datasets.readers.roles import FLAGS, columns_of
from lightsac.datasets.readers.rows import Rows
from lightsac.tables.cells import id_codes
from lightsac.tables.column import Column


def gathered(plan: Plan) -> Rows:
    """Every column at the first stack's rows, with their ids, steps and flags, and still in the files' order."""
    gathering = Gathering(plan)
    rows, *others = [gathering.rows_of(stack) for stack in plan.stacks]
    rows.notes += plan.source.notes
    rows.warnings += plan.source.warnings
    for name, column in _derived(plan, rows, "episode", "step").items():
        if name in columns_of(plan.layout, "episode"):
            rows.marks[f"episode {name}"] = id_codes(column.values, {})
        else:
            rows.columns[name] = column
    for one in (rows, *others):
        order.set_episode_ids(one)
        order.set_steps(one, plan.settings)
    if "step" in rows.marks and "step" not in plan.chosen and plan.settings.follows("false_step"):
        order.drop_a_false_step(rows)
    if plan.times_guessed and not plan.settings.follows("rare_times") and rows.has_rare_times():
        rows.forget_steps()
    joining = Joining(rows, plan)
    joining.join(others)
    rows.held = joining.held
    rows.marks = {key: marks for key, marks in rows.marks.items() if not key.startswith("episode ")}
    for name, column in _derived(plan, rows, *FLAGS).items():
        rows.marks |= {role: flag_values(name, column) for role in FLAGS if name in columns_of(plan.layout, role)}
    return rows


def flag_values(name: str, column: Column) -> np.ndarray:
    if column.categories or column.is_time or column.values.ndim > 1:
        raise UserError(f"data.derive.{name} is a flag, so it must give true or false.")
    return column.values


def _derived(plan: Plan, rows: Rows, *roles: str) -> dict[str, Column]:
    """Those of these roles that use neither lead nor lag."""
    names = [name for name in columns_of(plan.layout, *roles) if name in plan.derived and name not in plan.late_flags]
    columns = dict(rows.columns)  # apart, since a derived column may replace one that is still to be filled
    for name in plan.with_operands(names):
        if lacking := [need for need in plan.derived[name].needs if need not in columns]:
            raise UserError(f"data.derive.{name} orders the rows, so {lacking[0]} must be in the actions' files.")
        columns[name] = plan.derived[name].compute(columns, len(rows))
    return {name: columns[name] for name in names}
