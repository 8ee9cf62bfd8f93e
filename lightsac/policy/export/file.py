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
from lightsac.policy.export.c_file import c_graph, prefix_of, write_c
from lightsac.policy.export.columns import column_graph, column_lines, column_table, derive_lines
from lightsac.policy.export.formats import WRITERS, Runner
from lightsac.policy.export.graph import PolicyGraph
from lightsac.policy.trained import TrainedPolicy

SUFFIXES = {"onnx": ".onnx", "torch": ".pt2", "c": ".c"}
SIGNATURE = re.compile(rb'\{"format_version": \d+, "inputs": ')  # how the description in every export begins


@dataclass(frozen=True)
class Export:
    path: Path
    usage: list[str]  # lines for a person: how well the file matches the policy, and what to feed it


def export(
    policy: TrainedPolicy,
    out: str | Path,
    format: str | None = None,
    by_name: bool = False,
    applied: bool = False,
    supported: bool = False,
) -> Export:
    """Writes the file `out`, whose ending gives the format. An episode that `policy` is in goes on undisturbed.

    `applied` adds an input for the actions that were really applied, and `supported` an output that says whether the
    log supports the reading. A C file has both where they exist, and always names its columns.
    """
    out = Path(out).expanduser()
    endings = [_suffix(format)] if format else list(SUFFIXES.values())
    if out.suffix not in endings or not out.parent.is_dir():
        raise UserError(f"The export {out} must end in {' or '.join(endings)}, in a folder that exists.")
    policy = TrainedPolicy(policy.actor)
    # Programs unpack the outputs of the other kinds of policy, so those get one more only on request.
    supported = supported or (policy.actor.tracks_action and policy.spec.logged_range is not None)
    graph = column_graph(policy, applied, supported) if by_name else PolicyGraph(policy, applied, supported)
    if out.suffix == ".c":
        graph = c_graph(policy)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(), activity(f"Writing {out}"):
        warnings.simplefilter("ignore")  # the exporter's own deprecations
        draft = Path(scratch, out.name)
        run = write_c(graph, draft) if out.suffix == ".c" else WRITERS[out.suffix](graph, draft)
        verdict = _compared(run, graph, policy) if run else "It was not tried, since there is no compiler named cc."
        try:
            with draft.open("rb") as written, atomic_write(out) as file:
                shutil.copyfileobj(written, file)
        except OSError as error:
            raise UserError(f"Cannot write {out}: {error.strerror}. Pick another place with --out.") from error
    usage = _usage_in_c(graph, prefix_of(out)) if out.suffix == ".c" else _usage(graph)
    return Export(out, [f"Wrote {out}. {verdict}", *usage])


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


def _compared(run: Runner, graph: PolicyGraph, policy: TrainedPolicy) -> str:
    difference = check.largest_difference(run, graph, policy)
    if not difference <= check.TOLERANCE:
        raise RunEnded(f"The export differs from load_policy by {difference:.1e}, so nothing was written.")
    return f"It matches load_policy to {difference:.1e}."


def _usage_in_c(graph: PolicyGraph, prefix: str) -> list[str]:
    table = column_table(graph)
    call = f"Call {prefix}_reset once, and then {prefix}_act each step. The top of the file names the columns."
    return [call, *derive_lines(table)] if table else [call]


def _usage(graph: PolicyGraph) -> list[str]:
    lines = [f"inputs   {', '.join(graph.inputs)}", f"outputs  {', '.join(graph.outputs)}"]
    table = column_table(graph)
    if table:
        lines += column_lines(table)
    if "noise" in graph.inputs:
        size = graph.actor.noise_size
        lines.append(f"This policy always samples. Feed noise with standard normal draws [batch, {size}].")
    if "state" in graph.inputs:
        size = graph.actor.state_size
        lines.append(f"Start each episode with state = zeros [batch, {size}], then feed next_state back.")
    if graph.applied:
        lines.append("Feed applied with the action that was really applied in the last step, or with NaN.")
    elif graph.actor.takes_applied:
        lines.append("If something can override the policy, add --applied, and tell it what was really applied.")
    if graph.support:
        lines.append("Where supported is false, the log held no such reading. Use another controller's action there.")
    elif graph.spec.logged_range:
        lines.append("With --supported, the file also says whether the log supports each reading.")
    return lines
