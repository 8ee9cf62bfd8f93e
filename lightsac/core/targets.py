"""Classes and functions that a config, a dataset or a checkpoint names by their import path.

Importing runs a module, and a name may come from anyone's file. So a module that merely lies in the working folder
is imported only if the user has named it: in this process, or earlier on this machine.
"""

import hashlib
import importlib
import importlib.util
import inspect
import os
import site
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, reduce
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from lightsac.core.errors import UserError
from lightsac.core.paths import cache_root

MODULES_VARIABLE = "LIGHTSAC_MODULES"

# A class from a notebook or a function cannot be imported, but this process can still find it.
_classes: WeakValueDictionary[str, type] = WeakValueDictionary()
_allowed: set[Path] = set()
_working_folders = {Path.cwd().resolve()}  # one that is on sys.path stays there after a change of folder
_reading_a_file: ContextVar[bool] = ContextVar("reading_a_file", default=False)


class NotNamed(UserError):
    """A file names a module that the user has not."""


def name_of(kind: type) -> str:
    """For storing. The program has imported the class itself, so later commands may too."""
    name = f"{kind.__module__}.{kind.__qualname__}"
    if _classes.get(name) is not kind:
        _classes[name] = kind
        _allow_module(kind.__module__)
    return name


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("lightsac.")


def allow(typed: Any) -> None:
    """Every module that these settings name may be imported, from now on. Give only what the user wrote."""
    if not _reading_a_file.get():
        for module in _modules_named_in(typed):
            _allow_module(module)


@contextmanager
def from_file() -> Iterator[None]:
    """Inside, `allow` does nothing, so a constructor does not take stored settings for the user's own words."""
    token = _reading_a_file.set(True)
    try:
        yield
    finally:
        _reading_a_file.reset(token)


def require_allowed(module: str, key: str) -> None:
    """Before `module` is imported."""
    if module.endswith(".__main__"):
        raise UserError(f"{key}: importing {module} would run it as a program. Move its content to another module.")
    for named in filter(None, os.environ.get(MODULES_VARIABLE, "").split(",")):
        _allow_module(named.strip())
    found = _loose_file(module)
    if found is None:
        return
    name, file = found
    if name not in sys.modules and file not in _allowed and not _marker(file).exists():
        raise NotNamed(
            f"{key} names the module {module}, and importing it would run {file}, which is not installed and which you "
            f"have never named. If you trust that file, repeat this once with {MODULES_VARIABLE}={name} set in the "
            "environment."
        )
    if not any(Path(entry).resolve() == Path.cwd().resolve() for entry in sys.path):
        sys.path.append(os.getcwd())
        _working_folders.add(Path.cwd().resolve())


def find(name: Any, key: str, base: type | None = None) -> Any:
    """Nothing is called here. With `base`, what is found must be a subclass of it."""
    if not isinstance(name, str) or "." not in name:
        raise UserError(f"{key}._target_ must name something importable, such as my_module.MyClass, not {name!r}.")
    found = _classes.get(name) or _imported(name, key)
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


def _imported(name: str, key: str) -> Any:
    module, _, attribute = name.rpartition(".")
    require_allowed(module, key)
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        local = module == "__main__" or "<locals>" in module
        fix = "Move it to a module of its own" if local else f"Install {module}, or put its folder on PYTHONPATH"
        raise UserError(f"{key}: cannot import {name} ({error}). {fix}.") from error


def _modules_named_in(value: Any, key: str = "id") -> Iterator[str]:
    """By a `_target_`, or by an environment's `module:id`."""
    if isinstance(value, Mapping):
        for inner, part in value.items():
            yield from _modules_named_in(part, inner)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _modules_named_in(part, key)
    elif isinstance(value, str) and key == "_target_":
        yield value.rpartition(".")[0]
    elif isinstance(value, str) and key in ("id", "env") and ":" in value:
        yield value.partition(":")[0]


def _allow_module(module: str) -> None:
    found = _loose_file(module)
    if found is None or found[1] in _allowed:
        return
    file = found[1]
    _allowed.add(file)
    with suppress(OSError):  # then only this process knows
        _marker(file).parent.mkdir(parents=True, exist_ok=True)
        _marker(file).write_bytes(os.fsencode(file))


def _marker(file: Path) -> Path:
    """By its place and not by its content, since people edit their own modules."""
    return cache_root() / "named-modules" / hashlib.sha256(os.fsencode(file)).hexdigest()


def _loose_file(module: str) -> tuple[str, Path] | None:
    """The first module that importing `module` runs, and its file, if that is only importable by where it lies."""
    parts = module.split(".")
    try:
        spec = importlib.util.find_spec(parts[0]) or PathFinder.find_spec(parts[0], [os.getcwd()])
    except (ImportError, ValueError):  # no module has that name, or it is the running program
        return None
    if spec is None or not (spec.has_location or spec.submodule_search_locations):
        return None
    depth, folders = 1, list(spec.submodule_search_locations or ())
    file = Path(spec.origin) if spec.has_location and spec.origin else None
    while file is None and depth < len(parts):  # a folder without __init__.py runs nothing
        file, folders = _file_or_folders(parts[depth], folders)
        depth += 1
    if file is None:
        return None
    root = file.parents[depth if file.name.startswith("__init__.") else depth - 1].resolve()
    return (".".join(parts[:depth]), file.resolve()) if root in _loose_folders() else None


def _file_or_folders(name: str, folders: list[str]) -> tuple[Path | None, list[str]]:
    spec = PathFinder.find_spec(name, folders)
    if spec is not None and spec.origin:
        return Path(spec.origin), []
    return None, [os.path.join(folder, name) for folder in folders]


def _loose_folders() -> set[Path]:
    """The working folder and the script's, unless they are installed or stand on PYTHONPATH by their full path."""
    loose = {Path.cwd().resolve(), *_working_folders}
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    if script:
        loose.add(Path(script).resolve().parent)
    chosen = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *_installed_folders()]
    return loose - {Path(entry).resolve() for entry in chosen if os.path.isabs(entry)}


@cache
def _installed_folders() -> list[str]:
    """With those of editable installs."""
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    for listing in [file for folder in folders for file in Path(folder).glob("*.pth")]:
        folders += listing.read_text(errors="replace").splitlines()
    return folders
