"""A whole update as one compiled graph: losses, gradients, optimiser steps and Polyak averaging.

The first time that an update takes a new course, it runs eagerly and is watched. If it ran only lightsac's code, or
code that has opted in, it is undone, traced, compiled and run again, and the two results must agree. Before each later
update, the Python values that the code can read must be unchanged. A graph with a user's code is also compared with an
eager update at intervals. Whatever goes wrong, the eager result stands and so does eager running.
"""

import ctypes
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lightsac.core import randomness, ranks
from lightsac.core.batch import Batch, each
from lightsac.core.errors import notice
from lightsac.core.messages import activity
from lightsac.core.randomness import Draw, Noise
from lightsac.engine import cuda_graph, inductor, optimizers
from lightsac.engine.clock import Clock, Question
from lightsac.engine.comparison import Snapshot, matches
from lightsac.engine.descent import Descent
from lightsac.engine.metrics import UpdateResult
from lightsac.engine.python_state import PythonState
from lightsac.engine.watch import Authors, Calls

MOST_GRAPHS = 16
CHECK_EVERY = 500  # updates
USE_A_BUFFER = "Keep what changes in a buffer, and change that in place"


class Untraceable(Exception):
    """The update is such that no graph can stand in for it."""


class CompilerFailed(Untraceable):
    """The fault lies with this machine at this moment, so a resumed run tries again."""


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
    layout: list[Any]  # of the batch's tensors, each layer's mode, and which weights are frozen or hooked
    draws: list[tuple[Draw, Tensor]]
    names: tuple[str, ...]
    run: Callable[..., Sequence[Tensor]]
    constants: list[tuple[Tensor, int]]  # tensors from outside the model, and how often each had been written to
    calls: list[Any] | None  # into PyTorch, if a user's code makes some of them
    check_at: int = 0


class CompiledUpdate:
    """With `opted_in`, the user answers for all code that the update runs."""

    def __init__(
        self, update: Callable[[Batch], UpdateResult], descent: Descent, clock: Clock, noise: Noise, opted_in: bool
    ) -> None:
        self.update, self.descent, self.clock, self.noise, self.opted_in = update, descent, clock, noise, opted_in
        self.graphs: list[Graph] = []
        self.is_active = True
        self.is_untraceable = False
        self.is_pinned = False  # a CUDA graph holds its inputs' addresses
        self.modules = list(descent.model.modules())
        self.names: set[str] = set()
        self.namespaces: dict[str, dict[str, Any]] = {}
        self.state = self._python_state()
        self.rates = clock.progress.new_zeros(len(self._groups()))
        self.rate_values: list[float] = []
        self.addresses: list[int] = []
        self.shapes: list[Any] = []

    def __call__(self, batch: Batch) -> UpdateResult:
        self.look_for_changes()
        if not self.is_active:
            return self.update(batch)
        self._refresh_inputs()
        columns = _tensors(batch)
        layout: list[Any] = [(x.shape, x.stride(), x.dtype) for x in columns]
        layout += [module.training for module in self.modules]
        layout += [(x.requires_grad, not getattr(x, "_backward_hooks", None)) for x in self.descent.weights]
        for graph in self.graphs:
            if graph.layout == layout and all(self.clock.answer(q) == a for q, a in graph.answers.items()):
                if graph.calls is not None and self.clock.updates >= graph.check_at:
                    return self._checked(graph, batch)
                for function, tensor in graph.draws:
                    self.noise.fill(function, tensor)
                return self._run(graph, columns)
        started = time.monotonic()
        result = self._first_of_its_kind(batch, layout)
        _release_freed_memory()
        self.clock.seconds_compiling += time.monotonic() - started
        return result

    def look_for_changes(self) -> None:
        if self.is_active and not self.state.is_untouched():
            before, self.state = self.state, self._python_state()
            if self.graphs and (changed := before.difference(self.state)):
                self._give_up(Untraceable(f"{changed} changes during training. {USE_A_BUFFER}"))
        if any(x._version != writes for graph in self.graphs for x, writes in graph.constants):
            self._give_up(Untraceable(f"a tensor outside the model changes during training. {USE_A_BUFFER}"))

    def _give_up(self, error: Untraceable) -> None:
        self.is_active, self.graphs, self.is_untraceable = False, [], not isinstance(error, CompilerFailed)
        say_not_compiled(str(error))

    def _python_state(self) -> PythonState:
        return PythonState(self.descent.model, self.descent.optimizers, self.names, self.namespaces)

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.descent.optimizers for group in optimizer.param_groups]

    def _inputs(self) -> list[Tensor]:
        states = (state for optimizer in self.descent.optimizers for state in optimizer.state.values())
        return [*self.state.tensors.values(), *(x for state in states for x in state.values() if x is not None)]

    def _refresh_inputs(self) -> None:
        """A callback may have replaced weights, cleared an optimiser or set a learning rate."""
        if list(map(Tensor.data_ptr, self._inputs())) != self.addresses:
            for optimizer in self.descent.optimizers:
                optimizers.start_state(optimizer)
            self.addresses = [x.data_ptr() for x in self._inputs()]
            self.tensors = list({id(x): x for x in self._inputs()}.values())
            self.detached = [x.detach() for x in self.tensors]
            shapes = [(x.shape, x.stride(), x.dtype, x.device) for x in self.tensors]
            if self.is_pinned or shapes != self.shapes:
                self.graphs = []
            self.shapes = shapes
        if (values := [float(group["lr"]) for group in self._groups()]) != self.rate_values:
            self.rate_values = values
            self.rates.copy_(torch.tensor(values, dtype=self.rates.dtype), non_blocking=True)

    def _run(self, graph: Graph, columns: list[Tensor]) -> UpdateResult:
        noise = [tensor for _, tensor in graph.draws]
        values, *td_error = graph.run(*self.detached, self.rates, self.clock.progress, *noise, *columns)
        return UpdateResult(graph.names, values, td_error[0] if td_error else None)

    def _first_of_its_kind(self, batch: Batch, layout: list[Any]) -> UpdateResult:
        before, noise, calls = Snapshot(self.tensors), RecordedNoise(self.noise), Calls()
        authors, unchanged = Authors(self.descent.model, calls), self._side_effects()
        with authors.noted():
            expected = self._eagerly(batch, noise, calls)
        after = Snapshot(self.tensors)
        self.names |= authors.names
        self.namespaces |= authors.namespaces
        self.state = self._python_state()
        with self._else_eager(after):
            _agree(self._objection(authors, calls, unchanged))
            before.restore()
            with activity("Compiling the update, which takes about a minute the first time"), _on_any_rank():
                run, constants = self._compile(batch, noise)
                made = calls.made if authors.ran_own_code else None
                graph = Graph(dict(self.clock.asked), layout, noise.draws, expected.names, run, constants, made)
                before.restore()
                found = self._run(graph, _tensors(batch))
            _agree(None if matches(before, after, found, expected) else "its result differed from the eager one")
            self.graphs.append(graph)
            return found
        return expected

    def _checked(self, graph: Graph, batch: Batch) -> UpdateResult:
        """The graph's result stands, on the same noise, so a check that passes leaves no trace in the run."""
        before, noise, calls = Snapshot(self.tensors), RecordedNoise(self.noise), Calls()
        expected = self._eagerly(batch, noise, calls)
        after = Snapshot(self.tensors)
        reason = (
            "it no longer does what it did when it was compiled, so it reads a Python value that changes. "
            f"Up to {CHECK_EVERY} updates ran with the old value. {USE_A_BUFFER}"
        )
        with self._else_eager(after):
            _agree(None if calls.made == graph.calls else reason)
            before.restore()
            for (_, held), (_, drawn) in zip(graph.draws, noise.draws, strict=True):
                held.copy_(drawn)
            found = self._run(graph, _tensors(batch))
            _agree(None if matches(before, after, found, expected) else reason)
            self._forget_gradients()
            graph.check_at = (self.clock.updates // CHECK_EVERY + 1) * CHECK_EVERY
            return found
        return expected

    @contextmanager
    def _else_eager(self, after: Snapshot) -> Iterator[None]:
        try:
            yield
        except Untraceable as error:
            after.restore()
            self._give_up(error)
        except BaseException:  # such as Ctrl-C, which must not leave half an update
            after.restore()
            raise

    def _eagerly(self, batch: Batch, noise: Noise, calls: Calls) -> UpdateResult:
        self.clock.asked, self.clock.peeked = {}, None
        with randomness.noise_from(noise), self.descent.stepping_by(calls.step), calls:
            return self.update(batch)

    def _side_effects(self) -> dict[str, Any]:
        """All that an update must leave alone."""
        state, generators = PythonState(self.descent.model, self.descent.optimizers), randomness.global_state()
        found = state.values | {name: (id(x), x) for name, x in state.tensors.items()}
        return found | {
            "Python's random state": generators["python"],
            "NumPy's random state": generators["numpy"],
            "a learning rate": [float(group["lr"]) for group in self._groups()],
        }

    def _objection(self, authors: Authors, calls: Calls, before: dict[str, Any]) -> str | None:
        """Why a graph could not stand in for the update that was just watched."""
        if authors.in_optimizer:
            return f"an optimiser's step runs {authors.in_optimizer}"
        if authors.undeclared and not self.opted_in:
            return (
                f"it runs {authors.undeclared}, which is not lightsac's. If that code reads only tensors and settings, "
                "opt in with compile=true, or with compile_safe = True in its class"
            )
        after = self._side_effects()
        if changed := next((name for name in before | after if before.get(name) != after.get(name)), None):
            return f"it changes {changed}. {USE_A_BUFFER}"
        if self.state.generators:
            return f"it draws from {self.state.generators[0]}. Use lightsac.normal or lightsac.uniform"
        if self.clock.peeked:
            return f"it reads {self.clock.peeked}. Use self.every(n), self.before(n) or self.progress"
        if calls.host_read:
            return f"it reads a tensor's value in Python ({calls.host_read})"
        return "it takes too many different courses" if len(self.graphs) >= MOST_GRAPHS else None

    def _compile(self, batch: Batch, recorded: RecordedNoise) -> tuple[cuda_graph.Run, list[tuple[Tensor, int]]]:
        from torch.fx.experimental.proxy_tensor import make_fx  # slow to import, and not a stable name

        noise, batch = [tensor for _, tensor in recorded.draws], each(Tensor.detach, batch)
        columns = _tensors(batch)
        rest = [self.rates, self.clock.progress, *noise, *columns]

        def whole_update(*_: Tensor) -> list[Tensor]:  # the tracer knows the inputs by their identity
            rates = dict(zip(map(id, self._groups()), self.rates.unbind(), strict=True))
            stepping = self.descent.stepping_by(lambda optimizer: optimizers.traceable_step(optimizer, rates))
            with stepping, randomness.noise_from(GivenNoise(noise)):
                result = self.update(batch)
            return [result.values] if result.td_error is None else [result.values, result.td_error]

        try:
            traced = make_fx(whole_update)(*self.tensors, *rest)
        finally:
            self._forget_gradients()
        _release_freed_memory()
        if any(map(_has_shape_from_values, traced.graph.nodes)):
            raise Untraceable("a tensor's shape depends on values, as with x[mask]. Use torch.where(mask, x, 0)")
        held = (getattr(traced, node.target) for node in traced.graph.nodes if node.op == "get_attr")
        constants = [(x, x._version) for x in held if isinstance(x, Tensor)]
        inputs = [*self.detached, *rest]
        with torch.autocast(self.rates.device.type, enabled=False), torch.no_grad():
            run = inductor.compiled(traced, inputs)
            if cuda_graph.applies(inputs):
                run, self.is_pinned = cuda_graph.captured(run, inputs[: -len(columns)], columns), True
        return run, constants

    def _forget_gradients(self) -> None:
        for weight in self.descent.weights:
            weight.grad = None  # a graph keeps no gradients, and stale ones would mislead


def say_not_compiled(reason: str) -> None:
    if ranks.index() == 0:
        notice(f"The update is not compiled, because {reason}.")


def _agree(reason: str | None, kind: type[Untraceable] = Untraceable) -> None:
    """Either every rank compiles, or none does."""
    if ranks.anyone(reason is not None):
        raise kind(reason or "another rank could not compile it")


@contextmanager
def _on_any_rank() -> Iterator[None]:
    """Every rank learns of one's failure."""
    objection = failure = None
    try:
        yield
    except Untraceable as error:
        objection = str(error)
    except Exception as error:  # tracers and compilers fail in many ways
        first_line = str(error).strip().partition("\n")[0]
        failure = f"PyTorch could not compile it ({type(error).__name__}: {first_line}). A resumed run tries again"
    _agree(objection)
    _agree(failure, CompilerFailed)


def _release_freed_memory() -> None:
    """Tracing leaves hundreds of megabytes free between small objects that stay, and glibc would keep them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _has_shape_from_values(node: Any) -> bool:
    if node.target is torch.ops.aten.index.Tensor:  # whole numbers as indices are harmless
        indices = (index.meta.get("val") for index in node.args[1] if index is not None)
        return any(x is not None and x.dtype in (torch.bool, torch.uint8) for x in indices)
    return torch.Tag.dynamic_output_shape in getattr(node.target, "tags", ())


def _tensors(batch: Any) -> list[Tensor]:
    """The leaves of `core.tree`, in a fifth of the time."""
    found = []
    for part in batch.values() if isinstance(batch, dict) else batch:
        if isinstance(part, Tensor):
            found.append(part)
        elif part is not None:
            found += _tensors(part)
    return found
