"""lightsac export: write a policy as a file that runs without lightsac."""

import argparse
from pathlib import Path

from lightsac.commands.options import RUN_HELP
from lightsac.core.text import print_safely


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("lightsac export", description="Write a policy as ONNX, torch.export or C.")
    parser.add_argument("run", help=RUN_HELP)
    parser.add_argument("--format", choices=["onnx", "torch", "c"], help="default: by --out, or else onnx")
    parser.add_argument("--out", type=Path, help="default: policy.onnx, policy.pt2 or policy.c in the run's folder")
    parser.add_argument("--by-name", action="store_true", help="one input or output for each of the log's columns")
    parser.add_argument("--applied", action="store_true", help="add an input for the action that was really applied")
    parser.add_argument("--supported", action="store_true", help="add an output: whether the log supports the reading")
    options = parser.parse_args(argv)

    # Here, so that --help does not wait for PyTorch.
    from lightsac.policy.export.file import default_path, export
    from lightsac.policy.trained import load_policy

    policy = load_policy(options.run)
    out = options.out or default_path(options.run, options.format)
    written = export(policy, out, options.format, options.by_name, options.applied, options.supported)
    print_safely(*written.usage)
