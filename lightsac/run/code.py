"""Which of the user's own code a run is trained with, so that scores of unlike code are never taken for alike."""

import ast
import functools
import hashlib
import importlib
import inspect
import json
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym

from lightsac.core.results import CodeRecord
from lightsac.core.secrets import map_values
from lightsac.core.targets import find, require_allowed
from lightsac.run.config import Config
from lightsac.run.launch import Objects

PLAIN = (bool, int, float, str, bytes, tuple, type(None))
_hashed: WeakKeyDictionary[ModuleType, tuple[Any, str]] = WeakKeyDictionary()


def code_of(config: Config, objects: Objects) -> CodeRecord:
    """Comments, docstrings and layout do not count, and neither do installed packages."""
    hashes: dict[str, str] = {}
    seen: dict[int, Any] = {}
    waiting = [*_named_in(config), *_environment_code(objects.env)]
    waiting += [wrapper for wrappers in objects.wrappers.values() for wrapper in wrappers if callable(wrapper)]
    while waiting:
        item = waiting.pop()
        module = item if isinstance(item, ModuleType) else sys.modules.get(getattr(item, "__module__", None) or "")
        if id(item) in seen or module is None or not _is_the_users(module):
            continue
        seen[id(item)] = item
        if module.__name__ != "__main__" and hasattr(module, "__file__"):
            hashes[module.__name__] = _hash_of_module(module)
            waiting += [x for x in vars(module).values() if _is_code(x)]
        elif item is not module:  # a script or a notebook also holds seeds and plots, so only what is used counts
            name = f"{module.__name__}.{getattr(item, '__qualname__', type(item).__name__)}"
            text, used = _read(item)
            hashes[name] = _digest([hashes.get(name), text])
            waiting += used
    hashes = dict(sorted(hashes.items()))
    return CodeRecord(commit=_commit(hashes), hash=_digest(hashes) if hashes else None, modules=hashes)


def changed_modules(before: CodeRecord | None, now: CodeRecord) -> list[str]:
    if before is None:
        return []
    return [name for name in before.modules | now.modules if before.modules.get(name) != now.modules.get(name)]


def continued(before: CodeRecord | None, now: CodeRecord) -> CodeRecord:
    """A run that goes on with edited code is like no run of the old code, and none of the new."""
    if before is None:
        return now
    combined = _digest([before.hash, now.hash]) if changed_modules(before, now) else before.hash
    return now.model_copy(update={"hash": combined})


def described(source: Any) -> str:
    """An environment, a function that makes one, or a wrapper, in words that stay the same from process to process."""
    if isinstance(source, functools.partial):
        return f"{described(source.func)}({_plain_values([*source.args, *source.keywords.items()])})"
    if inspect.isfunction(source):
        return f"{source.__name__} {_digest(_read(source)[0])[:8]}"
    if isinstance(source, type):
        return source.__name__
    spec = getattr(source, "spec", None)
    layers = [type(layer).__name__ for layer in _layers(source)]
    made_from = [spec.id, spec.max_episode_steps, *spec.kwargs.items()] if spec else []
    return f"{spec.id if spec else layers[-1]} {_digest([layers, _plain_values(made_from)])[:8]}"


def _named_in(config: Config) -> Iterator[Any]:
    targets: list[str] = []
    learning = {key: x for key, x in config.model_dump().items() if key in ("algo", "net", "env", "data")}
    map_values(lambda key, value: targets.append(value) if key.endswith("_target_") else None, learning)
    for target in targets:
        found = find(target, target)
        yield from found.__mro__ if isinstance(found, type) else [found]
    module, _, name = (config.env.id or "").rpartition(":")
    if module:
        require_allowed(module, "env.id")
        yield importlib.import_module(module)
    if name in gym.registry:
        entry_point = gym.registry[name].entry_point
        if isinstance(entry_point, str):
            module, _, attribute = entry_point.partition(":")
            is_built_in = module.startswith("gymnasium.")
            entry_point = None if is_built_in else getattr(importlib.import_module(module), attribute)
        yield entry_point


def _environment_code(source: Any) -> list[Any]:
    if isinstance(source, functools.partial):
        return _environment_code(source.func)
    if source is None or _is_code(source):
        return [source]
    return [type(layer) for layer in _layers(source)]


def _layers(env: Any) -> Iterator[Any]:
    yield env
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield from _layers(env.env)
    elif isinstance(env, gym.vector.SyncVectorEnv):
        yield from _layers(env.envs[0])


def _is_code(item: Any) -> bool:
    return isinstance(item, ModuleType | type) or inspect.isfunction(item)


def _is_the_users(module: ModuleType) -> bool:
    if module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    if file is None or module.__name__.partition(".")[0] == "lightsac":
        return False
    is_installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not is_installed and not Path(file).is_relative_to(sysconfig.get_path("stdlib"))


def _hash_of_module(module: ModuleType) -> str:
    """As it was when it was first trained with. An edit counts once the module is imported or reloaded."""
    spec, known = _hashed.get(module, (None, None))
    if known is None or spec is not module.__spec__:
        known = _hash_of_source(module)
        _hashed[module] = module.__spec__, known
    return known


def _hash_of_source(module: ModuleType) -> str:
    content = Path(str(module.__file__)).read_bytes()
    try:
        syntax = ast.parse(content)
    except (SyntaxError, ValueError):  # an extension module
        return hashlib.sha256(content).hexdigest()[:16]
    return _digest(ast.unparse(_WithoutDocstrings().visit(syntax)))


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def _read(item: Any) -> tuple[list[Any], list[Any]]:
    """What a class or a function without a file consists of, and the other code that it refers to."""
    if isinstance(item, type):
        members = {name: x for name, x in vars(item).items() if not name.startswith(("__", "_abc")) or callable(x)}
        functions = [getattr(x, "fget", getattr(x, "__func__", x)) for x in members.values()]
        parts = [_read(function) for function in functions if inspect.isfunction(function)]
        used = [*item.__bases__, *filter(_is_code, functions), *(x for _, others in parts for x in others)]
        used = [x for x in used if not any(x is function and inspect.isfunction(x) for function in functions)]
        return [_plain_values(members.items()), [text for text, _ in parts]], used
    function = inspect.unwrap(item)
    if not inspect.isfunction(function):
        return [], [type(item)]
    codes = list(_code_objects(function.__code__))
    outer = [function.__globals__.get(name) for code in codes for name in code.co_names]
    outer += [cell.cell_contents for cell in function.__closure__ or ()]
    text = [[code.co_code.hex(), code.co_names, _plain_values(code.co_consts)] for code in codes]
    return [text, _plain_values([*outer, *(function.__defaults__ or ())])], [x for x in outer if _is_code(x)]


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _plain_values(values: Iterable[Any]) -> str:
    def is_plain(value: Any) -> bool:
        return all(map(is_plain, value)) if isinstance(value, tuple) else isinstance(value, PLAIN)

    return ", ".join(repr(value) for value in values if value is not None and is_plain(value))


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def _commit(modules: Iterable[str]) -> str | None:
    """Of the repository that holds the user's modules, or else the working folder."""
    files = [getattr(sys.modules.get(name), "__file__", None) for name in modules]
    folder = next((Path(file).parent for file in files if file), None)
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(
            ["git", "rev-parse", "HEAD"], cwd=folder, stderr=subprocess.DEVNULL, text=True
        ).strip()
    return None
