"""Between a log and a policy that was trained on another log of the same plant.

Their columns may stand in another order, and their categories and their guessed action bounds may differ.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lightsac.core.codec import Codec, leaf_of, nest
from lightsac.core.errors import UserError
from lightsac.core.spec import MASK_KEY, Part, Spec
from lightsac.core.text import listed
from lightsac.policy.names import Signal, parts_of, signals
from lightsac.policy.trained import TrainedPolicy
from lightsac.tables.column import category_key
from lightsac.tables.column_names import fold
from lightsac.tables.sql import without_words
from lightsac.tables.time_text import shown_duration

CONSTRAINTS = {"observation": "limits", "action": "action_rate"}


class UnknownCategoryError(UserError):
    def __init__(self, signal: Signal, texts: list[str]) -> None:
        super().__init__(f"{signal.name} is {texts[0]!r}, which only one of the log and the policy knows.")
        self.signal, self.texts = signal, texts


class Translation:
    """Observations or actions of one spec, in the places and with the category codes of another."""

    def __init__(self, source: Spec, target: Spec, role: str) -> None:
        self.sources, self.targets = parts_of(source, role), parts_of(target, role)
        self.pairs = _pairs(source, target, role) if source.names and target.names else []
        self.changes_nothing = all(
            (old.tensor, old.index) == (new.tensor, new.index) and _codes(old, new) == [*range(len(old.categories))]
            for old, new in self.pairs
        )
        if not self.changes_nothing and role == "action" and (source.masked or target.masked):
            raise UserError(
                "The actions have another order than the policy's, so their masks would not fit. List them in the "
                "same order, in data.columns.action and data.categories."
            )

    def __call__(self, leaves: Sequence[Any], may_be_unknown: bool = False) -> list[Any]:
        """Of a batch. Where values may be unknown, NaN says so, also for a category that the target lacks."""
        if self.changes_nothing:
            return list(leaves)
        rows = len(leaves[0])
        given = {tensor: np.reshape(leaf, (rows, -1)) for tensor, leaf in zip(self.sources, leaves, strict=True)}
        made = {tensor: np.empty((rows, *part.shape), np.float32) for tensor, part in self.targets.items()}
        for old, new in self.pairs:
            values = given[old.tensor][:, old.index]
            if old.categories:
                codes = np.array([*_codes(old, new), -1])[np.nan_to_num(values, nan=-1).astype(int)]
                if (codes < 0).any() and not may_be_unknown:
                    unknown = [text for text, code in zip(old.categories, _codes(old, new), strict=True) if code < 0]
                    raise UnknownCategoryError(old, unknown)
                values = np.where(codes < 0, np.nan, codes)
            made[new.tensor].reshape(rows, -1)[:, new.index] = values
        return list(made.values())


class TranslatedPolicy:
    """Takes batches of a log's observations, and lays its answers out as the log's actions."""

    def __init__(self, policy: TrainedPolicy, log: Spec, name: str = "The policy") -> None:
        self.policy, self.codec, self.name = policy, Codec(log), name
        try:
            self.inward = Translation(log, policy.spec, "observation")
            self.outward = Translation(policy.spec, log, "action")
            self.applied = Translation(log, policy.spec, "action")
        except UserError as error:
            raise UserError(f"{name} does not fit the log. {error}") from None

    def reset(self, rows: Any = None) -> None:
        self.policy.reset(rows)

    def act(self, observation: Any, mask: Any = None, applied: Any = None) -> Any:
        """`applied` holds the log's actions of the step before."""
        leaves, legal = self.codec.split(observation, mask)
        action = self.policy.act(self._observation(leaves), legal, applied=self._applied(applied))
        try:
            answers = self.outward([leaf_of(action, part, "action") for part in self.policy.spec.actions])
        except UnknownCategoryError as error:
            raise UserError(
                f"{self.name} sets {error.signal.name} to a choice that the log never holds "
                f"({listed(error.texts, 6)}), so the log cannot judge it. Give a log that holds it with --data."
            ) from None
        return nest(self.codec.spec.actions, answers)

    def supports(self, observation: Any, applied: Any = None) -> Any:
        return self.policy.supports(self._observation(self.codec.split(observation)[0]), self._applied(applied))

    def _applied(self, actions: Any) -> Any:
        if actions is None:
            return None
        leaves = [leaf_of(actions, part, "action") for part in self.codec.spec.actions]
        return nest(self.policy.spec.actions, self.applied(leaves, may_be_unknown=True))

    def _observation(self, leaves: Sequence[Any]) -> Any:
        try:
            return nest(self.policy.spec.observations, self.inward(leaves))
        except UnknownCategoryError as error:
            column = error.signal.name
            raise UserError(
                f"{self.name} has no action for the rows in which {column} is {listed(error.texts, 6)}, since its own "
                "log had none. To compare on the other rows, give --data a copy of the experiment's YAML that names "
                f"this log, with data.missing=cut and this under data.derive: {column}: "
                f"{without_words(column, error.texts, error.signal.expression)}"
            ) from None


def continued(trained: Spec, log: Spec, guessed_bounds: bool) -> Spec:
    """The spec with which a policy goes on learning from `log`: its own, with room for what the log adds."""
    if not (trained.names and log.names) and _layout(trained) != _layout(log):
        return log  # nothing says which value is which, and `require_same` tells the user
    parts, names = {}, copy.deepcopy(log.names)
    for role in ("observation", "action"):
        pairs = _pairs(log, trained, role)
        by_tensor = defaultdict(list)
        for pair in pairs:
            by_tensor[pair[1].tensor].append(pair)
        sources = parts_of(log, role)
        parts[role] = tuple(
            _widened(part, by_tensor[tensor], sources, role, guessed_bounds) if by_tensor[tensor] else sources[tensor]
            for tensor, part in parts_of(trained, role).items()
        )
        if names:
            names[role] = _moved(names[role], pairs)
        if names and trained.names:
            _keep_constraints(names, trained.names, pairs, CONSTRAINTS[role])
    if names and trained.names:
        _keep_known_categories(names, trained.names)
    return replace(log, observations=parts["observation"], actions=parts["action"], names=names)


def changed_period(trained: Spec, log: Spec, name: str) -> str | None:
    """What to say if the log was sampled at another rate than the policy `name` acts at. A clock's jitter is none."""
    before, now = ((spec.names or {}).get("period") for spec in (trained, log))
    if not before or not now or math.isclose(before, now, rel_tol=0.1):
        return None
    return f"{name} learned to act every {shown_duration(before)}, and this log has a row every {shown_duration(now)}."


def _layout(spec: Spec) -> list[tuple]:
    return [(part.path, part.kind, part.shape) for part in (*spec.observations, *spec.actions)]


def _on_unpaired(offered: list[Signal], lacking: list[Signal], wanted: list[Signal], role: str) -> str:
    odd = listed([signal.name for signal in (*offered, *lacking)], 6)
    problem = f"Only one of the log and the policy has the {role} {odd}. Name the same columns in data.columns.{role}"
    if not (offered and lacking):
        return f"{problem}."
    expression = '"' + offered[0].name.replace('"', '""') + '"'
    return (
        f"{problem}: {listed([signal.name for signal in wanted])}. If a column was only renamed, give it its earlier "
        f"name under data.derive, as in {lacking[0].name}: '{expression}'"
    )


def _pairs(source: Spec, target: Spec, role: str) -> list[tuple[Signal, Signal]]:
    """Each of the target's signals with the source's: by name, and by place only where one side has no names."""
    left, wanted = dict(enumerate(signals(source, role))), signals(target, role)
    keys: list[Callable[[Signal], Any]] = [lambda x: (x.tensor, x.index)]
    if source.names and target.names:
        keys = [lambda x: fold(x.name), lambda x: fold(x.short or x.name)]
    found: dict[int, Signal] = {}
    for key in keys:
        offered = defaultdict(list)
        for place, signal in left.items():
            offered[key(signal)].append(place)
        for place, signal in enumerate(wanted):
            if place not in found and offered[key(signal)]:
                found[place] = left.pop(offered[key(signal)].pop(0))
    unpaired = [*left.values()], [signal for place, signal in enumerate(wanted) if place not in found]
    if any(unpaired):
        raise UserError(_on_unpaired(*unpaired, wanted, role))
    pairs = [(found[place], signal) for place, signal in enumerate(wanted)]
    for one, other in pairs:
        if one.unit and other.unit and fold(one.unit) != fold(other.unit):
            raise UserError(
                f"The log and the policy have different units for {one.short}: {one.unit} and {other.unit}. Convert "
                f"it in data.derive, under the name {other.name}."
            )
        texts_differ = bool(source.names and target.names) and bool(one.categories) != bool(other.categories)
        if texts_differ or bool(one.choices) != bool(other.choices):
            raise UserError(
                f"{one.name} is a choice in one of the log and the policy, and an amount in the other. Set "
                "data.action_kind or data.categories as they were."
            )
    return pairs


def _codes(old: Signal, new: Signal) -> list[int]:
    """For each old code the new one, or -1."""
    known = {category_key(text): code for code, text in enumerate(new.categories)}
    return [known.get(category_key(text), -1) for text in old.categories]


def _categories(logged: Signal, trained: Signal) -> list[str]:
    """The policy's keep their codes, and the log's new ones follow."""
    added = (text for text, code in zip(logged.categories, _codes(logged, trained), strict=True) if code < 0)
    return [*trained.categories, *added]


def _widened(part: Part, pairs: list[tuple[Signal, Signal]], logged: dict[str, Part], role: str, guessed: bool) -> Part:
    if part.sizes:
        return replace(part, sizes=tuple(_choices(new, old, role) for new, old in pairs))
    if role == "observation":
        return part
    low, high = (np.array([getattr(logged[x.tensor], end)[x.index] for x, _ in pairs]) for end in ("low", "high"))
    if guessed:  # a quiet month says nothing of the plant's limits
        low, high = np.minimum(low, part.low), np.maximum(high, part.high)
    return replace(part, low=tuple(low.tolist()), high=tuple(high.tolist()), dtype=logged[pairs[0][0].tensor].dtype)


def _choices(logged: Signal, trained: Signal, role: str) -> int:
    assert logged.choices and trained.choices
    if logged.categories and trained.categories:
        added = _categories(logged, trained)[len(trained.categories) :]
        if role == "observation" or not added:
            return max(len(trained.choices), len(trained.categories) + len(added))
    else:
        added = [str(choice) for choice in logged.choices if choice not in trained.choices]
    if added:
        raise UserError(
            f"The policy has no {listed(added, 6)} among its choices of {logged.name}. Train a new one. To leave room "
            "for later logs, list all choices in data.categories, or give data.action_low and data.action_high."
        )
    return len(trained.choices)


def _moved(entries: list[dict[str, Any]], pairs: list[tuple[Signal, Signal]]) -> list[dict[str, Any]]:
    """The log's entries of `Spec.names`, in the policy's places."""
    at = {(entry["tensor"], entry["index"]): entry for entry in entries}
    moved = [
        at[new.tensor, new.index]
        | {"tensor": old.tensor, "index": old.index, "categories": _categories(new, old) or None}
        for new, old in pairs
    ]
    return moved + [entry for entry in entries if entry["tensor"] == MASK_KEY]


def _keep_constraints(
    names: dict[str, Any], trained: dict[str, Any], pairs: list[tuple[Signal, Signal]], key: str
) -> None:
    """Those that the user gave the policy hold on, unless the later log comes with its own."""
    if trained.get(key) and not names.get(key):
        names[key] = {new.name: trained[key][old.name] for new, old in pairs if old.name in trained[key]} or None


def _keep_known_categories(names: dict[str, Any], trained: dict[str, Any]) -> None:
    """Readings are coded by these lists. A column that only an expression reads keeps its earlier texts too."""
    for name, about in names["columns"].items():
        if about["categories"]:
            texts = [*(trained["columns"].get(name, about)["categories"] or ()), *about["categories"]]
            about["categories"] = list({category_key(text): text for text in texts}.values())
    for entry in (entry for entry in names["observation"] if entry["categories"]):
        (names["derive"].get(entry["name"]) or names["columns"][entry["name"]])["categories"] = entry["categories"]
