"""`lightsac.select`: saved runs and a user's own controllers, compared on a log."""

import os
from collections.abc import Mapping
from typing import Any

from lightsac.core.errors import UserError
from lightsac.policy.chunks import ChunkPolicy
from lightsac.policy.trained import TrainedPolicy
from lightsac.run.saved_data import log_of, policy_on
from lightsac.run.saved_run import SavedRun
from lightsac.selection.candidates import Candidate, Controller
from lightsac.selection.method import compare
from lightsac.selection.output import Selection
from lightsac.selection.results import METHODS, STARTS


def select(
    *policies: Any,
    data: Any = None,
    gamma: float = 0.99,
    starts: str | None = None,
    method: str = "auto",
    updates: int | None = None,
    seed: int = 0,
) -> Selection:
    """Compares policies with each other and with the controller that made a log, without a simulator.

    A policy is a run, its folder or checkpoint, a loaded policy, or a controller: an object with `act(reading)` and
    perhaps `reset()`, its class, or a function. A mapping gives policies their names, and a list is taken apart.
    `data` is the runs' own log unless it is given, as a path, an id, a data frame or a `Log`.
    """
    _check_options(gamma, starts, method, updates)
    named = _named(policies)
    runs = {name: run for name, given in named.items() if (run := _run(name, given))}
    for name, run in runs.items():
        if isinstance(run.policy.actor.policy, ChunkPolicy):
            raise UserError(
                f"{name} acts in chunks (algo.chunk), which a log of single steps cannot judge. Leave it out, or "
                "score it in an environment with lightsac evaluate."
            )
    log = log_of(list(runs.values()), data)
    log.log.require_reward("Judging policies")
    candidates: dict[str, Candidate] = {}
    for name, given in named.items():
        if name in runs:
            candidates[name] = policy_on(runs[name], log)
        else:
            candidates[name] = Controller(_instance(name, given), log.spec, name).try_on(log.log)
    return Selection(log.log.id, gamma, compare(log, candidates, gamma, starts, method, updates, seed))


def _check_options(gamma: float, starts: str | None, method: str, updates: int | None) -> None:
    if not 0 <= gamma < 1:
        raise UserError(f"A gamma of {gamma} is not allowed. It must be at least 0 and below 1.")
    if starts not in (None, *STARTS):
        raise UserError(f"starts is {starts!r}. Give {' or '.join(STARTS)}.")
    if method not in METHODS:
        raise UserError(f"method is {method!r}. Give one of {', '.join(METHODS)}.")
    if updates is not None and updates < 1:
        raise UserError(f"updates is {updates}. It must be at least 1.")


def _named(policies: Any) -> dict[str, Any]:
    """In the given order. A name that is taken gets a number."""
    named: dict[str, Any] = {}
    for given in policies:
        if isinstance(given, Mapping):
            found = {str(name): policy for name, policy in given.items()}
        elif isinstance(given, list | tuple):
            found = _named(given)
        elif isinstance(given, str | os.PathLike):
            found = {os.fspath(given): given}
        else:
            found = {getattr(given, "__name__", type(given).__name__): given}
        for name, policy in found.items():
            unique, number = name, 1
            while unique in named:
                number += 1
                unique = f"{name} {number}"
            named[unique] = policy
    if not named:
        raise UserError("There is nothing to compare. Give one run or controller at least.")
    return named


def _run(name: str, given: Any) -> SavedRun | None:
    if isinstance(given, TrainedPolicy):
        return SavedRun(name, TrainedPolicy(given.actor), {})  # the caller's keeps its state
    return SavedRun.read(os.fspath(given)) if isinstance(given, str | os.PathLike) else None


def _instance(name: str, given: Any) -> Any:
    if not isinstance(given, type):
        return given
    try:
        return given()
    except TypeError as error:
        raise UserError(f"{name} cannot be made without arguments ({error}). Give an object of that class.") from None
