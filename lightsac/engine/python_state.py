"""The Python values that an update can read, which a graph holds as constants, and a quick test that they hold."""

import operator
import random
from collections.abc import Collection, Iterable, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.optim import Optimizer

from lightsac.engine.optimizers import SCHEDULED
from lightsac.engine.watch import is_known

PLAIN = (int, float, str, bytes, np.generic, type(None))
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)
DEEPEST, LONGEST = 4, 4096  # beyond these, a change is left to the comparisons with an eager update
ELSEWHERE = {"training", "_modules", "_parameters", "_buffers"}  # modes choose among graphs, and tensors are inputs


class PythonState:
    """Of one moment. `names` are the attributes and globals that count. Without them, all of the model's do."""

    def __init__(
        self,
        model: nn.Module,
        optimizers: list[Optimizer],
        names: Collection[str] | None = None,
        namespaces: Mapping[str, dict[str, Any]] | None = None,
    ) -> None:
        self.names = names
        self.values: dict[str, Any] = {}  # in a form that can be compared, under names for messages
        self.tensors: dict[str, Tensor] = {}  # the model's attributes, parameters and buffers
        self.generators: list[str] = []
        self._containers: dict[int, Any] = {}
        self._holders: list[Any] = []
        self._keys: list[Any] = []
        self._flat: list[np.ndarray | set[Any]] = []
        self._classes: set[type] = set()
        self._is_in_model = True
        for name, module in model.named_modules(prefix="self"):
            for holder in (module._parameters, module._buffers, module._modules):
                self._entries(f"{name}.{{}}", holder, holder, 0)
            skipped = ELSEWHERE.union(getattr(module, "bookkeeping", ()))
            self._attributes(name, vars(module), 0, skipped)
            for key, value in vars(module).items():  # whichever graph reads it, all have the same inputs
                if isinstance(value, Tensor) and key not in skipped:
                    self._entries(f"{name}.{{}}", vars(module), [key], 0)
        self._is_in_model = False
        for index, group in enumerate(group for optimizer in optimizers for group in optimizer.param_groups):
            self._entries(f"{{}} of optimiser {index}", group, group.keys() - {"params", "lr", SCHEDULED}, 0)
        if names is not None:
            self._add_code(model, optimizers, namespaces or {})
        self._empty = [x for x in self._containers.values() if not x]  # most are, and these are quicker to test
        self._filled = [x for x in self._containers.values() if x]
        self._then, self._measures_then = list(map(operator.getitem, self._holders, self._keys)), self._measures()

    def is_untouched(self) -> bool:
        """Every place still holds the very same object. If not, a new PythonState says whether that matters."""
        try:
            now = map(operator.getitem, self._holders, self._keys)
            return self._measures() == self._measures_then and all(map(operator.is_, now, self._then))
        except LookupError:
            return False

    def difference(self, other: "PythonState") -> str | None:
        names = self.values | other.values
        return next((name for name in names if self.values.get(name) != other.values.get(name)), None)

    def _measures(self) -> tuple[bool, list[int], list[Any]]:
        return any(self._empty), list(map(len, self._filled)), list(map(_content, self._flat))

    def _add_code(self, model: nn.Module, optimizers: list[Optimizer], namespaces: Mapping[str, Any]) -> None:
        for kind in dict.fromkeys(kind for x in (*model.modules(), *optimizers) for kind in type(x).__mro__):
            self._add_class(kind, 0)
        for index, optimizer in enumerate(optimizers):
            self._attributes(f"optimizers[{index}]", vars(optimizer), 0, {"state", "param_groups", "defaults"})
        for module, namespace in namespaces.items():
            if not is_known(module):
                self._attributes(module, namespace, 0)
            elif module.startswith("lightsac."):
                self._attributes(module, namespace, 0, {key for key, x in namespace.items() if _is_a_library(x)})
            elif module.startswith("torch."):  # which has hooks for all modules and all optimisers
                self._attributes(module, namespace, 0, {key for key in namespace if "hooks" not in key})

    def _add_class(self, kind: type, depth: int) -> None:
        if kind not in self._classes:
            self._classes.add(kind)
            self._attributes(kind.__qualname__, vars(kind), depth)

    def _attributes(self, name: str, holder: Mapping[str, Any], depth: int, but: Collection[str] = ()) -> None:
        keys = [key for key in holder if key not in but and (self.names is None or key in self.names)]
        # Python itself adds dunder entries to a class, as when it is first copied.
        keys = [key for key in keys if not key.startswith("__") or callable(holder[key])]
        self._entries(f"{name}.{{}}", holder, keys, depth)

    def _entries(self, template: str, holder: Any, keys: Iterable[Any], depth: int) -> None:
        self._containers[id(holder)] = holder
        before, _, after = template.rpartition("{}")
        for key in keys:
            self._holders.append(holder)
            self._keys.append(key)
            self._add(f"{before}{key}{after}", holder[key], depth + 1)

    def _add(self, name: str, value: Any, depth: int) -> None:
        self.values[name] = id(value)
        if isinstance(value, PLAIN):
            self.values[name] = repr(value)
        elif isinstance(value, Tensor) and self._is_in_model and depth == 1:
            self.values[name], self.tensors[name] = Tensor, value
        elif isinstance(value, Tensor):
            self.values[name] = id(value), value._version
        elif isinstance(value, GENERATORS):
            self.generators.append(name)
        elif isinstance(value, np.ndarray | set):
            self.values[name] = _content(value)
            self._flat.append(value)
        elif depth <= DEEPEST:
            self._open(name, value, depth)

    def _open(self, name: str, value: Any, depth: int) -> None:
        if isinstance(value, BaseModel):
            self.values[name] = type(value)
            self._entries(f"{name}.{{}}", vars(value), vars(value), depth)
        elif isinstance(value, dict | list | tuple):
            self.values[name] = len(value)
            keys = value if isinstance(value, dict) else range(len(value))
            self._entries(f"{name}[{{}}]", value, keys if len(value) <= LONGEST else (), depth)
        elif isinstance(value, FunctionType):
            if not is_known(value.__module__ or "?"):
                for variable, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                    self._entries("{}", _Cell(cell), [f"{variable} in {name}"], depth)
        elif isinstance(value, ModuleType):
            if not is_known(value.__name__):
                self._attributes(name, vars(value), depth)
        elif isinstance(value, type):
            if not _is_a_library(value):
                self._add_class(value, depth)
        elif hasattr(value, "__dict__") and not isinstance(value, nn.Module):
            self._attributes(name, vars(value), depth)


class _Cell:
    """A variable that a function has closed over, as a container of one."""

    def __init__(self, cell: Any) -> None:
        self.cell = cell

    def __len__(self) -> int:
        return 1

    def __getitem__(self, key: str) -> Any:
        try:
            return self.cell.cell_contents
        except ValueError:  # it has no value yet
            return None


def _is_a_library(value: Any) -> bool:
    """A known module, or a class from one that is not lightsac's."""
    if isinstance(value, ModuleType):
        return is_known(value.__name__)
    return isinstance(value, type) and is_known(value.__module__) and not value.__module__.startswith("lightsac.")


def _content(value: np.ndarray | set[Any]) -> Any:
    return frozenset(value) if isinstance(value, set) else value.flat[:LONGEST].tobytes()
