"""Compare runs: print tables, and write them with learning curves as Markdown, LaTeX, CSV and HTML."""

import argparse
import math
from pathlib import Path

from lightsac.core.errors import UserError, notice


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="lightsac report", description=__doc__)
    parser.add_argument("folders", metavar="DIR", type=Path, nargs="+", help="runs, or folders that hold runs")
    parser.add_argument("--out", metavar="DIR", type=Path, default="report", help="default: %(default)s")
    parser.add_argument("--reach", metavar="RETURN", type=float, help="add the steps to first reach this return")
    parser.add_argument(
        "--ignore",
        metavar="KEY",
        action="append",
        default=[],
        help="pool runs that differ in this setting, such as trainer.accelerator; may be repeated",
    )
    args = parser.parse_intermixed_args(argv)
    if args.reach is not None and not math.isfinite(args.reach):
        raise UserError(f"--reach {args.reach} is no return. Give a finite number.")

    # Imported here, so that --help does not wait for matplotlib.
    from lightsac.report.text_output import as_terminal_text, printable
    from lightsac.report.report import Report

    report = Report(args.folders, args.reach, args.ignore)
    for note in report.notes:
        notice(printable(note))
    report.write(args.out)
    print(as_terminal_text(report.tables))
    print(f"\nWrote {args.out / 'report.html'}, and Markdown, LaTeX and CSV beside it.")
