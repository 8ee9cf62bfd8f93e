"""What a graph would freeze: Python values that an update reads or changes, and tensors that it reads to the host."""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import BaseModel
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode

PLAIN = (bool, int, float, str, tuple, BaseModel, np.generic, type(None))
HOST_READS = {"item", "tolist", "numpy", "__array__", "__bool__", "__float__", "__int__", "__index__", "__format__"}
Place = tuple[str, dict[Any, Any], Any]  # a name for messages, a dict, and a key in it


class PythonState:
    """Where a model and its optimisers keep their tensors and their plain values."""

    def __init__(self, model: nn.Module, optimizers: list[Optimizer]) -> None:
        attributes = list(_attributes(model))
        self.tensor_places = [place for place in attributes if isinstance(place[1][place[2]], Tensor)]
        self.plain_places = [place for place in attributes if isinstance(place[1][place[2]], PLAIN)]
        self.containers = [x for x in attributes if isinstance(x[1][x[2]], list | dict | set | np.ndarray)]
        self.optimizers = optimizers
        self.plain_places += [
            (f"the optimiser's {key}", group, key) for group in self.groups() for key in group.keys() - {"params", "lr"}
        ]
        self.hooks = [hooks for m in model.modules() for hooks in (m._forward_hooks, m._forward_pre_hooks)]

    def groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    def model_tensors(self) -> list[Tensor]:
        return [holder[key] for _, holder, key in self.tensor_places]

    def optimizer_tensors(self) -> list[Tensor]:
        states = (state for optimizer in self.optimizers for state in optimizer.state.values())
        return [x for state in states for x in state.values() if x is not None]

    def plain_values(self) -> list[Any]:
        return [holder[key] for _, holder, key in self.plain_places]

    def changed_value(self, before: list[Any]) -> str | None:
        now = self.plain_values()
        if now == before:
            return None
        return next(place[0] for place, a, b in zip(self.plain_places, now, before, strict=True) if a != b)

    def fingerprint(self) -> dict[str, Any]:
        """Of all that an update must leave alone. Slow, so it is taken only around a graph's first update."""
        found = {name: id(holder[key]) for name, holder, key in self.tensor_places}
        found |= {name: repr(holder[key]) for name, holder, key in self.plain_places + self.containers}  # type: ignore[misc]
        return found | {
            "Python's random state": random.getstate(),
            "NumPy's random state": repr(np.random.get_state()),
            "a learning rate": [group["lr"] for group in self.groups()],
        }


class HostReads(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.first: str | None = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := getattr(function, "__name__", "")) in HOST_READS:
            self.first = self.first or name
        return function(*args, **kwargs or {})


def _attributes(model: nn.Module) -> Iterator[Place]:
    for prefix, module in model.named_modules(prefix="self"):
        for holder in (module._parameters, module._buffers):
            yield from ((f"{prefix}.{key}", holder, key) for key in holder)
        for key, value in vars(module).items():
            # PyTorch's, Lightning's and lightsac's own bookkeeping is no part of an update.
            if key in getattr(module, "bookkeeping", ()) or (key.startswith("_") and key in vars(nn.Module())):
                continue
            yield f"{prefix}.{key}", vars(module), key
            if isinstance(value, np.random.Generator):
                yield f"{prefix}.{key}", {key: [_Drawn(value)]}, key
            elif hasattr(value, "__dict__") and not isinstance(value, (*PLAIN, Tensor)) and not callable(value):
                yield from ((f"{prefix}.{key}.{inner}", vars(value), inner) for inner in vars(value))


class _Drawn:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def __repr__(self) -> str:
        return repr(self.rng.bit_generator.state)
