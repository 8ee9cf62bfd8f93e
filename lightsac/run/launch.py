"""What a run needs beside its config: how it was started, and any Python objects that it was given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Objects:
    env: Any = None  # an Env, a VectorEnv or a function that makes one
    wrappers: dict[str, Sequence[Any]] = field(default_factory=dict)  # by key, where one of them is a function
    eval_env: Any = None
    data: Any = None  # a data frame, a dict of arrays or a Log
    callbacks: Sequence[Any] = ()
    loggers: Sequence[Any] = ()

    @property
    def given(self) -> set[str]:
        """Of those that make the task, by their keys in the config's `objects`."""
        environments = {"env": self.env, "eval_env": self.eval_env}
        return {*self.wrappers, *(key for key, source in environments.items() if source is not None)}


@dataclass(frozen=True)
class Launch:
    to_go_on: str  # the command or the call that resumes the run
    in_sweep: bool = False
    from_python: bool = False
    objects: Objects = field(default_factory=Objects)
