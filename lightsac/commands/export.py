"""lightsac export: write a policy as a file that runs without lightsac."""

import argparse
import logging
import shutil
import tempfile
import warnings
from pathlib import Path

from lightsac.core.errors import RunEnded, UserError
from lightsac.core.paths import atomic_write
from lightsac.core.text import print_safely
from lightsac.policy.export import check
from lightsac.policy.export.columns import ColumnGraph, column_lines, column_table
from lightsac.policy.export.formats import WRITERS
from lightsac.policy.export.graph import PolicyGraph
from lightsac.run.saved_run import RUN_HELP, SavedRun

SUFFIXES = {"onnx": ".onnx", "torch": ".pt2"}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("lightsac export", description="Write a policy as ONNX or a torch.export file.")
    parser.add_argument("run", help=RUN_HELP)
    parser.add_argument("--format", choices=SUFFIXES, help="default: by the ending of --out, or else onnx")
    parser.add_argument("--out", type=Path, help="default: policy.onnx or policy.pt2 in the run's folder")
    parser.add_argument("--by-name", action="store_true", help="one input or output for each of the log's columns")
    options = parser.parse_args(argv)

    policy, source = SavedRun.read(options.run).policy, Path(options.run)
    out = options.out or (source if source.is_dir() else source.parent) / f"policy{SUFFIXES[options.format or 'onnx']}"
    endings = [SUFFIXES[options.format]] if options.format else list(WRITERS)
    if out.suffix not in endings or not out.parent.is_dir():
        raise UserError(f"--out {out} must end in {' or '.join(endings)}, in a folder that exists.")
    graph = ColumnGraph(policy) if options.by_name else PolicyGraph(policy)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter's own deprecations
        draft = Path(scratch, f"policy{out.suffix}")
        difference = check.largest_difference(WRITERS[out.suffix](graph, draft), graph, policy)
        if not difference <= check.TOLERANCE:
            raise RunEnded(f"The export differs from load_policy by {difference:.1e}, so nothing was written.")
        try:
            with draft.open("rb") as written, atomic_write(out) as file:
                shutil.copyfileobj(written, file)
        except OSError as error:
            raise UserError(f"Cannot write {out}: {error.strerror}. Pick another place with --out.") from error
    table = column_table(graph)
    print_safely(
        f"Wrote {out}. It matches load_policy to {difference:.1e}.",
        f"inputs   {', '.join(graph.inputs)}",
        f"outputs  {', '.join(graph.outputs)}",
        *(column_lines(table) if table else ()),
    )
    if "noise" in graph.inputs:
        print(f"This policy always samples. Feed noise with standard normal draws [batch, {graph.spec.action_size}].")
    if "state" in graph.inputs:
        print(f"Start each episode with state = zeros [batch, {policy.actor.state_size}], then feed next_state back.")
