"""Validated settings: unknown keys, wrong types and values out of range are refused by name."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.targets import name_of


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


def _by_name(value: Any) -> Any:
    """In Python, a class can stand where a config has its import path."""
    if isinstance(value, type):
        return {"_target_": name_of(value)}
    if isinstance(value, str) and "." in value:
        raise ValueError(f"write an import path as {{_target_:{value}}}, with any arguments after it")
    if isinstance(value, Mapping) and isinstance(value.get("_target_"), type):
        return {**value, "_target_": name_of(value["_target_"])}
    return value


Number = Annotated[float, BeforeValidator(_not_a_flag), Field(allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Whole = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=1)]
Layers = Annotated[tuple[Count, ...], Field(min_length=1)]
Target = Annotated[dict[str, Any], BeforeValidator(_by_name)]  # {"_target_": "package.Name", **arguments}


class Options(BaseModel):
    """The string under a field is its description, for the help, the YAML files and the reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True, use_attribute_docstrings=True)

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


def unknown_key(key: str, known: list[str]) -> str:
    return f"Unknown key {key}.{did_you_mean(key.rpartition('.')[2], known)} Known keys there: {', '.join(known)}."


def _explain(model: type[BaseModel], problem: Any, prefix: str) -> str:
    path = [str(part) for part in problem["loc"]]
    # `net` and `rewards` are arguments of an algorithm, and top-level keys of a config.
    outer = [] if not prefix or path[:1] in (["net"], ["rewards"]) else [prefix]
    key = ".".join(outer + path)
    if problem["type"] == "extra_forbidden":
        return unknown_key(key, _keys_beside(model, path))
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
