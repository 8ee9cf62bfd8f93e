"""What the user knows of the plant: data.exogenous, data.action_rate and data.limits, by the columns' full names."""

from typing import Any

from lightsac.core.errors import UserError
from lightsac.core.spec import MASK_KEY, Spec
from lightsac.core.text import listed
from lightsac.datasets.log import Log
from lightsac.policy.names import Signal, parts_of, signals
from lightsac.settings.data import ReadingSettings
from lightsac.tables.column_names import ColumnIndex


def names_with_constraints(log: Log, settings: ReadingSettings) -> dict[str, Any] | None:
    """`log.names`, with the three settings. Arrays have no names, so their values go by their places."""
    reward = log.columns["reward"][0] if log.has_reward else None
    about = {"reward": reward, "exogenous": None, "action_rate": None, "limits": None}
    if settings.exogenous is None and settings.action_rate is None and settings.limits is None:
        return log.names | about if log.names else None
    spec = Spec.from_spaces(log.observation_space, log.action_space)
    names = log.names or _places(spec, log)
    observed, actions = (_Signals(spec, names, role) for role in ("observation", "action"))
    found: dict[str, Any] = {}
    if settings.exogenous is not None:
        found["exogenous"] = list(dict.fromkeys(observed.one(name, "data.exogenous") for name in settings.exogenous))
    if settings.limits:
        found["limits"] = observed.by_name({key: list(pair) for key, pair in settings.limits.items()}, "data.limits")
    if settings.action_rate is not None:
        found["action_rate"] = _rates(settings.action_rate, actions) or None
    return names | about | found


class _Signals:
    """The values of one role, found by their names or their places."""

    def __init__(self, spec: Spec, names: dict[str, Any], role: str) -> None:
        name_at = {(entry["tensor"], entry["index"]): entry["name"] for entry in names[role]}
        places = [place for place in signals(spec, role) if (place.tensor, place.index) in name_at]
        self.by_place = {place.name: name_at[place.tensor, place.index] for place in places}
        self.continuous = [self.by_place[place.name] for place in places if place.choices is None]
        self.index = ColumnIndex(self.by_place.values(), f"The {role}")

    def one(self, wanted: str, setting: str) -> str:
        if wanted in self.by_place and not self.index.named(wanted):
            return self.by_place[wanted]
        return self.index.one(wanted, setting)

    def by_name(self, given: dict[str, Any], setting: str) -> dict[str, Any]:
        found = {}
        for wanted, value in given.items():
            name = self.one(wanted, setting)
            if name not in self.continuous:
                raise UserError(f"{setting} applies to amounts, and {name} holds classes. Leave it out.")
            if name in found:
                raise UserError(f"{setting} names {name} twice. Keep one.")
            found[name] = value
        return found


def _rates(given: Any, actions: _Signals) -> dict[str, float]:
    if not actions.continuous:
        raise UserError("data.action_rate applies to continuous actions, and these are classes. Leave it out.")
    if isinstance(given, dict):
        rates = actions.by_name(given, "data.action_rate")
    elif not isinstance(given, list):
        rates = dict.fromkeys(actions.continuous, given)
    elif len(given) == len(actions.continuous):
        rates = dict(zip(actions.continuous, given, strict=True))
    else:
        raise UserError(
            f"data.action_rate={given} must be one number, or one for each of {listed(actions.continuous)}."
        )
    return {name: float(rate) for name, rate in rates.items() if rate is not None}


def _places(spec: Spec, log: Log) -> dict[str, Any]:
    beside_a_mask = isinstance(log.observation, dict) and set(log.observation) == {"observation", MASK_KEY}

    def entry(signal: Signal, role: str) -> dict[str, Any]:
        path = list(parts_of(spec, role)[signal.tensor].path)
        if role == "observation" and beside_a_mask:
            path.insert(0, "observation")
        place = {"tensor": signal.tensor, "path": path, "index": signal.index}
        return place | {"name": signal.name, "short": signal.name, "unit": None, "categories": None, "expression": None}

    entries = {role: [entry(signal, role) for signal in signals(spec, role)] for role in ("observation", "action")}
    columns = {one["name"]: {"categories": None, "time": None} for one in entries["observation"]}
    return entries | {"columns": columns, "derive": {}, "period": log.period}
