"""Comparing an exported file with `load_policy`."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from lightsac.core.codec import nest
from lightsac.core.spec import MASK_KEY
from lightsac.nets.flow import FlowPolicy
from lightsac.policy.export.formats import Runner
from lightsac.policy.export.graph import PolicyGraph
from lightsac.policy.trained import TrainedPolicy

TOLERANCE = 1e-5
BATCH_SIZES = (1, 2, 64)
STEPS = 8  # of one episode, so that the state is compared too
ON_THE_EDGE = 2  # readings whose support a rounding may decide
CLEAR_CHOICES = 0.9  # the share of best-of-N actions that must agree, since a rounding may decide between two values


def largest_difference(run: Runner, graph: PolicyGraph, policy: TrainedPolicy) -> float:
    """In the task's units, or as a share of the bound where that exceeds 1: float32 resolves no finer."""
    differences, other_verdicts = [], 0
    for given, outputs in _episodes(run, graph, policy):
        leaves = [given[name] for name in graph.observed]
        applied = [given[name] for name in graph.applied] or None
        legal = graph.codec.mask_by_branch(given[MASK_KEY]) if MASK_KEY in given else None
        actions = policy.act_with(leaves, legal, given.get("noise"), applied)
        expected, units = {}, {}
        for name, part, action in zip(graph.acted, graph.spec.actions, actions, strict=True):
            expected[name] = torch.from_numpy(action)
            units[name] = torch.full(action.shape, 1.0 if part.sizes else max(1.0, *np.abs(part.low + part.high)))
        for found, right, unit in zip(outputs, graph.as_outputs(expected), graph.as_outputs(units), strict=False):
            difference = np.abs(np.subtract(found, right.numpy(), dtype=float)) / unit.numpy()
            differences.extend(difference.reshape(len(difference), -1).max(1))
        if graph.support:
            in_force = nest(graph.spec.actions, applied) if applied else None
            other_verdicts += (outputs[-1] != policy.supports(nest(graph.spec.observations, leaves), in_force)).sum()
    if other_verdicts > ON_THE_EDGE or not np.isfinite(differences).all():
        return math.inf
    chooses = any(isinstance(x, FlowPolicy) and x.candidates > 1 for x in graph.actor.modules())
    return float(np.quantile(differences, CLEAR_CHOICES if chooses else 1))


def _episodes(
    run: Runner, graph: PolicyGraph, policy: TrainedPolicy
) -> Iterator[tuple[dict[str, np.ndarray], list[np.ndarray]]]:
    """Each step's arrays and the file's outputs. The file carries its own state, and `policy` is reset with it."""
    generator = torch.Generator().manual_seed(1)
    for rows in BATCH_SIZES:
        policy.reset()
        state = np.zeros((rows, graph.actor.state_size), np.float32)
        for _ in range(STEPS):
            example = graph.example(rows, generator)
            inputs = [x.numpy() for x in example]
            if graph.actor.state_size:
                inputs[-1] = state
            outputs = run(inputs)
            if graph.actor.state_size:
                state = outputs[graph.outputs.index("next_state")]
            yield {name: x.numpy() for name, x in graph.as_arrays(example).items()}, outputs
