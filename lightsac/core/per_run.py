"""A setting with one value for each run of a stack, which an update uses as it would a float.

Whatever it cannot do for each run apart, it refuses. It never guesses which axis of a tensor is the runs': `RunAxes`
finds that, for each line of code, by comparing the shapes there with those of one run alone.
"""

import operator
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import BaseModel
from torch import Tensor

ARITHMETIC = ("add", "sub", "mul", "div", "truediv", "pow")
CLAMPS = ("clamp", "clip", "clamp_min", "clamp_max")
# In these, a tensor that broadcasts does for each entry what a number would.
ELEMENTWISE = {
    *(prefix + name for name in ARITHMETIC for prefix in ("", "r", "i")),
    *CLAMPS,
    *("where", "lerp", "lt", "le", "gt", "ge"),
}


class CannotStack(Exception):
    """Runs cannot train together. Those with equal `sides` still may, and without `sides` none can."""

    def __init__(self, reason: str, sides: Sequence[Hashable] | None = None) -> None:
        super().__init__(reason)
        self.sides = sides


def _arithmetic(function: Callable[..., Any], reflected: bool = False) -> Any:
    def method(self: "PerRun", other: Any) -> Any:
        if not isinstance(other, Real | PerRun | Tensor):
            raise self.refusal(f"meets a {type(other).__name__} in {_caller()}")
        return _applied(function, (other, self) if reflected else (self, other), {})

    return method


def _comparison(function: Callable[..., Any]) -> Any:
    def method(self: "PerRun", other: Any) -> Any:
        if not isinstance(other, Real | PerRun | Tensor):
            return NotImplemented
        found = _applied(function, (self, other), {})
        return bool(found) if isinstance(found, PerRun) else found

    return method


class PerRun:
    """Arithmetic with numbers gives another of its kind, and a branch on it works where all runs go the same way."""

    __slots__ = ("name", "values")
    __array_ufunc__ = None  # or NumPy would make an array of objects

    def __init__(self, name: str, values: Sequence[Any]) -> None:
        self.name, self.values = name, tuple(values)

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, reflected=True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, reflected=True)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _arithmetic(operator.truediv, reflected=True)
    __pow__, __rpow__ = _arithmetic(operator.pow), _arithmetic(operator.pow, reflected=True)
    __lt__, __le__, __eq__ = _comparison(operator.lt), _comparison(operator.le), _comparison(operator.eq)
    __gt__, __ge__, __ne__ = _comparison(operator.gt), _comparison(operator.ge), _comparison(operator.ne)
    __hash__ = object.__hash__

    def __neg__(self) -> "PerRun":
        return PerRun(self.name, [-x for x in self.values])

    def __abs__(self) -> "PerRun":
        return PerRun(self.name, [abs(x) for x in self.values])

    def __bool__(self) -> bool:
        return self._agreed(bool, "decides a branch")

    def __float__(self) -> float:
        return self._agreed(float, "is needed as one number")

    def __int__(self) -> int:
        return self._agreed(int, "is needed as one whole number")

    def __round__(self, digits: int | None = None) -> Any:
        return self._agreed(lambda x: round(x, digits), "is needed as one rounded number")

    def __repr__(self) -> str:
        return f"PerRun({self.name!r}, {self.values})"

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.__name__.strip("_"), kwargs or {}
        number = numbers_in([args, kwargs])[0]
        if name not in ELEMENTWISE or "alpha" in kwargs:
            if len(number.values) > 1:
                raise number.refusal(f"is handed to {name} in {_caller()}")
            return function(*of_run(args, 0), **of_run(kwargs, 0))
        if name in CLAMPS:  # which take two numbers or two tensors
            args = [number._beside(x) for x in args]
            kwargs = {key: number._beside(x) for key, x in kwargs.items()}
        return _applied(function, args, kwargs)

    def refusal(self, use: str) -> CannotStack:
        return CannotStack(f"{self.name} {use}", [float(x) for x in self.values])

    def _beside(self, value: Any) -> Any:
        return PerRun(self.name, [value] * len(self.values)) if isinstance(value, Real) else value

    def _agreed(self, convert: Callable[[Any], Any], use: str) -> Any:
        answers = [convert(x) for x in self.values]
        if len(set(answers)) > 1:
            raise CannotStack(f"{self.name} {use} in {_caller()}", answers)
        return answers[0]


def numbers_in(settings: Any) -> list[PerRun]:
    if isinstance(settings, PerRun):
        return [settings]
    return [number for part in parts_of(settings).values() for number in numbers_in(part)]


def with_numbers(settings: Any, change: Callable[[PerRun], Any]) -> Any:
    """Each PerRun inside is replaced. What holds none stays the very same object."""
    if isinstance(settings, PerRun):
        return change(settings)
    parts = parts_of(settings)
    changed = {key: with_numbers(part, change) for key, part in parts.items()}
    return with_parts(settings, {key: part for key, part in changed.items() if part is not parts[key]})


def parts_of(holder: Any) -> dict[Any, Any]:
    if isinstance(holder, BaseModel | dict):
        return dict(holder)
    return dict(enumerate(holder)) if type(holder) in (list, tuple) else {}


def with_parts(holder: Any, parts: dict[Any, Any]) -> Any:
    if not parts:
        return holder
    if isinstance(holder, BaseModel):
        return holder.model_copy(update=parts)
    whole = parts_of(holder) | parts
    return type(holder)(whole if isinstance(holder, dict) else whole.values())


def of_run(settings: Any, run: int) -> Any:
    """A number, or whatever holds numbers, as one run has it."""
    return with_numbers(settings, lambda number: number.values[run])


def same_for_all(number: Any, use: str) -> Any:
    if isinstance(number, PerRun) and len(set(number.values)) > 1:
        raise number.refusal(use)
    return of_run(number, 0)


def along_first_axis(number: Any, like: Tensor) -> Any:
    """For a tensor whose first axis is known to be run, or member × run. A plain number stays as it is."""
    if not isinstance(number, PerRun):
        return number
    values = number.values * (len(like) // len(number.values))
    return torch.tensor(values, dtype=like.dtype, device=like.device).view(len(like), *[1] * (like.dim() - 1))


class Place(NamedTuple):
    file: str
    line: int
    axes: int = 0  # of the tensor that is met there

    def __str__(self) -> str:
        return f"{Path(self.file).name}, line {self.line}"


class RunAxes:
    """Where the runs lie in the tensors that settings meet. To teach it, make an update with one run, whose settings
    hold one value each, and then the same update with the stack."""

    __slots__ = ("alone", "known")

    def __init__(self) -> None:
        self.alone: deque[tuple[Place, torch.Size]] = deque()
        self.known: dict[Place, int] = {}

    def find(self, number: PerRun, shape: torch.Size) -> int:
        place, runs = _caller()._replace(axes=len(shape)), len(number.values)
        if runs == 1:
            self.alone.append((place, shape))
            return 0
        if self.alone:
            self._learn(number, place, shape)
        if place not in self.known or shape[self.known[place]] != runs:
            raise number.refusal(f"is used in {place} in a way that the trial did not meet")
        return self.known[place]

    def _learn(self, number: PerRun, place: Place, shape: torch.Size) -> None:
        place_alone, shape_alone = self.alone.popleft()
        grown = [axis for axis, size in enumerate(shape_alone) if place == place_alone and size != shape[axis]]
        if len(grown) != 1 or shape_alone[grown[0]] != 1 or self.known.setdefault(place, grown[0]) != grown[0]:
            raise number.refusal(f"meets a tensor in {place} in which no one axis counts the jobs")


_axes: ContextVar[RunAxes | None] = ContextVar("run_axes", default=None)


@contextmanager
def lined_up_by(axes: RunAxes | None) -> Iterator[None]:
    """Only in here may a PerRun meet a tensor."""
    token = _axes.set(axes)
    try:
        yield
    finally:
        _axes.reset(token)


def _applied(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    operands = [*args, *kwargs.values()]
    number = max(numbers_in(operands), key=lambda x: len(set(x.values)))
    tensors = [x for x in operands if isinstance(x, Tensor)]
    if not any(x.dim() for x in tensors):  # such as `self.progress`, which all runs share
        runs = range(len(number.values))
        return PerRun(number.name, [function(*of_run(list(args), run), **of_run(kwargs, run)) for run in runs])
    axes = _axes.get()
    if axes is None:
        raise number.refusal(f"meets a tensor outside the update, in {_caller()}")
    shape = torch.broadcast_tensors(*tensors)[0].shape
    sizes = [1] * len(shape)
    sizes[axes.find(number, shape)] = len(number.values)
    like = next((x for x in tensors if x.is_floating_point()), None)
    dtype = torch.get_default_dtype() if like is None else torch.promote_types(like.dtype, torch.float32)

    def lined_up(x: PerRun) -> Tensor:
        if isinstance(x.values[0], Tensor):
            return torch.stack(x.values).to(tensors[0].device, dtype).view(sizes)
        return torch.tensor(x.values, dtype=dtype, device=tensors[0].device).view(sizes)

    return function(*with_numbers(list(args), lined_up), **with_numbers(kwargs, lined_up))


def _caller() -> Place:
    """The line that uses the setting, beneath PyTorch's and lightsac's ways of watching a call."""
    frame: Any = sys._getframe()
    while True:
        module, code = frame.f_globals.get("__name__", ""), frame.f_code
        if module != __name__ and module.partition(".")[0] != "torch" and code.co_name != "__torch_function__":
            return Place(code.co_filename, frame.f_lineno)
        frame = frame.f_back
