"""A comparison as a table with remarks, and as plain data."""

from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

from lightsac.core.text import printable, text_table
from lightsac.selection.results import Comparison, Interval, Violations

METHODS = {"replay": "replay in identified models", "fqe": "fitted Q evaluation"}
RESTLESS = 3  # times the logged controller's mean move
NOISE = (
    "The log's row includes the noise that was on its actions. To compare with the controller without that noise, "
    "give it too, as MODULE:NAME."
)
STARTS = {"first": "the first states of the episodes", "all": "drawn from the whole log"}


@dataclass(frozen=True, repr=False)
class Selection:
    """What `lightsac.select` returns. Printed, it is the command's output."""

    dataset: str
    gamma: float
    comparison: Comparison

    @property
    def recommended(self) -> str | None:
        return self.comparison.recommended

    @property
    def table(self) -> str:
        found = self.comparison
        headers = ["value", "gain", "95% interval", "verdict", "unsupported", "extrapolated"]
        rows = []
        for x in found.policies.values():
            numbers = [_number(x.returns.value, ".4g"), _number(x.gain.value, "+.3g"), _span(x.gain)]
            shares = [_number(share, ".0%") for share in (x.coverage.unsupported_share, x.coverage.extrapolated_share)]
            rows.append([*(["", "", ""] if x.coverage.outside_log else numbers), x.gain.verdict, *shares])
        rows.append([_number(found.log.value, ".4g"), "", "", "", "", ""])
        violations = [*(x.violations for x in found.policies.values()), found.log_violations]
        for row, own, name in zip(rows, violations, [*found.policies, "(the log itself)"], strict=True):
            row += [*_worst_shares(own).values(), name]
        headers += _worst_shares(found.log_violations)
        align = ["left" if header == "verdict" else "right" for header in headers]
        return text_table(rows, [*headers, "policy"], [*align, "left"])

    @property
    def remarks(self) -> list[str]:
        found = self.comparison
        judged = [name for name, x in found.policies.items() if x.gain.low is not None]
        neighbours = [(a, b, found.pairs[a, b]) for a, b in pairwise(judged)]
        pairs = [f"{a} against {b}: {x.verdict} ({x.value:+.3g}, {_span(x)})." for a, b, x in neighbours]
        warnings = list(found.problems)
        for name, x in found.policies.items():
            if x.doubt:
                warnings.append(f"{name} {x.doubt}, so this log cannot judge it.")
            if breaches := found.breaches(name):
                warnings.append(f"{name} is expected to break {' and '.join(breaches)}.")
            warnings += [
                f"{name} moves {column} by {move:.2g} a step, and the logged controller without its noise by about "
                f"{found.quiet_moves[column]:.2g}. If wear matters, charge for moves in the reward."
                for column, move in x.moves.items()
                if x.gain.verdict == "better" and move > RESTLESS * found.quiet_moves[column]
            ]
        notes = [NOISE] if any(x.gain.verdict == "better" for x in found.policies.values()) else []
        return _conclusion(found) + pairs + notes + [f"Warning: {text}" for text in warnings]

    def to_dict(self) -> dict[str, Any]:
        """What --json prints."""
        found = self.comparison
        policies = [
            {"run": name, **asdict(x.returns), "gain": asdict(x.gain), "verdict": x.gain.verdict}
            | asdict(x.coverage)
            | {"violations": x.violations and asdict(x.violations), "mean_moves": x.moves}
            for name, x in found.policies.items()
        ]
        return {
            "dataset": self.dataset,
            "method": found.method,
            "gamma": self.gamma,
            "starts": found.starts,
            "start_states": found.start_states,
            "log": asdict(found.log),
            "log_violations": found.log_violations and asdict(found.log_violations),
            "policies": policies,
            "pairs": [{"run": a, "against": b, **asdict(x), "verdict": x.verdict} for (a, b), x in found.pairs.items()],
            "recommended": found.recommended,
            "problems": found.problems,
            "remarks": self.remarks,
        }

    def __repr__(self) -> str:
        found = self.comparison
        where = f"from {found.start_states:,} start states, {STARTS[found.starts]}"
        if (found.method, found.starts) == ("replay", "all"):
            where = f"in continuous operation, over {found.start_states:,} steps"
        title = f"{self.dataset}: discounted return (gamma {self.gamma}) {where}, by {METHODS[found.method]}"
        return "\n".join([printable(title), "", self.table, "", *map(printable, self.remarks)])


def _conclusion(found: Comparison) -> list[str]:
    best, verdicts = found.recommended, {x.gain.verdict for x in found.policies.values()}
    if best is None:
        if verdicts == {"worse"}:
            return ["Every policy is worse than the logged controller."]
        if "better" in verdicts:
            return ["Each policy that earns more than the logged controller is expected to break a limit or a rate."]
        return ["This log cannot tell whether any of these policies is better than the logged controller."]
    if rivals := found.rivals(best):
        first = f"Best: cannot tell {best} from {', '.join(rivals)}."
    elif any(found.breaches(name) for name in found.policies):
        first = f"Best: {best}, of the policies that keep to the limits and rates."
    elif any(x.doubt for x in found.policies.values()):
        first = f"Best: {best}, of the policies that this log can judge."
    else:
        first = f"Best: {best}."
    return [first, f"{best} against the log's own behaviour: better."]


def _worst_shares(violations: Violations | None) -> dict[str, str]:
    kinds = {"past a limit": violations.limits, "too fast": violations.rates} if violations else {}
    return {header: f"{max(shares.values()):.2%}" for header, shares in kinds.items() if shares}


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _span(x: Interval) -> str:
    return "none" if x.low is None else f"{x.low:+.3g} to {x.high:+.3g}"
