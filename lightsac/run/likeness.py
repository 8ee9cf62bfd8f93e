"""What tells one Python object from another, in plain data that stays the same from process to process."""

import dis
import functools
import hashlib
import inspect
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from types import CodeType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np

from lightsac.core.secrets import is_secret_name

DEEPEST = 4
NOT_OF_THE_TASK = {"seed", "render_mode", "metadata", "spec"}
WRITING = {"append", "extend", "add", "update"}
_first_seen: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def described(source: Any) -> str:
    """An environment, a function that makes one, a wrapper or a callback: its name, and a hash of its settings."""
    if isinstance(source, type):
        return source.__name__
    if isinstance(source, functools.partial):
        return f"{described(source.func)}({digest(_plain([source.args, source.keywords]))[:8]})"
    if inspect.isfunction(source):
        return f"{source.__name__} {digest(read(source)[0])[:8]}"
    parts = list(layers(source))
    name = getattr(getattr(source, "spec", None), "id", type(parts[-1]).__name__)
    return f"{name} {digest([[type(part).__name__, _settings_of(part)] for part in parts])[:8]}"


def layers(env: Any) -> Iterator[Any]:
    yield env
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield from layers(env.env)
    elif isinstance(env, gym.vector.SyncVectorEnv):
        for copy in env.envs:
            yield from layers(copy)


def is_code(item: Any) -> bool:
    return isinstance(item, ModuleType | type) or inspect.isfunction(item)


def read(item: Any, depth: int = 0) -> tuple[list[Any], list[Any]]:
    """What a class or a function without a file consists of, and the other code that it refers to."""
    if isinstance(item, type):
        parts = [read(method, depth) for method in _methods_of(item)]
        constants = {name: x for name, x in vars(item).items() if not name.startswith("_") and not is_code(x)}
        used = [*item.__bases__, *(x for x in vars(item).values() if isinstance(x, type))]
        used += [other for _, others in parts for other in others]
        return [_plain(constants, depth=depth), [text for text, _ in parts]], used
    function = inspect.unwrap(item)
    codes = list(_code_objects(function.__code__))
    words = {word for code in codes for word in (*code.co_names, *code.co_consts) if isinstance(word, str)}
    outer = [function.__globals__.get(name) for code in codes for name in code.co_names]
    outer += [cell.cell_contents for cell in function.__closure__ or ()]
    values = [x for x in (*outer, *(function.__defaults__ or ())) if x is not None and not is_code(x)]
    if words & WRITING:  # such a list is a log, and no setting
        values = [x for x in values if not isinstance(x, list | dict | set)]
    text = [[code.co_code.hex(), code.co_names, _plain(code.co_consts)] for code in codes]
    return [text, _plain(values, words, depth)], [x for x in outer if is_code(x)]


def _settings_of(thing: Any) -> dict[str, Any]:
    """The attributes that its constructor sets and its running leaves alone. Containers count as they first were."""
    methods = [method for kind in type(thing).__mro__ for method in _methods_of(kind)]
    made = _attributes_set_by([x for x in methods if x.__name__ in ("__init__", "__post_init__")])
    running = _attributes_set_by([x for x in methods if not x.__name__.startswith(("__init", "__post", "set"))])
    attributes = getattr(thing, "__dict__", {})
    names = sorted(name for name in (made - running) & attributes.keys() if name.lstrip("_") not in NOT_OF_THE_TASK)
    found = {name: _plain(attributes[name]) for name in names if not is_secret_name(name)}
    with suppress(TypeError):  # it cannot be a key
        first = _first_seen.setdefault(thing, found)
        return {name: first.get(name) if isinstance(x, list | dict) else x for name, x in found.items()}
    return found


def _plain(value: Any, words: Collection[str] = (), depth: int = 0) -> Any:
    """None for what has no plain form. Of a shared config, only the entries among `words` count."""
    if isinstance(value, bool | int | float | str | bytes | np.generic):
        return repr(value)
    if depth > DEEPEST:
        return None
    if isinstance(value, np.ndarray) and value.dtype != object:
        return [hashlib.sha256(value.tobytes()).hexdigest()[:16]]
    if isinstance(value, list | tuple):
        return [_plain(x, words, depth + 1) for x in value]
    if inspect.isfunction(value):
        return digest(read(value, depth + 1)[0])
    if isinstance(value, Mapping):
        keys = [key for key in value if key in words] or [key for key in value if key not in NOT_OF_THE_TASK]
        return {str(key): _plain(value[key], words, depth + 1) for key in keys if not is_secret_name(str(key))}
    named = {name: x for name, x in getattr(value, "__dict__", {}).items() if name in words}
    return _plain(named, words, depth + 1) if named and not is_code(value) else None


def _methods_of(kind: type) -> list[Any]:
    members = (getattr(x, "fget", getattr(x, "__func__", x)) for x in vars(kind).values())
    return [member for member in members if inspect.isfunction(member)]


def _attributes_set_by(methods: list[Any]) -> set[str]:
    codes = [code for method in methods for code in _code_objects(inspect.unwrap(method).__code__)]
    return {step.argval for code in codes for step in dis.get_instructions(code) if step.opname == "STORE_ATTR"}


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)
