"""lightsac export: write a policy as a file that runs without lightsac."""

import argparse
from pathlib import Path

from lightsac.core.text import print_safely
from lightsac.policy.export.file import SUFFIXES, default_path, export
from lightsac.policy.trained import load_policy
from lightsac.run.saved_run import RUN_HELP


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("lightsac export", description="Write a policy as ONNX or a torch.export file.")
    parser.add_argument("run", help=RUN_HELP)
    parser.add_argument("--format", choices=SUFFIXES, help="default: by the ending of --out, or else onnx")
    parser.add_argument("--out", type=Path, help="default: policy.onnx or policy.pt2 in the run's folder")
    parser.add_argument("--by-name", action="store_true", help="one input or output for each of the log's columns")
    options = parser.parse_args(argv)

    policy = load_policy(options.run)
    out = options.out or default_path(options.run, options.format)
    print_safely(*export(policy, out, options.format, options.by_name).usage)
