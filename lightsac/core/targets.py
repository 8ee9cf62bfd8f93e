"""Classes and functions that a config or a checkpoint names by their import path."""

import importlib
import inspect
from functools import reduce
from typing import Any
from weakref import WeakValueDictionary

from lightsac.core.errors import UserError

# A class from a notebook or a function cannot be imported, but this process can still find it.
_named: WeakValueDictionary[str, type] = WeakValueDictionary()


def name_of(kind: type) -> str:
    name = f"{kind.__module__}.{kind.__qualname__}"
    _named[name] = kind
    return name


def find(name: Any, key: str, base: type | None = None) -> Any:
    """Nothing is called here. With `base`, what is found must be a subclass of it."""
    if not isinstance(name, str) or "." not in name:
        raise UserError(f"{key}._target_ must name something importable, such as my_module.MyClass, not {name!r}.")
    module, _, attribute = name.rpartition(".")
    if module.endswith(".__main__"):
        raise UserError(f"{key}: importing {module} would run it as a program. Move {attribute} to another module.")
    try:
        found = _named.get(name) or getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        local = module == "__main__" or "<locals>" in module
        fix = "Move it to a module of its own" if local else f"Install {module}, or put its folder on PYTHONPATH"
        raise UserError(f"{key}: cannot import {name} ({error}). {fix}.") from error
    if base is not None and not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{key}: {name} is not a subclass of {base.__name__}.")
    return found


def returns(function: Any, kind: type) -> bool:
    """By its annotation, which is not evaluated."""
    said = function.__annotations__.get("return") if inspect.isfunction(function) else None
    if not isinstance(said, str):
        return said is kind
    first, *rest = said.split(".")
    return reduce(lambda found, name: getattr(found, name, None), rest, function.__globals__.get(first)) is kind


def locate(target: dict[str, Any], key: str, base: type | None = None) -> tuple[Any, dict[str, Any]]:
    """The class or function that `_target_` names, and the arguments beside it."""
    arguments = dict(target)
    return find(arguments.pop("_target_", None), key, base), arguments


def construct(target: dict[str, Any], key: str, base: type | None, /, *first: Any, **defaults: Any) -> Any:
    """Call what `_target_` names. Arguments that it rejects are the user's mistake."""
    found, arguments = locate(target, key, base)
    try:
        return found(*first, **defaults | arguments)
    except UserError:
        raise
    except (TypeError, ValueError) as error:
        raise UserError(f"{key}: {target['_target_']} rejects its arguments {arguments}: {error}") from error
