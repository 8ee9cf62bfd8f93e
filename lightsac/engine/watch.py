"""Watching one eager update: whose Python it runs, and what that Python hands to PyTorch or reads from it."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode

# lightsac, and the libraries that it and PyTorch call. What their code reads is in the model's attributes.
KNOWN = {"lightsac", "torch", "lightning", "pydantic", "numpy", "sympy", "typing_extensions", *sys.stdlib_module_names}
HOST_READS = {"item", "tolist", "numpy", "__array__", "__bool__", "__float__", "__int__", "__index__", "__format__"}


def is_known(module_name: str) -> bool:
    return module_name.partition(".")[0] in KNOWN or module_name.startswith("namedtuple_")


class Calls(TorchFunctionMode):
    """Every call into PyTorch, with its Python arguments. A graph holds exactly these as constants."""

    def __init__(self) -> None:
        super().__init__()
        self.made: list[tuple[str, Any]] = []
        self.host_read: str | None = None
        self.is_stepping = False

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = function(*args, **kwargs or {}), getattr(function, "__name__", "")
        if self.is_stepping:
            return result
        if name in HOST_READS:
            self.host_read = self.host_read or name
        if isinstance(result, Tensor | tuple) and name != "__get__":
            self.made.append((name, _described([args, kwargs or {}])))
        return result

    def step(self, optimizer: Optimizer) -> None:
        """A graph has its own form of this, while PyTorch's reads its step counts."""
        self.is_stepping = True
        try:
            optimizer.step()
        finally:
            self.is_stepping = False


class Authors:
    """Finds whose code runs, however it got there: as a subclass, a layer, a hook or a patch.

    A class with `compile_safe = True` answers for its own methods, and for the functions that they call. It does not
    answer for its subclasses.
    """

    def __init__(self, model: nn.Module, calls: Calls) -> None:
        own = {kind for module in model.modules() for kind in type(module).__mro__ if not is_known(kind.__module__)}
        self.declared = tuple(_prefix(kind) for kind in own if vars(kind).get("compile_safe"))
        self.not_declared = tuple(_prefix(kind) for kind in own if not vars(kind).get("compile_safe"))
        self.calls = calls
        self.ran_own_code = False
        self.undeclared: str | None = None  # the first function that nobody answers for
        self.in_optimizer: str | None = None  # the first that ran during an optimiser's step
        self.names: set[str] = set()  # of all attributes and globals that the code can have read
        self.namespaces: dict[str, dict[str, Any]] = {}  # the globals, by their module's name
        self._covered: set[FrameType] = set()
        self._importing: FrameType | None = None

    @contextmanager
    def noted(self) -> Iterator[None]:
        profiler: Any = sys.getprofile()
        collects = gc.isenabled()
        gc.disable()  # the finalisers of unrelated objects would count as part of the update
        sys.setprofile(self._note)
        try:
            with torch.autograd.set_multithreading_enabled(False):  # or a GPU's gradient hooks run in another thread
                yield
        finally:
            if hasattr(profiler, "enable"):  # cProfile
                profiler.enable()
            else:
                sys.setprofile(profiler)
            if collects:
                gc.enable()

    def _note(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "return":
            self._covered.discard(frame)
            if frame is self._importing:
                self._importing = None
        if event != "call" or self._importing is not None:
            return
        code, module = frame.f_code, frame.f_globals.get("__name__") or "?"
        if module.startswith("importlib."):
            self._importing = frame
            return
        self.names.update(code.co_names, [code.co_name], (x for x in code.co_consts if isinstance(x, str)))
        self.namespaces[module] = frame.f_globals
        if is_known(module):
            return
        function, self.ran_own_code = f"{module}.{code.co_qualname}", True
        is_helper = frame.f_back in self._covered and not function.startswith(self.not_declared)
        if self.calls.is_stepping:
            self.in_optimizer = self.in_optimizer or function
        elif is_helper or function.startswith(self.declared):
            self._covered.add(frame)
        else:
            self.undeclared = self.undeclared or function


def _prefix(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}."


def _described(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.shape
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, dict):
        return _described(list(value.items()))
    if isinstance(value, list | tuple):
        return [_described(x) for x in value]
    return repr(value) if isinstance(value, int | float | str | slice | np.generic | torch.dtype) else type(value)
