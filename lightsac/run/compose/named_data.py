"""The data that an experiment's YAML names. Only its `data` and `env.id` are read, and nothing is imported."""

import math
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.datasets.log import Log
from lightsac.datasets.sources.lookup import is_table, load_log
from lightsac.run.compose.arguments import names_in
from lightsac.settings.data import FileSettings, PartSettings
from lightsac.settings.options import parse

MOST_VALUES = 100_000
_OF_TRAINING = ("_target_", "mix", "holdout")


@dataclass
class NamedData:
    name: Any  # a path, an id or a short name, or a list of them
    settings: dict[str, Any] = field(default_factory=dict)
    env_id: str | None = None

    @property
    def is_a_file(self) -> bool:
        return isinstance(self.name, str) and is_table(self.name)

    def file_settings(self) -> FileSettings:
        reading = {key: value for key, value in self.settings.items() if key not in PartSettings.model_fields}
        return parse(FileSettings, reading | {"path": self.name}, "data")

    def read(self, only_looking: bool = False) -> Log:
        """With `only_looking`, what would stop training until the user decides it is only a warning."""
        from lightsac.datasets.sources import file

        task = None
        if self.env_id:
            from lightsac.envs.factory import EnvFactory  # with PyTorch

            task = EnvFactory(self.env_id)
        spaces = task.spaces if task else None
        if self.is_a_file:
            part = {key: value for key, value in self.settings.items() if key in PartSettings.model_fields}
            log = load_log(file.read(self.file_settings(), spaces, only_looking), **part)
        else:
            log = load_log(self.name, spaces, **self.settings)
        if task:
            spec = Spec.from_spaces(log.observation_space, log.action_space).resized_from(log.full_sizes)
            spec.require_same(task.spec, log.id, str(self.env_id), "Check env.id.")
            log.env = self.env_id
        return log


def read_log(name: str) -> Log:
    """From a file, a folder, an id, a list of them in brackets, or an experiment's YAML."""
    return named_data(name).read()


def named_data(name: str) -> NamedData:
    if Path(name).suffix.lower() not in (".yaml", ".yml"):
        return NamedData(names_in(name) or name)
    data, env = _sections(name)
    settings = {key: value for key, value in data.items() if key not in _OF_TRAINING and value != "???"}
    source = settings.pop("path", None) or settings.pop("id", None)
    names = source if isinstance(source, list) else [source]
    if not all(isinstance(one, str) for one in names):
        raise UserError(f"{name} names no log. It needs a data.path or a data.id, or a list of them.")
    return NamedData(source, settings, env.get("id"))


def _sections(name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    try:
        text = Path(name).read_text(encoding="utf-8")
        if _size(yaml.compose(text, yaml.SafeLoader)) > MOST_VALUES:
            raise ValueError(f"its aliases and references could make more than {MOST_VALUES:,} values, the limit")
        config: Any = OmegaConf.create(text)
        sections: list[Any] = []
        for key in ("data", "env"):
            section = config.get(key) if OmegaConf.is_dict(config) else None
            sections.append(section if OmegaConf.is_dict(section) else OmegaConf.create())
        path: Any = OmegaConf.to_container(sections[0]).get("path")  # type: ignore[union-attr]
        is_literal = isinstance(path, str) and Path(path).expanduser().exists()  # though it may hold ${...}
        if is_literal:
            del sections[0]["path"]
        data, env = (OmegaConf.to_container(section, resolve=True) for section in sections)
    except (OSError, ValueError, RecursionError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"{name} cannot be read: {' '.join(str(error).split())}") from error
    return data | {"path": path} if is_literal else data, env  # type: ignore[operator, return-value]


def _size(root: yaml.Node | None) -> int:
    """No fewer values than the document has once its aliases and its ${...} are written out."""
    references: list[int] = []  # of each text and each container: any of them may lead to the next

    @cache
    def size(node: yaml.Node) -> int:
        if isinstance(node, yaml.ScalarNode):
            references.append(node.value.count("${"))
            return 1
        parts = [part for _, part in node.value] if isinstance(node, yaml.MappingNode) else node.value
        references.append(sum(isinstance(part, yaml.ScalarNode) and "${" in part.value for part in parts))
        return 1 + sum(map(size, parts))

    return max(size(root), math.prod(filter(None, references))) if root else 0
