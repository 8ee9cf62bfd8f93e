"""Each key with its default and its description, for the help, the algorithms' YAML files and the reference."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel
from pydantic_core import to_jsonable_python


class Key(NamedTuple):
    name: str
    default: Any
    description: str

    @property
    def typed(self) -> str:
        """The default as it is typed on a command line or in YAML."""
        text = json.dumps(self.default, ensure_ascii=False).replace('"', "")
        return text.replace("e-", ".0e-") if isinstance(self.default, float) and "." not in text else text


def keys_of(model: type[BaseModel], prefix: str = "") -> Iterator[Key]:
    for name, field in model.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        section: Any = next((kind for kind in kinds if hasattr(kind, "model_fields")), None)
        if description := field.description or _inherited_description(model, name):
            if field.is_required():
                default = "???"
            else:
                default = "{}" if isinstance(field.default, BaseModel) else to_jsonable_python(field.default)
            yield Key(prefix + name, default, " ".join(description.split()))
        if section is not None:
            yield from keys_of(section, f"{prefix}{name}.")


def _inherited_description(model: type[BaseModel], name: str) -> str | None:
    """A subclass that changes only a default does not repeat what the setting means."""
    fields = (getattr(parent, "model_fields", {}).get(name) for parent in model.__mro__[1:-2])
    return next((field.description for field in fields if field and field.description), None)
