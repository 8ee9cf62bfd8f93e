"""lightsac select: compare policies from a log alone."""

import argparse
import json

from lightsac.core.errors import UserError
from lightsac.core.text import print_safely
from lightsac.run.saved_data import log_of, policy_on
from lightsac.run.saved_run import RUN_HELP, SavedRun, count, whole_number
from lightsac.selection import output
from lightsac.selection.comparison import compare
from lightsac.selection.inputs import ENOUGH_EPISODES, LogSample

STARTS = {"first": "the first states of the episodes", "all": "drawn from the whole log"}


def main(argv: list[str]) -> None:
    options = _parse(argv)
    runs = {path: SavedRun.read(path) for path in options.runs}
    data = log_of(list(runs.values()), options.data)
    policies = {path: policy_on(run, data) for path, run in runs.items()}
    for path, run in runs.items():
        if run.policy.actor.state_size:
            raise UserError(f"{path} has memory or stacked frames, which fitted Q evaluation here does not model.")
    sample = LogSample(data, options.starts)
    actions = {path: sample.actions_of(policy.act) for path, policy in policies.items()}
    found = compare(sample.transitions, actions, options.gamma, options.updates, options.seed)

    starts = len(sample.transitions.start)
    if options.json:
        about = {"dataset": data.log.id, "gamma": options.gamma, "starts": sample.starts, "start_states": starts}
        print(json.dumps(about | output.plain(found)))
        return
    title = f"{data.log.id}: discounted return (gamma {options.gamma}) from {starts:,} start states"
    print_safely(f"{title}, {STARTS[sample.starts]}", "", *output.table(found), "", *output.remarks(found))


def _parse(argv: list[str]) -> argparse.Namespace:
    description = "Compare policies with each other and with the logged controller, by fitted Q evaluation."
    parser = argparse.ArgumentParser("lightsac select", description=description)
    parser.add_argument("runs", nargs="+", metavar="RUN", help=RUN_HELP)
    parser.add_argument("--data", metavar="PATH_OR_ID", help="default: the data that the runs were trained on")
    parser.add_argument("--gamma", type=float, default=0.99, help="the discount of the values (default: 0.99)")
    parser.add_argument(
        "--starts",
        choices=STARTS,
        help="count returns from each episode's first state, or from all logged states "
        f"(default: first, if the log has {ENOUGH_EPISODES} episodes or more)",
    )
    parser.add_argument("--updates", type=count, help="of each fit (default: a tenth of the log's steps, 1000 to 6000)")
    parser.add_argument("--seed", type=whole_number, default=0)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options = parser.parse_args(argv)
    if not 0 <= options.gamma < 1:
        raise UserError(f"--gamma {options.gamma} must be at least 0 and below 1.")
    return options
