"""Compare runs: print tables, and write them with learning curves as HTML, Markdown, CSV, LaTeX, PDF and SVG."""

import argparse
import math
from pathlib import Path

from lightsac.core.errors import UserError, notice

COLUMN_WIDTH = 3.25  # inches, in a two-column paper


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
    parser.add_argument(
        "--metric",
        metavar="NAME",
        action="append",
        default=[],
        help="draw this column of metrics.csv, such as critic/q, in place of the scores; may be repeated",
    )
    parser.add_argument(
        "--x", choices=["steps", "updates", "seconds"], default="steps", help="the x axis; default: %(default)s"
    )
    for kind in ("method", "task"):
        parser.add_argument(
            f"--{kind}",
            metavar=("LABEL", "NAME"),
            nargs=2,
            action="append",
            default=[],
            help=f"show the {kind} that has this label under this name; repeat it in the order that you want",
        )
    parser.add_argument(
        "--axis",
        metavar=("LABEL", "NAME"),
        nargs=2,
        action="append",
        default=[],
        help="put this name on the y axis that has this label, such as critic/q or return; may be repeated",
    )
    parser.add_argument(
        "--width", metavar="INCHES", type=float, default=COLUMN_WIDTH, help="of each figure; default: %(default)s"
    )
    args = parser.parse_intermixed_args(argv)
    if args.reach is not None and not math.isfinite(args.reach):
        raise UserError(f"--reach {args.reach} is no return. Give a finite number.")
    if not 2 <= args.width <= 12:
        raise UserError(f"--width {args.width:g} does not suit a figure. Give inches, from 2 to 12.")

    # Imported here, so that --help does not wait for matplotlib.
    from lightsac.report.report import Report
    from lightsac.report.text_output import as_terminal_text, printable

    report = Report(args.folders, args.reach, args.ignore, args.metric, args.x, args.method, args.task, args.axis)
    for note in report.notes:
        notice(printable(note))
    report.write(args.out, args.width)
    print(as_terminal_text(report.tables))
    print(f"\nWrote {args.out / 'report.html'}, and Markdown, LaTeX and CSV beside it.")
    print(f"Figures and tables for a paper are in {args.out / 'paper'}.")
