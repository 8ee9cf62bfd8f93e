"""Policies compared by fitted Q evaluation, with each other and with the logged controller."""

from itertools import combinations

import torch
from torch import Tensor

from lightsac.core.errors import notice
from lightsac.selection.candidates import Candidate
from lightsac.selection.fitted_q import problems
from lightsac.selection.fitted_q.behaviour import Behaviour
from lightsac.selection.fitted_q.estimates import Estimate, estimate
from lightsac.selection.fitted_q.features import Features
from lightsac.selection.fitted_q.inputs import LogSample
from lightsac.selection.fitted_q.transitions import Transitions
from lightsac.selection.results import Comparison, Coverage, Interval, PolicyResult

# Past either limit a policy gets no interval.
UNSUPPORTED_LIMIT = 0.1
EXTRAPOLATED_LIMIT = 0.5
MOSTLY_UNSUPPORTED = 0.5
RANGE = (0.005, 0.995)  # the quantiles between which the log counts as knowing an observation
STEPS_PER_UPDATE, FEWEST_UPDATES, MOST_UPDATES = 10, 1_000, 6_000
REMEMBERS = "depends on earlier steps, which fitted Q evaluation does not model"


def compare(
    sample: LogSample,
    candidates: dict[str, Candidate],
    gamma: float,
    updates: int | None = None,
    seed: int = 0,
    known_problem: str | None = None,
) -> Comparison:
    log, generator = sample.transitions, torch.Generator().manual_seed(seed)
    policies = {name: sample.actions_of(x) for name, x in candidates.items() if not sample.remembers(x)}
    behaviour = Behaviour(log, generator)
    found = [known_problem] if known_problem else problems.of_log(Features(log, behaviour, generator), gamma)
    for problem in found:
        notice(f"{problem} Every verdict will be 'cannot tell'.")

    updates = updates or min(max(len(log) // STEPS_PER_UPDATE, FEWEST_UPDATES), MOST_UPDATES)
    logged, *others = estimate(log, behaviour, list(policies.values()), gamma, updates, generator)
    estimates = dict(zip(policies, others, strict=True))
    unsupported = {name: behaviour.unsupported_share(policy.now) for name, policy in policies.items()}
    coverage = {name: _coverage(log, x.weights, unsupported[name]) for name, x in estimates.items()}
    lowest, highest = log.return_range(gamma)

    def possible(value: float) -> float:
        return min(max(value, lowest), highest)

    def vouches(*names: str) -> bool:
        return not found and not any(coverage[name][1] for name in names)

    def returns(x: Estimate, vouched: bool) -> Interval:
        value = possible(x.value)
        margin = x.margin + abs(x.value - value)
        return Interval(value, possible(value - margin), possible(value + margin)) if vouched else Interval(value)

    def difference(a: Estimate, b: Estimate, vouched: bool) -> Interval:
        value = possible(a.value) - possible(b.value)
        if not vouched:
            return Interval(value)
        margin = (a - b).margin + abs(a.value - b.value - value) + 1e-6 * max(-lowest, highest)  # float32's rounding
        return Interval(value, max(value - margin, lowest - highest), min(value + margin, highest - lowest))

    def rank(name: str) -> tuple[bool, float]:
        outside = coverage[name][0].outside_log
        return outside, unsupported[name] if outside else -estimates[name].value

    results = {}
    for name in sorted(policies, key=rank):
        own, vouched = estimates[name], vouches(name)
        results[name] = PolicyResult(returns(own, vouched), difference(own, logged, vouched), *coverage[name])
    for name in candidates:
        results.setdefault(name, PolicyResult(Interval(), Interval(), Coverage(), REMEMBERS))
    pairs = {
        (a, b): difference(estimates[a], estimates[b], vouches(a, b)) if b in estimates else Interval()
        for a, b in combinations(results, 2)
    }
    return Comparison("fqe", sample.starts, len(log.start), returns(logged, vouches()), results, pairs, found)


def _coverage(log: Transitions, weights: Tensor, unsupported: float) -> tuple[Coverage, str | None]:
    """With the doubt that it raises, if any."""
    # Visits cannot be negative. Negative weights reach beyond the logged rows, along the line through them.
    extrapolated = min((weights.clamp(max=0).sum().abs() / weights.clamp(min=0).sum().clamp(min=1e-9)).item(), 1)
    mean_observation = weights @ log.observation / weights.sum()
    low, high = (log.observation.kthvalue(1 + round(q * (len(log) - 1)), 0).values for q in RANGE)
    # A flag that is hardly ever set has no range between its quantiles.
    drifts = ((mean_observation < low.clamp(max=-1)) | (mean_observation > high.clamp(min=1))).any().item()
    outside = unsupported > MOSTLY_UNSUPPORTED or (extrapolated > EXTRAPOLATED_LIMIT and bool(drifts))
    doubt = None
    if unsupported > UNSUPPORTED_LIMIT:
        doubt = f"leaves the data's support in {unsupported:.0%} of states"
    elif extrapolated > EXTRAPOLATED_LIMIT:
        doubt = "leads to states or actions that the log holds too few of"
    return Coverage(unsupported, extrapolated, outside), doubt
