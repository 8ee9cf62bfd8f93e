"""A whole update as one compiled graph: losses, gradients, optimiser steps and Polyak averaging.

The first time that an update takes a new course, it runs eagerly and is watched. It is then undone, traced, compiled
and run again, and the two results must agree. Whatever goes wrong, the eager result stands and so does eager running.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from lightsac.core import randomness, ranks
from lightsac.core.batch import Batch, each
from lightsac.core.errors import notice
from lightsac.core.randomness import Draw, Noise
from lightsac.engine import cuda_graph, inductor, optimizers
from lightsac.engine.clock import Clock, Question
from lightsac.engine.descent import Descent
from lightsac.engine.metrics import UpdateResult
from lightsac.engine.python_state import HostReads, PythonState

MOST_GRAPHS = 16
TOLERANCE = 0.1  # of how far the update moves the state. Rounding gives 1e-3 or less, and a wrong graph about 1


class Untraceable(Exception):
    pass


class RecordedNoise(Noise):
    def __init__(self, source: Noise) -> None:
        super().__init__(source.generators)
        self.draws: list[tuple[Draw, Tensor]] = []

    def draw(self, function: Draw, shape: Sequence[int], like: Tensor) -> Tensor:
        self.draws.append((function, super().draw(function, shape, like)))
        return self.draws[-1][1].clone()


class GivenNoise(Noise):
    def __init__(self, tensors: Sequence[Tensor]) -> None:
        super().__init__([])
        self.left = iter(tensors)

    def draw(self, function: Draw, shape: Sequence[int], like: Tensor) -> Tensor:
        return next(self.left).clone()


@dataclass
class Graph:
    answers: dict[Question, bool]
    layout: list[Any]  # of the batch's tensors, and which weights are frozen
    draws: list[tuple[Draw, Tensor]]
    names: tuple[str, ...]
    run: Callable[..., Sequence[Tensor]]


class CompiledUpdate:
    def __init__(self, update: Callable[[Batch], UpdateResult], descent: Descent, clock: Clock, noise: Noise) -> None:
        self.update, self.descent, self.clock, self.noise = update, descent, clock, noise
        self.graphs: list[Graph] = []
        self.is_active = True
        self.state = PythonState(descent.model, descent.optimizers)
        self.plain_values, self.hooks = self.state.plain_values(), sum(map(len, self.state.hooks))
        self.rates = clock.progress.new_zeros(len(self.state.groups()))
        self.rate_values: list[float] = []
        self.addresses: list[int] = []
        self.shapes: list[Any] = []
        self.is_pinned = False  # a CUDA graph holds its inputs' addresses

    def __call__(self, batch: Batch) -> UpdateResult:
        if self.is_active and (changed := self.state.changed_value(self.plain_values)):
            self.give_up(f"{changed} changes during training. Keep it in a buffer, and change that in place")
        if self.is_active and self.hooks != sum(map(len, self.state.hooks)):
            self.give_up("a forward hook was added or removed")
        if not self.is_active:
            return self.update(batch)
        self._refresh_inputs()
        columns = _tensors(batch)
        layout = [(x.shape, x.stride(), x.dtype) for x in columns] + [x.requires_grad for x in self.descent.weights]
        for graph in self.graphs:
            if graph.layout == layout and all(self.clock.answer(q) == a for q, a in graph.answers.items()):
                for function, tensor in graph.draws:
                    self.noise.fill(function, tensor)
                return self._run(graph, columns)
        started = time.monotonic()
        result = self._first_of_its_kind(batch, layout)
        self.clock.seconds_compiling += time.monotonic() - started
        return result

    def give_up(self, reason: str) -> None:
        self.is_active, self.graphs = False, []
        if ranks.index() == 0:
            notice(f"The update is not compiled, because {reason}.")

    def _refresh_inputs(self) -> None:
        """A callback may have replaced weights, cleared an optimiser or set a learning rate."""
        tensors = self.state.model_tensors() + self.state.optimizer_tensors()
        if list(map(Tensor.data_ptr, tensors)) != self.addresses:
            for optimizer in self.descent.optimizers:
                optimizers.start_state(optimizer)
            tensors = self.state.model_tensors() + self.state.optimizer_tensors()
            self.addresses = [x.data_ptr() for x in tensors]
            self.tensors = list({id(x): x for x in tensors}.values())
            self.detached = [x.detach() for x in self.tensors]
            shapes = [(x.shape, x.stride(), x.dtype, x.device) for x in self.tensors]
            self.graphs, self.shapes = self.graphs if shapes == self.shapes and not self.is_pinned else [], shapes
        if (values := [group["lr"] for group in self.state.groups()]) != self.rate_values:
            self.rate_values = values
            self.rates.copy_(torch.tensor(values, dtype=self.rates.dtype), non_blocking=True)

    def _run(self, graph: Graph, columns: list[Tensor]) -> UpdateResult:
        noise = [tensor for _, tensor in graph.draws]
        values, *td_error = graph.run(*self.detached, self.rates, self.clock.progress, *noise, *columns)
        return UpdateResult(graph.names, values, td_error[0] if td_error else None)

    def _first_of_its_kind(self, batch: Batch, layout: list[Any]) -> UpdateResult:
        before, recorded = _Snapshot(self.detached), RecordedNoise(self.noise)
        expected, reason = self._watched(batch, recorded)
        after = _Snapshot(self.detached)
        reason = reason or ("it takes too many different courses" if len(self.graphs) >= MOST_GRAPHS else None)
        try:
            _agree(reason)
            before.restore()
            graph = Graph(
                dict(self.clock.asked), layout, recorded.draws, expected.names, self._compile(batch, recorded)
            )
            before.restore()
            found = self._run(graph, _tensors(batch))
            _agree(None if self._matches(before, after, found, expected) else "its result differed from the eager one")
        except Untraceable as error:
            after.restore()
            self.give_up(str(error))
            return expected
        self.graphs.append(graph)
        return found

    def _watched(self, batch: Batch, noise: Noise) -> tuple[UpdateResult, str | None]:
        """An eager update, and why a graph could not stand in for it."""
        before, self.clock.asked, self.clock.peeked = self.state.fingerprint(), {}, None
        with randomness.noise_from(noise), HostReads() as reads:
            self.descent.step = _unwatched_step
            result = self.update(batch)
        after = self.state.fingerprint()
        if changed := next((name for name in before if before[name] != after[name]), None):
            return result, f"it changes {changed}. Keep state in buffers, and change those in place"
        if self.clock.peeked:
            return result, f"it reads {self.clock.peeked}. Use self.every(n), self.before(n) or self.progress"
        return result, reads.first and f"it reads a tensor's value in Python ({reads.first})"

    def _compile(self, batch: Batch, recorded: RecordedNoise) -> Callable[..., Sequence[Tensor]]:
        noise, batch = [tensor for _, tensor in recorded.draws], each(Tensor.detach, batch)
        columns = _tensors(batch)
        rest = [self.rates, self.clock.progress, *noise, *columns]

        def whole_update(*_: Tensor) -> list[Tensor]:  # the tracer knows the inputs by their identity
            rates = dict(zip(map(id, self.state.groups()), self.rates.unbind(), strict=True))
            self.descent.step = lambda optimizer: optimizers.traceable_step(optimizer, rates)
            with randomness.noise_from(GivenNoise(noise)):
                result = self.update(batch)
            return [result.values] if result.td_error is None else [result.values, result.td_error]

        reason, run = None, None
        try:
            traced = make_fx(whole_update)(*self.tensors, *rest)
            with torch.autocast(self.rates.device.type, enabled=False), torch.no_grad():
                run = inductor.compiled(traced, inputs := [*self.detached, *rest])
                if cuda_graph.applies(inputs):
                    run, self.is_pinned = cuda_graph.captured(run, inputs[: -len(columns)], columns), True
        except Exception as error:  # tracers and compilers fail in many ways
            reason = (
                f"PyTorch could not compile it ({type(error).__name__}: {str(error).strip().partition(chr(10))[0]})"
            )
        finally:
            self.descent.step = _unwatched_step
            for weight in self.descent.weights:
                weight.grad = None  # a graph keeps no gradients, and stale ones would mislead
        _agree(reason)
        assert run is not None
        return run

    def _matches(self, before: "_Snapshot", after: "_Snapshot", found: UpdateResult, expected: UpdateResult) -> bool:
        """Weights and optimiser moments are each judged together, since Adam amplifies rounding in a single one."""
        errors = {kind: torch.zeros(2, dtype=torch.float64) for kind in (True, False)}
        for tensor, start, right in zip(self.tensors, before.values, after.values, strict=True):
            ours, start, right = (x.detach().double().flatten() for x in (tensor, start, right))
            known = right.isfinite() & start.isfinite()  # one seed may have diverged
            squares = torch.stack([(x - right)[known].square().sum() for x in (ours, start)]).cpu()
            errors[isinstance(tensor, torch.nn.Parameter)] += squares if tensor.dim() else squares[0]
        close = torch.isclose(found.values, expected.values, TOLERANCE, 1e-2) | ~expected.values.isfinite()
        return bool(close.all()) and all(wrong <= TOLERANCE**2 * moved + 1e-12 for wrong, moved in errors.values())


class _Snapshot:
    def __init__(self, tensors: list[Tensor]) -> None:
        self.tensors, self.values, self.random = tensors, [x.clone() for x in tensors], randomness.global_state()

    def restore(self) -> None:
        for tensor, value in zip(self.tensors, self.values, strict=True):
            tensor.copy_(value)
        randomness.restore_global_state(self.random)


def _unwatched_step(optimizer: torch.optim.Optimizer) -> None:
    with torch._C.DisableTorchFunction():  # PyTorch's own optimisers read their step counts
        optimizer.step()


def _agree(reason: str | None) -> None:
    """Either every rank compiles, or none does."""
    if ranks.anyone(reason is not None):
        raise Untraceable(reason or "another rank could not compile it")


def _tensors(nested: Any) -> list[Tensor]:
    if isinstance(nested, Tensor):
        return [nested]
    parts = nested.values() if isinstance(nested, dict) else nested
    return [x for part in parts if part is not None for x in _tensors(part)]
