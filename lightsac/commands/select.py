"""lightsac select: compare policies from a log alone."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from lightsac.commands.options import RUN_HELP, count, whole_number
from lightsac.core import targets
from lightsac.core.text import print_safely
from lightsac.selection.results import METHODS, STARTS


def main(argv: list[str]) -> None:
    options = vars(_parser().parse_intermixed_args(argv))

    from lightsac.run.selecting import select

    policies, as_json = {name: _policy(name) for name in options.pop("runs")}, options.pop("json")
    found = select(policies, **options)
    if as_json:
        print(json.dumps(found.to_dict()))
    else:
        print_safely(*str(found).split("\n"))


def _policy(typed: str) -> Any:
    """The controller that `module:name` stands for. Anything else is a run's path."""
    match = re.fullmatch(r"(\w[\w.]*?)(?:\.py)?:(\w+)", typed)
    if not match or Path(typed).exists():
        return typed
    name = ".".join(match.groups())
    targets.allow({"_target_": name})
    return targets.find(name, typed)


def _parser() -> argparse.ArgumentParser:
    description = "Compare policies with each other and with the logged controller, without a simulator."
    parser = argparse.ArgumentParser("lightsac select", description=description)
    parser.add_argument("runs", nargs="+", metavar="RUN", help=f"{RUN_HELP}, or your own controller as MODULE:NAME")
    parser.add_argument("--data", metavar="PATH_OR_ID", help="default: the data that the runs were trained on")
    parser.add_argument("--gamma", type=float, default=0.99, help="the discount of the values (default: 0.99)")
    parser.add_argument(
        "--starts",
        choices=STARTS,
        help="count returns from each episode's first state, or from all logged states "
        "(default: first, for a log of many episodes)",
    )
    parser.add_argument(
        "--method",
        choices=METHODS,
        default="auto",
        help="replay in identified models, or fitted Q evaluation (default: replay where the models predict well)",
    )
    parser.add_argument(
        "--updates", type=count, help="of each fitted Q evaluation (default: a tenth of the log's steps, 1000 to 6000)"
    )
    parser.add_argument("--seed", type=whole_number, default=0)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser
