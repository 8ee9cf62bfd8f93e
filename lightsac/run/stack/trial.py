"""Before jobs train together, each kind of their update is made both ways on made-up steps, and must agree.

It runs in float64, where rounding cannot hide a small error or feign one.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from lightning.pytorch.plugins import DoublePrecision
from torch import Tensor

from lightsac.algos.base import Algorithm
from lightsac.algos.stacking import as_stack_of_one, stack_jobs
from lightsac.core import randomness, tree
from lightsac.core.batch import Batch, Observation, Steps, each
from lightsac.core.per_run import CannotStack, RunAxes
from lightsac.core.randomness import Noise
from lightsac.core.spec import Spec
from lightsac.engine.clock import Clock, Question
from lightsac.engine.watch import Calls
from lightsac.nets.layers import one_run
from lightsac.replay.sampler import Sampler
from lightsac.replay.storage import Replay
from lightsac.settings.replay import ReplaySettings

ROWS = 512
TOLERANCE = 1e-5  # of the size of a metric, of a gradient, or of how far the weights move
LONGEST_PERIOD = 10_000  # updates

Findings = dict[str, Tensor]


def checked_axes(new_model: Callable[[int], Algorithm], runs: int, replay: ReplaySettings) -> RunAxes:
    """`new_model` builds a job's model anew. Raises CannotStack unless the stack does what each job would alone."""
    with randomness.isolated(0):
        alone = [new_model(run) for run in range(runs)]
        stack = stack_jobs([new_model(run) for run in range(runs)])
        pilot = as_stack_of_one(new_model(0), stack)
        stack.run_axes = pilot.run_axes = axes = RunAxes()
        for model, places in [(stack, range(runs)), (pilot, [0]), *((x, [run]) for run, x in enumerate(alone))]:
            model.double().observe_returns(np.array([0.0, 100.0]))
            model.noise = Noise([torch.Generator().manual_seed(run) for run in places])
            model.clock.progress.fill_(0.5)
        batch = _checked_batch(stack, alone, replay)
        own_batches = [each(lambda x, run=run: x[run : run + 1], batch) for run in range(runs)]
        with DoublePrecision().forward_context():
            for updates in _first_of_each_kind(stack.clock):
                _update(pilot, own_batches[0], updates)
                found = _update(stack, batch, updates)
                if axes.alone:
                    raise CannotStack(f"one job alone uses a setting in {axes.alone[0][0]}, and the stack does not")
                for run, model in enumerate(alone):
                    _compare(_update(model, own_batches[run], updates)[0], found[run], stack)
    return axes


def _first_of_each_kind(clock: Clock) -> Iterator[int]:
    """Counts of updates at which `every` and `before` answer anew. The caller makes an update at each."""
    kinds: list[dict[Question, bool]] = []
    waiting = [0]
    while waiting:
        clock.updates = updates = waiting.pop()
        if any(all(clock.answer(question) == answer for question, answer in kind.items()) for kind in kinds):
            continue
        yield updates
        kinds.append(dict(clock.asked))
        questions = {question for kind in kinds for question in kind}
        starts = {0, *(x.updates for x in questions if x.kind == "before")}
        period = min(math.lcm(*(x.updates for x in questions if x.kind == "every")), LONGEST_PERIOD)
        waiting = sorted({start + offset for start in starts for offset in range(period)}, reverse=True)


def _update(model: Algorithm, batch: Batch, updates: int) -> list[Findings]:
    """For each run: what the update logs, and what it does to each network."""
    before, calls = {name: x.clone() for name, x in model.state_dict().items()}, Calls()
    with model.descent.stepping_by(calls.step), calls:
        result = model.try_update(batch, updates)
    if calls.host_read:
        raise CannotStack(f"the update reads a tensor's value in Python ({calls.host_read})")
    found = dict(zip(result.names, result.values, strict=True))
    with randomness.noise_from(model.noise):
        errors = {"the priorities": result.td_error, "the TD error": model.td_error(model.prepare(batch))}
    found |= {name: x for name, x in errors.items() if x is not None}
    moves = {name: x.double() - before[name].double() for name, x in model.state_dict().items()}
    gradients = {name: x.grad for name, x in model.named_parameters() if x.grad is not None}
    return [
        {name: x[run] for name, x in found.items()}
        | _by_network("the gradient of", gradients, run, model.runs)
        | _by_network("the change of", moves, run, model.runs)
        for run in range(model.runs)
    ]


def _by_network(title: str, tensors: dict[str, Tensor], run: int, runs: int) -> Findings:
    networks: dict[str, list[Tensor]] = {}
    for name, tensor in tensors.items():
        networks.setdefault(f"{title} {name.partition('.')[0]}", []).append(one_run(tensor, run, runs).flatten())
    return {name: torch.cat(parts) for name, parts in networks.items()}


def _compare(alone: Findings, stacked: Findings, stack: Algorithm) -> None:
    if not all(x.isfinite().all() for x in alone.values()):
        return  # this job diverges at once, and the others show that it does so by itself
    for name in alone | stacked:
        right, found = alone.get(name), stacked.get(name)
        if right is None or found is None or right.shape != found.shape:
            raise _mismatch(name, stack)
        if not (found - right).norm() <= TOLERANCE * right.norm() + 1e-12:
            raise _mismatch(name, stack)


def _mismatch(what: str, stack: Algorithm) -> CannotStack:
    """Jobs with the same settings may still do better."""
    sides = [repr(stack.settings_of(run)) for run in range(stack.runs)]
    return CannotStack(f"in a trial, {what} was not what a job gets alone", sides)


def _checked_batch(stack: Algorithm, alone: Sequence[Algorithm], settings: ReplaySettings) -> Batch:
    replay = Replay(stack.spec, ROWS, torch.device("cpu"))
    replay.extend(_made_up_steps(stack.spec))

    def batch_of(model: Algorithm, seeds: Sequence[int]) -> Batch:
        sampler = Sampler(replay, model, seeds, settings)
        if "return_to_go" in model.sampling.extras:
            sampler.returns_to_go = torch.linspace(-1, 1, ROWS)
        return sampler.sample(model.sampling.batch_size)

    batch = batch_of(stack, range(stack.runs))
    for run, model in enumerate(alone):
        for (path, right), (_, found) in zip(tree.leaves(batch_of(model, [run])), tree.leaves(batch), strict=True):
            if not torch.allclose(found[run], right[0], rtol=TOLERANCE, atol=1e-6):
                raise _mismatch(f"the batch's {Batch._fields[int(path[0])]}", stack)
    return batch


def _made_up_steps(spec: Spec) -> Steps:
    legal = torch.ones(ROWS, sum(spec.branches), dtype=torch.bool) if spec.masked else None
    now, then = (Observation(torch.randn(ROWS, spec.vector_size), None, legal) for _ in range(2))
    choices = [F.one_hot(torch.randint(size, (ROWS,)), size).float() for size in spec.branches]
    action = torch.cat([1.8 * torch.rand(ROWS, spec.continuous) - 0.9, *choices], -1)
    terminated = torch.rand(ROWS) < 0.1
    return Steps(now, action, torch.randn(ROWS), then, terminated, terminated)
