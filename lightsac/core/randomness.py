"""Independent random streams from one seed, and the noise that losses draw."""

import random
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
        with noise_from([]):
            yield
    finally:
        restore_global_state(state)


# One generator per run when several seeds train together. A lone run uses torch's own, which compiles.
_generators: list[torch.Generator] = []


@contextmanager
def noise_from(generators: list[torch.Generator]) -> Iterator[None]:
    before, _generators[:] = list(_generators), generators
    try:
        yield
    finally:
        _generators[:] = before


def normal(shape: Sequence[int], like: Tensor) -> Tensor:
    """`shape` starts with the run axis."""
    return _draw(torch.randn, shape, like)


def uniform(shape: Sequence[int], like: Tensor) -> Tensor:
    return _draw(torch.rand, shape, like)


def uniform_per_member(shape: Sequence[int], like: Tensor) -> Tensor:
    """`shape` starts with an ensemble's axis, then the run axis."""
    return uniform((shape[1], shape[0], *shape[2:]), like).transpose(0, 1)


def _draw(function: Any, shape: Sequence[int], like: Tensor) -> Tensor:
    if not _generators:
        return function(shape, dtype=like.dtype, device=like.device)
    return torch.stack([function(shape[1:], generator=g, dtype=like.dtype, device=like.device) for g in _generators])
