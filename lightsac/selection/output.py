"""A comparison as a table with remarks, and as plain data for JSON."""

from dataclasses import asdict
from itertools import pairwise
from typing import Any

from lightsac.selection.comparison import UNSUPPORTED_LIMIT, Comparison, Coverage, Interval


def plain(found: Comparison) -> dict[str, Any]:
    return {
        "log": asdict(found.log),
        "policies": [
            {"run": name, **asdict(x.returns), "gain": asdict(x.gain), "verdict": x.gain.verdict, **asdict(x.coverage)}
            for name, x in found.policies.items()
        ],
        "pairs": [{"run": a, "against": b, **asdict(x), "verdict": x.verdict} for (a, b), x in found.pairs.items()],
        "recommended": found.recommended,
        "problems": found.problems,
        "remarks": remarks(found),
    }


def table(found: Comparison) -> list[str]:
    row = "{:>9}  {:>9}  {:^22}  {:<11}  {:>11}  {:>12}  {}".format
    lines = [row("value", "gain", "95% interval", "verdict", "unsupported", "extrapolated", "policy")]
    for name, x in found.policies.items():
        shares = f"{x.coverage.unsupported_share:.0%}", f"{x.coverage.extrapolated_share:.0%}"
        numbers = f"{x.returns.value:.4g}", f"{x.gain.value:+.3g}", _span(x.gain)
        lines.append(row(*(("",) * 3 if x.coverage.outside_log else numbers), x.gain.verdict, *shares, name))
    return [*lines, row(f"{found.log.value:.4g}", *[""] * 5, "(the log itself)")]


def remarks(found: Comparison) -> list[str]:
    best = found.recommended
    if best is not None:
        rivals = [name for name in found.rivals(best) if found.policies[name].coverage.sufficient]
        some_left_out = not all(x.coverage.sufficient for x in found.policies.values())
        among = ", of the policies that this log can judge" * some_left_out
        lines = [
            f"Best: cannot tell {best} from {', '.join(rivals)}." if rivals else f"Best: {best}{among}.",
            f"{best} against the log's own behaviour: better.",
        ]
    elif all(x.gain.verdict == "worse" for x in found.policies.values()):
        lines = ["Every policy is worse than the logged controller."]
    else:
        lines = ["This log cannot tell whether any of these policies is better than the logged controller."]
    judged = [name for name, x in found.policies.items() if x.coverage.sufficient and not found.problems]
    lines += [
        f"{a} against {b}: {found.pairs[a, b].verdict} ({found.pairs[a, b].value:+.3g}, {_span(found.pairs[a, b])})."
        for a, b in pairwise(judged)
    ]
    warnings = [_warning(name, x.coverage) for name, x in found.policies.items() if not x.coverage.sufficient]
    return lines + [f"Warning: {text}" for text in found.problems + warnings]


def _span(x: Interval) -> str:
    return f"{x.low:+.3g} to {x.high:+.3g}"


def _warning(name: str, coverage: Coverage) -> str:
    if coverage.unsupported_share > UNSUPPORTED_LIMIT:
        cause = f"leaves the data's support in {coverage.unsupported_share:.0%} of states"
    else:
        cause = "leads to states or actions that the log holds too few of"
    return f"{name} {cause}, so this log cannot judge it."
