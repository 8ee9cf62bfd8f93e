"""Validated settings: unknown keys, wrong types and values out of range are refused by name."""

import importlib
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lightsac.core.errors import UserError, did_you_mean


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


Number = Annotated[float, BeforeValidator(_not_a_flag), Field(allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Whole = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=1)]
Target = dict[str, Any]  # {"_target_": "package.Name", **arguments}


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)

    def changed(self, *names: str) -> list[str]:
        """Those of `names` (by default, of all settings) that differ from their defaults."""
        fields = type(self).model_fields
        return [name for name in names or fields if getattr(self, name) != fields[name].default]

    def refuse(self, *names: str, because: str) -> None:
        """An option that would have no effect is an error."""
        if changed := self.changed(*names):
            raise ValueError(f"{changed[0]} has no effect {because}; leave it out")


Model = TypeVar("Model", bound=BaseModel)


def parse(model: type[Model], values: Mapping[str, Any], prefix: str = "") -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        lines = {_explain(model, problem, prefix): None for problem in error.errors()}
        raise UserError("\n".join(lines)) from None


def _explain(model: type[BaseModel], problem: Any, prefix: str) -> str:
    path = [str(part) for part in problem["loc"]]
    # `net` and `rewards` are arguments of an algorithm, and top-level keys of a config.
    outer = [] if not prefix or path[:1] in (["net"], ["rewards"]) else [prefix]
    key = ".".join(outer + path)
    if problem["type"] == "extra_forbidden":
        known = _keys_beside(model, path)
        return f"Unknown key {key}.{did_you_mean(path[-1], known)} Known keys there: {', '.join(known)}."
    if problem["type"] == "missing":
        return f"{key} is required: add {key}=VALUE."
    message = problem["msg"].removeprefix("Value error, ")
    if isinstance(problem["input"], dict):
        return f"{key or 'settings'}: {message}."
    return f"{key}={problem['input']!r}: {message[0].lower()}{message[1:]}."


def _keys_beside(model: Any, path: list[str]) -> list[str]:
    for name in path[:-1]:
        kind = model.model_fields[name].annotation
        model = next((k for k in (kind, *get_args(kind)) if hasattr(k, "model_fields")), model)
    return list(model.model_fields)


def locate(target: Target, key: str, base: type | None = None) -> tuple[Any, dict[str, Any]]:
    """The class or function that `_target_` names, and the arguments beside it."""
    arguments = dict(target)
    name = arguments.pop("_target_", None)
    if not isinstance(name, str) or "." not in name:
        raise UserError(f"{key}._target_ must name something importable, such as my_module.MyClass, not {name!r}.")
    module, _, attribute = name.rpartition(".")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"{key}: cannot import {name} ({error}). Install {module}, or put its folder on PYTHONPATH."
        ) from error
    if base is not None and not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{key}: {name} is not a subclass of {base.__name__}.")
    return found, arguments


def construct(target: Target, key: str, base: type | None, *first: Any, **defaults: Any) -> Any:
    """Call what `_target_` names. Arguments that it rejects are the user's mistake."""
    found, arguments = locate(target, key, base)
    try:
        return found(*first, **defaults | arguments)
    except (TypeError, ValueError) as error:
        raise UserError(f"{key}: {target['_target_']} rejects its arguments {arguments}: {error}") from error
