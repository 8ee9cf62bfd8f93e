"""Writing a policy as one C99 file, and running that file."""

import ctypes
import json
import math
import re
import shutil
import subprocess
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jinja2 import Environment, StrictUndefined

from lightsac.core.errors import RunEnded, UserError
from lightsac.core.spec import Part, Spec
from lightsac.policy.export.c_code import Translator, literal
from lightsac.policy.export.columns import column_table, derive_lines, values_of
from lightsac.policy.export.formats import FORMAT_VERSION, Runner
from lightsac.policy.export.graph import PolicyGraph
from lightsac.policy.names import signals
from lightsac.policy.trained import TrainedPolicy

TEMPLATE = Path(__file__).with_name("policy.c.jinja")
LONGEST_NAME = 40  # of a column within an identifier, of which C99 tells 63 characters apart


def c_graph(policy: TrainedPolicy) -> PolicyGraph:
    actor, spec = policy.actor, policy.spec
    beyond = {
        "images": spec.images,
        "action masks": spec.masked,
        "a recurrent network (net.memory)": actor.memory_size,
        "random draws for every action": actor.always_samples,
    }
    for feature, is_used in beyond.items():
        if is_used:
            raise UserError(
                f"This policy needs {feature}, and the C export is for plain MLP and linear policies. Export this one "
                "as .onnx or .pt2."
            )
    graph = PolicyGraph(policy, applied=actor.takes_applied, supported=spec.logged_range is not None)
    graph.holds = True
    return graph


def write_c(graph: PolicyGraph, path: Path) -> Runner | None:
    """None where there is no compiler to try the file with."""
    path.write_text(_source(graph, prefix_of(path)), "ascii")
    compiler = shutil.which("cc")
    if compiler is None:
        return None
    library = path.with_suffix(".so")
    command = [compiler, "-std=c99", "-shared", "-fPIC", "-o", str(library), str(path), "-lm"]
    compiled = subprocess.run(command, capture_output=True, text=True, check=False)
    if compiled.returncode:
        raise RunEnded(f"{compiler} could not compile the export, so nothing was written.\n{compiled.stderr[-1000:]}")
    return _runner(graph, ctypes.CDLL(str(library))[f"{prefix_of(path)}_act"])


def prefix_of(path: Path) -> str:
    """Of every name in the file, so that one program can hold several policies."""
    prefix = _identifier(path.stem).lower()
    return prefix if prefix[:1].isalpha() else f"policy_{prefix}".rstrip("_")


def _source(graph: PolicyGraph, prefix: str) -> str:
    example = tuple(graph.example(1, torch.Generator().manual_seed(0)))
    module = torch.export.export(graph.eval(), example).run_decompositions().module()
    code = Translator()
    inputs = {name: code.new(tuple(x.shape)) for name, x in zip(graph.inputs, example, strict=True)}
    outputs = dict(zip(graph.outputs, code.run(module, list(inputs.values())), strict=True))
    actions, written = [], 0
    for part in graph.spec.as_declared("actions"):
        size = math.prod(part.shape)
        entry = code.entry(outputs[part.name("action")], (1, *part.shape))
        actions.append({"first": written, "size": size, "entry": entry})
        written += size
    state_size, table = graph.actor.state_size, column_table(graph)
    values = {
        "next_state": code.entry(outputs["next_state"], (1, state_size)) if state_size else None,
        "supported": code.entry(outputs["supported"], (1,)) if graph.support else None,
        "readings": _columns(graph.spec, "observation", table),
        "acted": _columns(graph.spec, "action", table),
        "derive": derive_lines(table) if table else [],
        "period": table and table["period"],
    }
    templates = Environment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    templates.filters["comment"] = _comment
    return templates.from_string(TEMPLATE.read_text("ascii")).render(
        values,
        description=json.dumps({"format_version": FORMAT_VERSION, "inputs": graph.inputs, "outputs": graph.outputs}),
        prefix=prefix,
        PREFIX=prefix.upper(),
        state_size=state_size,
        takes_applied=bool(graph.applied),
        actions=actions,
        constants=textwrap.wrap(", ".join(map(literal, code.constants or [0.0])), 116, break_on_hyphens=False),
        size=code.size,
        lines=code.lines,
    )


def _columns(spec: Spec, role: str, table: dict[str, Any] | None) -> list[dict[str, str]]:
    """In the order of the file's arrays, each with an identifier of its own."""
    described = {row["name"]: values_of(row) for row in table[f"{role}s"]} if table else {}
    tensors = [part.name(role) for part in spec.as_declared(f"{role}s")]
    columns: dict[str, dict[str, str]] = {}
    for signal in sorted(signals(spec, role), key=lambda signal: tensors.index(signal.tensor)):
        identifier = _identifier(signal.short or signal.name) or str(len(columns))
        while identifier in columns:
            identifier = f"{len(columns)}_{identifier}"
        about = f"{signal.name}: {described[signal.name]}" if described.get(signal.name) else signal.name
        columns[identifier] = {"identifier": identifier, "about": about}
    return list(columns.values())


def _identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text)[:LONGEST_NAME].strip("_").upper()


def _comment(text: str) -> str:
    """Printable ASCII that can neither end a comment, open one, nor form a trigraph."""
    plain = text.encode("unicode_escape").decode("ascii")
    plain = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain)
    return re.sub(r"\\ *$", r"\\.", plain)  # which would join the next line to this one


def _runner(graph: PolicyGraph, act: Any) -> Runner:
    """Gives the compiled function the inputs and outputs of the other formats."""
    observed, acted = graph.spec.as_declared("observations"), graph.spec.as_declared("actions")
    sizes = [math.prod(part.shape) for part in acted]

    def run(inputs: list[np.ndarray]) -> list[np.ndarray]:
        given, rows = dict(zip(graph.inputs, inputs, strict=True)), len(inputs[0])
        readings, actions = _flat(given, observed, "observation"), np.zeros((rows, sum(sizes)), np.float32)
        applied = _flat(given, acted, "applied") if graph.applied else actions
        states = given["state"].copy() if "state" in given else np.zeros((rows, 1), np.float32)
        calls = zip(states, readings, applied, actions, strict=True)
        verdicts = [act(*(array.ctypes for array in arrays)) for arrays in calls]
        pieces = np.split(actions, np.cumsum(sizes)[:-1], axis=1)
        found = {part.name("action"): x.reshape(rows, *part.shape) for part, x in zip(acted, pieces, strict=True)}
        found |= {"next_state": states, "supported": np.array(verdicts, bool)}
        return [found[name] for name in graph.outputs]

    return run


def _flat(arrays: dict[str, np.ndarray], parts: tuple[Part, ...], whole: str) -> np.ndarray:
    columns = [arrays[part.name(whole)].reshape(-1, math.prod(part.shape)) for part in parts]
    return np.ascontiguousarray(np.concatenate(columns, 1), np.float32)
