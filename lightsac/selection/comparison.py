"""Policies compared in pairs, with each other and with the logged controller, on the same start states."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import torch
from torch import Tensor

from lightsac.core.errors import notice
from lightsac.selection import problems
from lightsac.selection.behaviour import Behaviour
from lightsac.selection.estimates import Estimate, estimate
from lightsac.selection.features import Features
from lightsac.selection.transitions import PolicyActions, Transitions

# Past either limit a policy gets no verdict.
UNSUPPORTED_LIMIT = 0.1
EXTRAPOLATED_LIMIT = 0.5
MOSTLY_UNSUPPORTED = 0.5
RANGE = (0.005, 0.995)  # the quantiles between which the log counts as knowing an observation
STEPS_PER_UPDATE, FEWEST_UPDATES, MOST_UPDATES = 10, 1_000, 6_000

Verdict = Literal["better", "worse", "cannot tell"]


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float

    @property
    def verdict(self) -> Verdict:
        """For a difference of returns."""
        return "better" if self.low > 0 else "worse" if self.high < 0 else "cannot tell"


@dataclass(frozen=True)
class Coverage:
    """How far a policy leaves the data."""

    unsupported_share: float  # of the logged states, those where the log has no action like the policy's
    extrapolated_share: float  # the rows' negative weights against their positive ones
    outside_log: bool  # so far that its estimate means nothing

    @property
    def sufficient(self) -> bool:
        return self.unsupported_share <= UNSUPPORTED_LIMIT and self.extrapolated_share <= EXTRAPOLATED_LIMIT


@dataclass(frozen=True)
class PolicyResult:
    returns: Interval
    gain: Interval  # over the logged controller
    coverage: Coverage


@dataclass(frozen=True)
class Comparison:
    log: Interval
    policies: dict[str, PolicyResult]  # by falling value, but those outside the log come last
    pairs: dict[tuple[str, str], Interval]  # the first's return less the second's, in the order of `policies`
    problems: list[str]

    @property
    def recommended(self) -> str | None:
        """The first policy that is shown to be better than the logged controller."""
        return next((name for name, policy in self.policies.items() if policy.gain.verdict == "better"), None)

    def rivals(self, name: str) -> list[str]:
        """The policies that the log cannot tell from this one."""
        undecided = [pair for pair, x in self.pairs.items() if name in pair and x.verdict == "cannot tell"]
        return [other for pair in undecided for other in pair if other != name]


def compare(
    log: Transitions, policies: dict[str, PolicyActions], gamma: float, updates: int | None = None, seed: int = 0
) -> Comparison:
    generator = torch.Generator().manual_seed(seed)
    behaviour = Behaviour(log, generator)
    found = problems.of_log(Features(log, behaviour, generator), gamma)
    unsupported = {name: behaviour.unsupported_share(policy.now) for name, policy in policies.items()}
    for problem in found:
        notice(f"{problem} Every verdict will be 'cannot tell'.")
    for name, share in unsupported.items():
        if share > UNSUPPORTED_LIMIT:
            notice(f"{name} leaves the data's support in {share:.0%} of states. Its verdicts will be 'cannot tell'.")

    updates = updates or min(max(len(log) // STEPS_PER_UPDATE, FEWEST_UPDATES), MOST_UPDATES)
    logged, *others = estimate(log, behaviour, list(policies.values()), gamma, updates, generator)
    estimates = dict(zip(policies, others, strict=True))
    coverage = {name: _coverage(log, x.weights, unsupported[name]) for name, x in estimates.items()}
    lowest, highest = log.return_range(gamma)

    def possible(value: float) -> float:
        return min(max(value, lowest), highest)

    def returns(x: Estimate, known: bool) -> Interval:
        value = possible(x.value)
        margin = x.margin + abs(x.value - value) if known else highest - lowest
        return Interval(value, possible(value - margin), possible(value + margin))

    def difference(a: Estimate, b: Estimate, *covered: Coverage) -> Interval:
        value = possible(a.value) - possible(b.value)
        margin = (a - b).margin + abs(a.value - b.value - value) + 1e-6 * max(-lowest, highest)  # float32's rounding
        if found or not all(x.sufficient for x in covered):
            margin += abs(value)  # the whole difference may be an artefact
        if any(x.outside_log for x in covered):
            margin = torch.inf
        return Interval(value, max(value - margin, lowest - highest), min(value + margin, highest - lowest))

    def rank(name: str) -> tuple[bool, float]:
        outside = coverage[name].outside_log
        return outside, unsupported[name] if outside else -estimates[name].value

    order = sorted(policies, key=rank)
    results = {
        name: PolicyResult(
            returns(estimates[name], not (found or coverage[name].outside_log)),
            difference(estimates[name], logged, coverage[name]),
            coverage[name],
        )
        for name in order
    }
    pairs = {
        (a, b): difference(estimates[a], estimates[b], coverage[a], coverage[b]) for a, b in combinations(order, 2)
    }
    return Comparison(returns(logged, not found), results, pairs, found)


def _coverage(log: Transitions, weights: Tensor, unsupported: float) -> Coverage:
    # Visits cannot be negative. Negative weights reach beyond the logged rows, along the line through them.
    extrapolated = min((weights.clamp(max=0).sum().abs() / weights.clamp(min=0).sum().clamp(min=1e-9)).item(), 1)
    mean_observation = weights @ log.observation / weights.sum()
    low, high = (log.observation.kthvalue(1 + round(q * (len(log) - 1)), 0).values for q in RANGE)
    # A flag that is hardly ever set has no range between its quantiles.
    drifts = ((mean_observation < low.clamp(max=-1)) | (mean_observation > high.clamp(min=1))).any().item()
    outside = unsupported > MOSTLY_UNSUPPORTED or (extrapolated > EXTRAPOLATED_LIMIT and bool(drifts))
    return Coverage(unsupported, extrapolated, outside)
