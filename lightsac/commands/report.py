"""Compare runs: print tables, and write them with learning curves as HTML, Markdown, CSV, LaTeX, PDF and SVG."""

import argparse
from pathlib import Path

from lightsac.core.text import print_safely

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
        help="pool runs that differ in this setting, such as trainer.accelerator or code; may be repeated",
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
    from lightsac.report.make import make_report  # here, so that --help does not wait for matplotlib

    report = make_report(
        args.folders,
        args.out,
        metrics=args.metric,
        x=args.x,
        methods=args.method,
        tasks=args.task,
        axes=args.axis,
        width=args.width,
        reach=args.reach,
        ignore=args.ignore,
    )
    print_safely(
        *report.text.split("\n"),
        "",
        f"Wrote {report.paths['report.html']}, and Markdown, LaTeX and CSV beside it.",
        f"Figures and tables for a paper are in {args.out / 'paper'}.",
    )
