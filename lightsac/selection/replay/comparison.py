"""Policies compared by replay in identified models, with each other and with the logged controller."""

from itertools import combinations

import numpy as np

from lightsac.core.messages import activity
from lightsac.datasets.dataset import Dataset
from lightsac.identification.models import Models
from lightsac.identification.plant import Plant
from lightsac.selection.candidates import Candidate
from lightsac.selection.replay.chains import Chains
from lightsac.selection.replay.forms import SUSTAINED_FACTORS, stressed
from lightsac.selection.replay.runner import Outcome, Runner
from lightsac.selection.results import Comparison, Coverage, Interval, PolicyResult

# These were set on the benchmark's development plants.
SPREADS = 2.3  # of the members, on either side of each form's mean
BIAS = 0.005  # SDs of the logged reward, for the noise that a fit takes for an effect
SUSTAINED_LIMIT = 0.1  # past this share of steps, a policy is replayed in stressed models too
OUTSIDE_LIMIT, FAR_LIMIT = 0.5, 0.1  # past either, it gets no interval
MOSTLY_FAR = 0.5
WIDEST = 10  # SDs of the logged reward
# Every gain grows with how much the plant was disturbed, which a few blocks of the log show only roughly.
SCALE_ERROR = 0.1


def compare(
    plant: Plant,
    forms: list[Models],
    data: Dataset,
    candidates: dict[str, Candidate],
    gamma: float,
    starts: str | None,
    problems: list[str],
) -> Comparison:
    starts, chains = Chains.choose(plant.record, data, starts, gamma)
    runner, stress = Runner(plant, forms, chains, data), Runner(plant, [stressed(forms[0])], chains, data)
    horizon, logged = 1 / (1 - gamma), runner.logged()
    reward_spread = float(plant.record.reward.std()) or 1.0
    bias = BIAS * reward_spread * horizon
    outcomes, gains, stressed_gains = {}, {}, {}
    with activity("Replaying the policies") as work:
        for name, candidate in candidates.items():
            outcomes[name] = outcome = runner.run(candidate)
            gains[name] = (outcome.reward - logged.reward) * horizon
            if outcome.sustained.mean() > SUSTAINED_LIMIT:
                stressed_gains[name] = (stress.run(candidate).reward - stress.logged().reward)[0] * horizon
            work.done = len(outcomes) / len(candidates)

    def gain(name: str) -> np.ndarray:
        """[form, member], with a form more for each stress. Those repeat the first, for a policy that needs none."""
        first = gains[name][0]
        shifts = (stressed_gains.get(name, first) - first).reshape(-1, len(SUSTAINED_FACTORS)).mean(0)
        return np.concatenate([gains[name], first + shifts[:, None]])

    doubts = {name: _doubt(outcome, gain(name) / horizon / reward_spread) for name, outcome in outcomes.items()}

    def interval(value: float, members: np.ndarray, *names: str) -> Interval:
        if problems or any(doubts[name] for name in names):
            return Interval(value)
        low, high = _ends(members)
        return Interval(value, min(low, value) - bias, max(high, value) + bias)

    def difference(value: float, members: np.ndarray, *names: str) -> Interval:
        x = interval(value, members, *names)
        if x.low is None or x.high is None:
            return x
        return Interval(value, x.low - SCALE_ERROR * abs(x.low), x.high + SCALE_ERROR * abs(x.high))

    log_members = runner.logged_reward() * horizon
    log_value, values, results = float(log_members.mean()), {}, {}
    for name, outcome in outcomes.items():
        # A form that runs away spreads its members widely, and so has little say.
        values[name] = float(np.average(gains[name].mean(1), weights=1 / (gains[name].var(1) + bias**2)))
        returns = interval(log_value + values[name], log_members[0] + gain(name), name)
        own = difference(values[name], gain(name), name)
        results[name] = PolicyResult(returns, own, _coverage(outcome), doubts[name], outcome.violations, outcome.moves)
    order = sorted(results, key=lambda name: (results[name].coverage.outside_log, -values[name]))
    pairs = {(a, b): difference(values[a] - values[b], gain(a) - gain(b), a, b) for a, b in combinations(order, 2)}
    counted = len(chains.first) if starts == "first" else int(np.count_nonzero(chains.weights))
    ordered, log = {name: results[name] for name in order}, interval(log_value, log_members)
    return Comparison("replay", starts, counted, log, ordered, pairs, problems, logged.violations, runner.quiet_moves())


def _ends(members: np.ndarray) -> tuple[float, float]:
    """They hold the interval of every form."""
    means, margins = members.mean(1), SPREADS * members.std(1, ddof=1)
    return float((means - margins).min()), float((means + margins).max())


def _coverage(outcome: Outcome) -> Coverage:
    in_every_form = float(outcome.far.mean(1).min())
    return Coverage(float(outcome.outside.mean()), float(outcome.sustained.mean()), in_every_form > MOSTLY_FAR)


def _doubt(outcome: Outcome, gains: np.ndarray) -> str | None:
    """`gains` are in SDs of the logged reward."""
    if outcome.far.mean() > FAR_LIMIT:
        return f"takes the models far beyond the logged range in {outcome.far.mean():.0%} of steps"
    if outcome.outside.mean() > OUTSIDE_LIMIT:
        return f"takes the models beyond the logged range in {outcome.outside.mean():.0%} of steps"
    low, high = _ends(gains)
    if low < 0 < high and high - low > WIDEST:
        return "runs away in some of the models and not in others"
    return None
