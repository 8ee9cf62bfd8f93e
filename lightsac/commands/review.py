"""lightsac review: one page that shows an operator what a policy would have done on a later log."""

import argparse

from lightsac.commands.options import RUN_HELP
from lightsac.core.text import print_safely


def main(argv: list[str]) -> None:
    description = "Write a page with the models' fit, step responses, and what the policy would have done on a log."
    parser = argparse.ArgumentParser("lightsac review", description=description)
    parser.add_argument("run", help=RUN_HELP)
    parser.add_argument("--data", required=True, metavar="PATH_OR_ID", help="a later log, read as the run's own was")
    parser.add_argument("--out", help="default: review.html in the run's folder")
    options = parser.parse_args(argv)

    from lightsac.run.reviewing import make_review  # here, so that --help does not wait for PyTorch

    found = make_review(options.run, options.data, options.out)
    print_safely(f"Wrote {found.path}.", *found.findings)
