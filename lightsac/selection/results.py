"""What a comparison of policies finds, by either method."""

from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["better", "worse", "cannot tell"]
Method = Literal["replay", "fqe"]
METHODS, STARTS = ("auto", "replay", "fqe"), ("first", "all")
ENOUGH_EPISODES = 20  # fewer are taken for the pieces of a continuing log
TOLERATED_SHARE = 0.001  # of steps


@dataclass(frozen=True)
class Interval:
    """It has no ends where the log cannot vouch for any, and no value where none could be estimated."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def verdict(self) -> Verdict:
        """For a difference of returns."""
        if self.low is not None and self.low > 0:
            return "better"
        if self.high is not None and self.high < 0:
            return "worse"
        return "cannot tell"


@dataclass(frozen=True)
class Coverage:
    """How far a policy leaves the data. Each method says what its shares count."""

    unsupported_share: float | None = None
    extrapolated_share: float | None = None
    outside_log: bool = False  # so far that its estimate means nothing


@dataclass(frozen=True)
class Violations:
    """For each column of `data.limits` and of `data.action_rate`, the share of steps that break it."""

    limits: dict[str, float] = field(default_factory=dict)
    rates: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class PolicyResult:
    returns: Interval
    gain: Interval  # over the logged controller
    coverage: Coverage
    doubt: str | None = None  # why it gets no interval, as a sentence without its subject
    violations: Violations | None = None
    moves: dict[str, float] = field(default_factory=dict)  # each action's mean move in a step, in its units


@dataclass(frozen=True)
class Comparison:
    method: Method
    starts: str
    start_states: int
    log: Interval
    policies: dict[str, PolicyResult]  # by falling value, but those outside the log come last
    pairs: dict[tuple[str, str], Interval]  # the first's return less the second's, in the order of `policies`
    problems: list[str] = field(default_factory=list)  # of the log. Any of them withholds every interval
    log_violations: Violations | None = None
    quiet_moves: dict[str, float] = field(default_factory=dict)  # of the logged controller without its noise

    @property
    def recommended(self) -> str | None:
        """The first policy that is shown to be better than the logged controller, and keeps to the limits as well."""
        better = (name for name, policy in self.policies.items() if policy.gain.verdict == "better")
        return next((name for name in better if not self.breaches(name)), None)

    def breaches(self, name: str) -> list[str]:
        """The limits and rates that this policy is expected to break, whether or not the log does."""
        expected = self.policies[name].violations or Violations()
        return [
            f"the {kind} of {column} in {share:.1%} of steps"
            for kind, shares in (("limit", expected.limits), ("rate", expected.rates))
            for column, share in shares.items()
            if share > TOLERATED_SHARE
        ]

    def rivals(self, name: str) -> list[str]:
        """The policies that could be chosen instead, and that the log cannot tell from this one."""
        undecided = [pair for pair, x in self.pairs.items() if name in pair and x.verdict == "cannot tell"]
        others = [other for pair in undecided for other in pair if other != name]
        return [other for other in others if not self.policies[other].doubt and not self.breaches(other)]
