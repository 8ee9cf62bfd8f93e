"""Writing a policy graph as ONNX or as a torch.export program, and running the written file."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lightsac.core.errors import require
from lightsac.policy.export.columns import column_table
from lightsac.policy.export.graph import PolicyGraph

FORMAT_VERSION = 3
Runner = Callable[[list[np.ndarray]], list[np.ndarray]]


def write_torch(graph: PolicyGraph, path: Path) -> Runner:
    torch.export.save(_program(graph), path, extra_files={"lightsac.json": _description(graph)})
    module = torch.export.load(path).module()

    def run(inputs: list[np.ndarray]) -> list[np.ndarray]:
        outputs = module(*map(torch.from_numpy, inputs))
        return [x.numpy() for x in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def write_onnx(graph: PolicyGraph, path: Path) -> Runner:
    runtime = require("onnxruntime", "onnx")
    require("onnxscript", "onnx")
    program: Any = torch.onnx.export(
        _program(graph), input_names=graph.inputs, output_names=graph.outputs, dynamo=True, verbose=False
    )
    program.model.metadata_props["lightsac"] = _description(graph)
    program.save(path, external_data=False)
    session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, dict(zip(graph.inputs, inputs, strict=True)))


WRITERS = {".onnx": write_onnx, ".pt2": write_torch}


def _program(graph: PolicyGraph) -> torch.export.ExportedProgram:
    example = tuple(graph.example(3, torch.Generator().manual_seed(0)))
    batch = torch.export.Dim("batch", min=1)
    program = torch.export.export(graph.eval(), example, dynamic_shapes=(tuple({0: batch} for _ in example),))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # the paths of this machine
    return program


def _description(graph: PolicyGraph) -> str:
    names = {"inputs": graph.inputs, "outputs": graph.outputs, "state_size": graph.actor.state_size}
    if "noise" in graph.inputs:
        names["noise_size"] = graph.actor.noise_size
    spec = {key: value for key, value in graph.spec.to_dict().items() if key not in ("names", "logged_clusters")}
    return json.dumps({"format_version": FORMAT_VERSION, **names, "columns": column_table(graph), "spec": spec})
