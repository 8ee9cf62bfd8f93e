"""Comparing an exported file with `load_policy`."""

import numpy as np
import torch

from lightsac.core.spec import MASK_KEY
from lightsac.policy.export.formats import Runner
from lightsac.policy.export.graph import PolicyGraph
from lightsac.policy.trained import TrainedPolicy

TOLERANCE = 1e-5
BATCH_SIZES = (1, 2, 64)
OTHERS = (MASK_KEY, "noise")
STEPS = 8  # of one episode, so that memory is compared too


def largest_difference(run: Runner, graph: PolicyGraph, policy: TrainedPolicy) -> float:
    """In the task's units, or as a share of the bound where that exceeds 1: float32 resolves no finer."""
    generator, spec, largest = torch.Generator().manual_seed(1), policy.spec, [0.0]
    for rows in BATCH_SIZES:
        policy.reset()
        outputs = None
        for _ in range(STEPS):
            inputs = [x.numpy() for x in graph.example(rows, generator)]
            if outputs is not None and "state" in graph.inputs:
                inputs[-1] = outputs[-1]
            outputs, arrays = run(inputs), [x.numpy() for x in graph.as_arrays([*map(torch.from_numpy, inputs)])]
            parts = len(spec.observations)
            others = dict(zip(graph.inputs[::-1], arrays[parts:][::-1], strict=False))
            expected = policy.act_with(arrays[:parts], *map(others.get, OTHERS))
            units = [
                torch.full(right.shape, 1.0 if part.sizes else max(1.0, *np.abs(part.low + part.high)))
                for part, right in zip(spec.actions, expected, strict=True)
            ]
            rights = graph.as_outputs([*map(torch.from_numpy, expected)])
            for found, right, unit in zip(outputs, rights, graph.as_outputs(units), strict=False):
                largest.append((np.abs(np.subtract(found, right.numpy(), dtype=float)) / unit.numpy()).max())
    return float(np.max(largest))
