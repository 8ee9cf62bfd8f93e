"""Independent random streams from one seed, and the noise that losses draw."""

import random
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from typing import Any

import numpy as np
import torch
from torch import Tensor


class Use(IntEnum):
    WEIGHTS = 0
    NOISE = 1
    ENVIRONMENT = 2
    EVALUATION = 3
    ACTING = 4
    SAMPLING = 5
    COLLECTION = 6
    GLOBALS = 7
    CONSTRUCTION = 8
    HINDSIGHT = 9


def derive(seed: int, use: Use, *index: int) -> int:
    """Neighbouring seeds share no stream, as they would with `seed + index`."""
    return int(np.random.SeedSequence([seed, int(use), *index]).generate_state(1)[0])


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def global_state() -> dict[str, Any]:
    _, keys, *rest = np.random.get_state()
    return {
        "python": random.getstate(),
        "numpy": [np.asarray(keys).tolist(), *rest],
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None,
    }


def restore_global_state(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    numpy_state: Any = ("MT19937", *state["numpy"])
    np.random.set_state(numpy_state)
    torch.set_rng_state(state["torch"].cpu())
    if state["cuda"] is not None and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(state["cuda"].cpu())


def restore(generators: list[torch.Generator], states: list[Tensor]) -> None:
    """A CPU's state does not fit a GPU's generator, nor the reverse. It then seeds a new stream."""
    for generator, state in zip(generators, states, strict=True):
        if state.shape == generator.get_state().shape:
            generator.set_state(state.cpu().clone())
        else:
            generator.manual_seed(zlib.crc32(bytes(state.tolist())))


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Whatever is drawn inside is repeatable, and leaves training's streams where they were."""
    state = global_state()
    seed_globals(seed)
    try:
        with noise_from(Noise([])):
            yield
    finally:
        restore_global_state(state)


class PrivateGlobals:
    """Inside this context, `random`, `np.random` and `torch.rand` draw from streams that nobody else uses.

    An environment that draws from them is then as repeatable as one that uses its own `np_random`.
    """

    PROBES = 4  # an episode's first calls, which show whether it uses `random`, whose state is slow to swap

    def __init__(self) -> None:
        self.numpy: Any = np.random.MT19937(0)
        self.torch = torch.default_generator.get_state()
        self.seed(0)

    def seed(self, seed: int) -> None:
        self.python = self.untouched = random.Random(seed).getstate()
        self.calls, self.pending = 0, seed

    def __enter__(self) -> None:
        self.calls += 1
        self._swap()
        if self.calls == 1:
            np.random.seed(self.pending)
            torch.default_generator.manual_seed(self.pending)

    def __exit__(self, *_: Any) -> None:
        self._swap()
        if self.calls == self.PROBES and self.python == self.untouched:
            self.python = ()

    def _swap(self) -> None:
        numpy, pytorch = self.numpy, self.torch
        self.numpy, self.torch = np.random.get_bit_generator(), torch.default_generator.get_state()  # type: ignore[attr-defined]
        np.random.set_bit_generator(numpy)  # type: ignore[attr-defined]
        torch.default_generator.set_state(pytorch)
        if python := self.python:
            self.python = random.getstate()
            random.setstate(python)


Draw = Callable[..., Tensor]  # torch.randn or torch.rand


class Noise:
    """Where an update's noise comes from: a generator for each run, or else PyTorch's own."""

    def __init__(self, generators: list[torch.Generator]) -> None:
        self.generators = generators

    def draw(self, function: Draw, shape: Sequence[int], like: Tensor) -> Tensor:
        if not self.generators:
            return function(shape, dtype=like.dtype, device=like.device)
        return self.fill(function, torch.empty(shape, dtype=like.dtype, device=like.device))

    def fill(self, function: Draw, noise: Tensor) -> Tensor:
        parts = [noise] if len(self.generators) == 1 else noise.unbind()
        for generator, part in zip(self.generators, parts, strict=True):
            function(part.shape, generator=generator, out=part)
        return noise


# Ambient, because `policy(observation).rsample()` takes no generator.
_source: ContextVar[Noise] = ContextVar("noise", default=Noise([]))  # noqa: B039 (it is never changed)


@contextmanager
def noise_from(source: Noise) -> Iterator[None]:
    token = _source.set(source)
    try:
        yield
    finally:
        _source.reset(token)


def normal(shape: Sequence[int], like: Tensor) -> Tensor:
    """`shape` starts with the run axis."""
    return _source.get().draw(torch.randn, shape, like)


def uniform(shape: Sequence[int], like: Tensor) -> Tensor:
    return _source.get().draw(torch.rand, shape, like)


def uniform_per_member(shape: Sequence[int], like: Tensor) -> Tensor:
    """`shape` starts with an ensemble's axis, then the run axis."""
    return uniform((shape[1], shape[0], *shape[2:]), like).transpose(0, 1)


def duration(rng: np.random.Generator, longest: int) -> int:
    """k steps, with a probability in proportion to 1 / k²."""
    odds = np.cumsum(np.arange(1, longest + 1) ** -2.0)
    return 1 + int(odds.searchsorted(rng.random() * odds[-1]))
