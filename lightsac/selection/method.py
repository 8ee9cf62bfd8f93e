"""Which method judges a log."""

import numpy as np

from lightsac.core.errors import UserError, notice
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

POOR_FIT = 0.2  # past this share of misfit, fitted Q evaluation judges if it vouches for as many policies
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
    def by_fitted_q(problem: str | None = None) -> Comparison:
        return fitted_q.compare(LogSample(data, starts), candidates, gamma, updates, seed, problem)

    if method == "fqe":
        return by_fitted_q()
    try:
        plant = Plant(Record(data.spec, data.chunks(np.ones(data.episodes, bool))))
    except Unidentifiable as error:
        if method == "replay":
            raise UserError(f"Policies cannot be replayed on this log. {_reason(error)}") from None
        return by_fitted_q(" ".join(str(error).splitlines()) if isinstance(error, TooLittleNoise) else None)

    forms, problems = forms_of(plant, seed), []
    missed = misfit(forms[0])
    if missed.size > USELESS_FIT:
        problems.append("The identified models miss too much of how the plant responds. Observe more of its state.")
    if np.ptp(plant.record.reward) == 0:
        problems.append(f"Every reward in the log is {plant.record.reward[0]:g}. Check the reward's column.")
    replayed = replay.compare(plant, forms, data, candidates, gamma, starts, problems)
    if method == "auto" and (missed.share > POOR_FIT or not _intervals(replayed)):
        sample = LogSample(data, starts)
        if not acts_late(sample.transitions) and not all(map(sample.remembers, candidates.values())):
            fitted = by_fitted_q()
            if _intervals(fitted) >= max(_intervals(replayed), 1):
                return fitted
    if updates:
        notice("The number of updates has no effect: this log is judged by replay, which fits no values.")
    return replayed


def _intervals(found: Comparison) -> int:
    return sum(policy.gain.low is not None for policy in found.policies.values())


def _reason(error: Unidentifiable) -> str:
    """Its first sentence. The others give advice on training."""
    return str(error).replace("\n", " ").partition(". ")[0].removesuffix(".") + "."
