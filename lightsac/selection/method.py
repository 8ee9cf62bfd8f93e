"""Which method judges a log."""

from functools import cache

import numpy as np

from lightsac.core.errors import UserError, notice
from lightsac.core.messages import activity
from lightsac.datasets.dataset import Dataset
from lightsac.identification.excitation import TooLittleNoise
from lightsac.identification.plant import Plant
from lightsac.identification.record import Record, Unidentifiable
from lightsac.selection.candidates import Candidate
from lightsac.selection.fitted_q import comparison as fitted_q
from lightsac.selection.fitted_q.inputs import LogSample
from lightsac.selection.fitted_q.problems import acts_late
from lightsac.selection.replay import comparison as replay
from lightsac.selection.replay.forms import forms_of, misfit
from lightsac.selection.results import Comparison

MEMBERS = 10  # of each form of model
POOR_FIT = 0.2  # past this share of misfit, fitted Q evaluation judges if it vouches for half the policies
USELESS_FIT = 0.05  # past this size of misfit, replay gives no interval


def compare(
    data: Dataset,
    candidates: dict[str, Candidate],
    gamma: float = 0.99,
    starts: str | None = None,
    method: str = "auto",
    updates: int | None = None,
    seed: int = 0,
) -> Comparison:
    @cache
    def by_fitted_q(problem: str | None = None) -> Comparison:
        return fitted_q.compare(LogSample(data, starts), candidates, gamma, updates, seed, problem)

    def fitted_q_vouches_for(count: float) -> bool:
        if method != "auto":
            return False
        sample = LogSample(data, starts)
        if acts_late(sample.transitions) or sum(not sample.remembers(x) for x in candidates.values()) < count:
            return False
        return _intervals(by_fitted_q()) >= count

    if method == "fqe":
        return by_fitted_q()
    try:
        plant = Plant(Record(data.spec, data.chunks(np.ones(data.episodes, bool))))
    except Unidentifiable as error:
        if method == "replay":
            raise UserError(f"Policies cannot be replayed on this log. {_reason(error)}") from None
        return by_fitted_q(" ".join(str(error).splitlines()) if isinstance(error, TooLittleNoise) else None)

    chosen, problems = plant.models(MEMBERS, seed), []
    with activity("Checking the models"):
        missed = misfit(chosen)
    if missed.share > POOR_FIT and fitted_q_vouches_for(len(candidates) / 2):
        return by_fitted_q()
    if missed.size > USELESS_FIT:
        problems.append("The identified models miss too much of how the plant responds. Observe more of its state.")
    if np.ptp(plant.record.reward) == 0:
        problems.append(f"Every reward in the log is {plant.record.reward[0]:g}. Check the reward's column.")
    forms = [chosen] if problems else forms_of(chosen, seed)
    replayed = replay.compare(plant, forms, data, candidates, gamma, starts, problems)
    if not _intervals(replayed) and fitted_q_vouches_for(1):
        return by_fitted_q()
    if updates:
        notice("The number of updates has no effect: this log is judged by replay, which fits no values.")
    return replayed


def _intervals(found: Comparison) -> int:
    return sum(policy.gain.low is not None for policy in found.policies.values())


def _reason(error: Unidentifiable) -> str:
    """Its first sentence. The others give advice on training."""
    return str(error).replace("\n", " ").partition(". ")[0].removesuffix(".") + "."
