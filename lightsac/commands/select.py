"""lightsac select: rank policies from a log alone."""

import argparse
import json
import math
from dataclasses import asdict
from itertools import pairwise

from tqdm import tqdm

from lightsac.commands.saved_data import log_of, policy_on
from lightsac.commands.saved_run import RUN_HELP, SavedRun, count, whole_number
from lightsac.core.errors import UserError
from lightsac.selection import fqe
from lightsac.selection.coverage import Coverage
from lightsac.selection.evidence import Evidence

UNSUPPORTED_LIMIT = 0.1


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("lightsac select", description="Rank policies by fitted Q evaluation.")
    parser.add_argument("runs", nargs="+", metavar="RUN", help=RUN_HELP)
    parser.add_argument("--data", metavar="PATH_OR_ID", help="default: the data that the runs were trained on")
    parser.add_argument("--gamma", type=float, default=0.99, help="the discount of the values (default: 0.99)")
    parser.add_argument("--updates", type=count, default=6_000, help="of each policy's fit (default: 6000)")
    parser.add_argument("--seed", type=whole_number, default=0)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options = parser.parse_args(argv)
    if not 0 <= options.gamma < 1:
        raise UserError(f"--gamma {options.gamma} must be at least 0 and below 1.")

    runs = {path: SavedRun.read(path) for path in options.runs}
    data = log_of(list(runs.values()), options.data)
    policies = {path: policy_on(run, data) for path, run in runs.items()}
    for path, run in runs.items():
        if run.policy.actor.state_size:
            raise UserError(f"{path} has memory or stacked frames, which fitted Q evaluation here does not model.")
    evidence = Evidence(data)
    coverage, found, unsupported = Coverage(evidence), {}, {}
    for path, policy in tqdm(policies.items(), unit="policy", disable=None, leave=False):
        choices = evidence.choices_of(policy)
        found[path] = fqe.estimate(fqe.fit(evidence, choices, options.gamma, options.updates, options.seed))
        unsupported[path] = coverage.unsupported_share(choices)
    ranking = dict(sorted(found.items(), key=lambda item: -item[1].value))
    logged = fqe.estimate(evidence.logged_returns(options.gamma)[None])
    remarks = _remarks(ranking, logged, unsupported)
    if options.json:
        rows = [{"run": path, **_plain(x), "unsupported_share": unsupported[path]} for path, x in ranking.items()]
        print(
            json.dumps(
                {
                    "dataset": data.log.id,
                    "gamma": options.gamma,
                    "log": _plain(logged),
                    "policies": rows,
                    "remarks": remarks,
                }
            )
        )
        return
    print(f"{data.log.id}: discounted return (γ = {options.gamma}) from {len(evidence.starts)} held-out start states\n")
    print(f"{'value':>10}  {'95% interval':^23}  {'unsupported':>11}  policy")
    for path, x in [*ranking.items(), ("(the log itself)", logged)]:
        share = f"{unsupported[path]:.0%}" if path in unsupported else ""
        print(f"{x.value:>10.4g}  {x.low:>9.4g}  to {x.high:>9.4g}  {share:>11}  {path}")
    print("", *remarks, sep="\n")


def _remarks(ranking: dict[str, fqe.Estimate], logged: fqe.Estimate, unsupported: dict[str, float]) -> list[str]:
    (best, top), *others = ranking.items()
    rivals = [path for path, x in others if x.overlaps(top)]
    remarks = [f"Best: cannot tell {best} from {', '.join(rivals)}." if rivals else f"Best: {best}."]
    remarks += [
        f"Further down, cannot tell {a} from {b}."
        for (a, x), (b, y) in pairwise(others)
        if x.overlaps(y) and b not in rivals
    ]
    against = "cannot tell" if top.overlaps(logged) else "better" if top.value > logged.value else "worse"
    remarks.append(f"{best} against the log's own behaviour: {against}.")
    return remarks + [
        f"Warning: {path} leaves the data's support in {share:.0%} of states, so its value may be far off."
        for path, share in unsupported.items()
        if share > UNSUPPORTED_LIMIT
    ]


def _plain(estimate: fqe.Estimate) -> dict[str, float | None]:
    return {name: x if math.isfinite(x) else None for name, x in asdict(estimate).items()}
