"""A log that can be read in two ways. Training stops at each such doubt, and `inspect` lists them."""

import json
from collections.abc import Iterator

import numpy as np
from gymnasium import spaces

from lightsac.core.text import listed
from lightsac.datasets.audit.flags import fixed_length, sources_taking_turns
from lightsac.datasets.log import Log
from lightsac.datasets.readers.plan import Plan
from lightsac.datasets.readers.roles import columns_of
from lightsac.tables.cells import id_codes
from lightsac.tables.column import CellError

_ENOUGH_ACTIONS = 200  # to tell their range


def observed_actions(plan: Plan) -> Iterator[str]:
    both = [name for name in columns_of(plan.layout, "action") if name in columns_of(plan.layout, "observation")]
    if both and plan.settings.follows("action_observed"):
        yield (
            f"{listed(both, 6)} is both an observation and the action, which a policy cannot know before it acts. "
            "Take it out of data.columns.observation; for its earlier value, derive one with lag."
        )


def of_the_log(log: Log, plan: Plan) -> Iterator[str]:
    if plan.settings.follows("fixed_step"):
        yield from _done_at_a_fixed_step(log, plan)
    if plan.settings.follows("normalised_actions"):
        yield from _normalised_actions(log, plan)
    if plan.settings.follows("turns"):
        yield from _turns(log, plan)


def _done_at_a_fixed_step(log: Log, plan: Plan) -> Iterator[str]:
    if "done" not in log.columns or {"terminated", "truncated"} & set(log.columns):
        return
    count, length = fixed_length(log)
    if (count >= 3 and length >= 5) or (count >= 2 and length >= 50):  # less can be chance
        name = log.columns["done"][0]
        yield (
            f"{plan.where}: {name} is set at exactly step {length:,} in {count:,} of {int(log.last.sum()):,} episodes, "
            f"and never later. If that is a time limit, set data.time_limit={length}. If these are true endings, after "
            f"which there is no more reward, set {_setting('data.columns.terminated', name)}."
        )


def _normalised_actions(log: Log, plan: Plan) -> Iterator[str]:
    space, settings = log.action_space, plan.settings
    if plan.spaces is None or not isinstance(space, spaces.Box) or len(log) < _ENOUGH_ACTIONS:
        return
    if settings.action_low is not None or settings.action_high is not None:
        return
    fills_the_unit_range = -1 <= log.action.min() < -0.9 and 0.9 < log.action.max() <= 1
    if fills_the_unit_range and np.abs([space.low, space.high]).max() >= 1.5:
        high = space.high.ravel().tolist()
        yield (
            f"{plan.where}: the actions fill [-1, 1], but the environment's are {space}. If they were logged "
            "normalised, set data.action_low=-1 data.action_high=1 data.rescale_actions=true. If they are in its "
            f"units, set {_setting('data.action_high', high[0] if len(set(high)) == 1 else high)}."
        )


def _turns(log: Log, plan: Plan) -> Iterator[str]:
    period = sources_taking_turns(log)
    table = plan.stacks[0].tables[0]
    if not period or not table.is_rectangular:
        return
    for name in [name for name in table.names if name not in columns_of(plan.layout)][:50]:
        try:
            codes = id_codes(table.sample(name), {})
        except CellError:
            continue
        if len(codes) >= 2 * period and (codes == np.arange(len(codes)) % period).all():
            yield (
                f"{plan.where}: {period} values of {name} take turns, and rows {period} apart are much more alike than "
                f"neighbours. If they are different sources, set {_setting('data.columns.episode', name)}. If each row "
                "does follow from the one before, set data.rules_off=[turns]."
            )
            return


def _setting(key: str, value: object) -> str:
    """As it is typed in a shell."""
    if isinstance(value, float) or (isinstance(value, str) and value.isidentifier()):
        return f"{key}={value}"
    return f"'{key}={json.dumps(value, ensure_ascii=False)}'"
