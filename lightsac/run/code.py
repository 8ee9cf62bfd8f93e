"""Which of the user's own code a run is trained with, so that scores of unlike code are never taken for alike."""

import ast
import functools
import hashlib
import importlib
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
from lightning import Callback

from lightsac.core.results import CodeRecord
from lightsac.core.secrets import map_values
from lightsac.core.targets import find, require_allowed
from lightsac.run.config import Config
from lightsac.run.launch import Objects
from lightsac.run.likeness import described, digest, is_code, layers, read

_hashed: WeakKeyDictionary[ModuleType, tuple[Any, str]] = WeakKeyDictionary()


def code_of(config: Config, objects: Objects) -> CodeRecord:
    """Comments, docstrings and layout do not count, and neither do installed packages."""
    hashes: dict[str, str] = {}
    seen: dict[int, Any] = {}
    waiting = [*_named_in(config), *_environment_code(objects.env)]
    waiting += [wrapper for wrappers in objects.wrappers.values() for wrapper in wrappers if callable(wrapper)]
    for name, (kind, settings) in _callbacks(config, objects).items():
        if _is_the_users(sys.modules[kind.__module__]):  # it may change rates or weights
            hashes[f"callbacks.{name}"] = digest(settings)
            waiting += kind.__mro__
    while waiting:
        item = waiting.pop()
        module = item if isinstance(item, ModuleType) else sys.modules.get(getattr(item, "__module__", None) or "")
        if id(item) in seen or module is None or not _is_the_users(module):
            continue
        seen[id(item)] = item
        if module.__name__ != "__main__" and hasattr(module, "__file__"):
            hashes[module.__name__] = _hash_of_module(module)
            waiting += [x for x in vars(module).values() if is_code(x)]
        elif item is not module:  # a script or a notebook also holds seeds and plots, so only what is used counts
            name = f"{module.__name__}.{getattr(item, '__qualname__', type(item).__name__)}"
            text, used = read(item)
            hashes[name] = digest([hashes.get(name), text])
            waiting += used
    hashes = dict(sorted(hashes.items()))
    return CodeRecord(commit=_commit(hashes), hash=digest(hashes) if hashes else None, modules=hashes)


def changed_modules(before: CodeRecord | None, now: CodeRecord) -> list[str]:
    if before is None:
        return []
    return [name for name in before.modules | now.modules if before.modules.get(name) != now.modules.get(name)]


def continued(before: CodeRecord | None, now: CodeRecord) -> CodeRecord:
    """A run that goes on with edited code is like no run of the old code, and none of the new."""
    if before is None:
        return now
    combined = digest([before.hash, now.hash]) if changed_modules(before, now) else before.hash
    return now.model_copy(update={"hash": combined})


def _callbacks(config: Config, objects: Objects) -> dict[str, tuple[type, Any]]:
    found = {type(callback).__name__: (type(callback), described(callback)) for callback in objects.callbacks}
    for name, target in config.plain()["callbacks"].items():
        if target is not None:
            found[name] = find(target.get("_target_"), f"callbacks.{name}", Callback), target
    return found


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
    if source is None or is_code(source):
        return [source]
    return [type(layer) for layer in layers(source)]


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
    return digest(ast.unparse(_WithoutDocstrings().visit(syntax)))


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def _commit(modules: Iterable[str]) -> str | None:
    """Of the repository that holds the user's modules, or else the working folder."""
    files = [getattr(sys.modules.get(name), "__file__", None) for name in modules]
    folder = next((Path(file).parent for file in files if file), None)
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(
            ["git", "rev-parse", "HEAD"], cwd=folder, stderr=subprocess.DEVNULL, text=True
        ).strip()
    return None
