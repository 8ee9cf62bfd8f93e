"""Exporting a policy: the file is written aside, run, compared with the policy, and only then put in its place."""

import logging
import re
import shutil
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

from lightsac.core.errors import RunEnded, UserError
from lightsac.core.messages import activity
from lightsac.core.paths import atomic_write
from lightsac.policy.export import check
from lightsac.policy.export.columns import ColumnGraph, column_lines, column_table
from lightsac.policy.export.formats import WRITERS
from lightsac.policy.export.graph import PolicyGraph
from lightsac.policy.trained import TrainedPolicy

SUFFIXES = {"onnx": ".onnx", "torch": ".pt2"}
SIGNATURE = re.compile(rb'\{"format_version": \d+, "inputs": ')  # how the description in every export begins


@dataclass(frozen=True)
class Export:
    path: Path
    usage: list[str]  # lines for a person: how well the file matches the policy, and what to feed it


def export(policy: TrainedPolicy, out: str | Path, format: str | None = None, by_name: bool = False) -> Export:
    """Writes the file `out`, whose ending gives the format. An episode that `policy` is in goes on undisturbed."""
    out = Path(out).expanduser()
    endings = [_suffix(format)] if format else list(SUFFIXES.values())
    if out.suffix not in endings or not out.parent.is_dir():
        raise UserError(f"The export {out} must end in {' or '.join(endings)}, in a folder that exists.")
    policy = TrainedPolicy(policy.actor)
    graph = ColumnGraph(policy) if by_name else PolicyGraph(policy)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(), activity(f"Writing {out}"):
        warnings.simplefilter("ignore")  # the exporter's own deprecations
        draft = Path(scratch, f"policy{out.suffix}")
        difference = check.largest_difference(WRITERS[out.suffix](graph, draft), graph, policy)
        if not difference <= check.TOLERANCE:
            raise RunEnded(f"The export differs from load_policy by {difference:.1e}, so nothing was written.")
        try:
            with draft.open("rb") as written, atomic_write(out) as file:
                shutil.copyfileobj(written, file)
        except OSError as error:
            raise UserError(f"Cannot write {out}: {error.strerror}. Name another place.") from error
    return Export(out, [f"Wrote {out}. It matches load_policy to {difference:.1e}.", *_usage(graph)])


def default_path(run: str | Path, format: str | None = None) -> Path:
    """In a run's folder, or beside a checkpoint. A file there that is not an export is left alone."""
    run = Path(run).expanduser()
    out = (run if run.is_dir() else run.parent) / f"policy{_suffix(format or 'onnx')}"
    if out.exists() and not (out.is_file() and SIGNATURE.search(out.read_bytes())):
        raise UserError(f"{out} was not written by lightsac. Name another file, or that one to replace it, with --out.")
    return out


def _suffix(format: str) -> str:
    if format not in SUFFIXES:
        raise UserError(f"There is no export format {format!r}. Choose from {', '.join(SUFFIXES)}.")
    return SUFFIXES[format]


def _usage(graph: PolicyGraph) -> list[str]:
    lines = [f"inputs   {', '.join(graph.inputs)}", f"outputs  {', '.join(graph.outputs)}"]
    table = column_table(graph)
    if table:
        lines += column_lines(table)
    if "noise" in graph.inputs:
        size = graph.spec.action_size
        lines.append(f"This policy always samples. Feed noise with standard normal draws [batch, {size}].")
    if "state" in graph.inputs:
        size = graph.actor.state_size
        lines.append(f"Start each episode with state = zeros [batch, {size}], then feed next_state back.")
    return lines
