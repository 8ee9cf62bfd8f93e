"""What a run needs beside its config: how it was started, and any Python objects that it was given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lightsac.core.errors import UserError

HOW_TO_GIVE = {
    "env": "env=...",
    "eval_env": 'eval={"env": ...}',
    "wrappers": 'env={"wrappers": [...]}',
    "train_wrappers": 'env={"train_wrappers": [...]}',
    "callbacks": "callbacks=[...], which may be empty",
}


@dataclass(frozen=True)
class Objects:
    env: Any = None  # an Env, a VectorEnv or a function that makes one
    wrappers: dict[str, Sequence[Any]] = field(default_factory=dict)  # by key, where one of them is a function
    eval_env: Any = None
    data: Any = None  # a data frame, a dict of arrays or a Log
    callbacks: Sequence[Any] = ()
    loggers: Sequence[Any] = ()

    def require(self, described: dict[str, str], run_dir: str) -> None:
        """`described` is a config's `objects`. No file holds them, so a run must be given them again."""
        held = self.given | ({"callbacks"} if self.callbacks else set())
        for key in sorted(described.keys() - held):
            if described[key]:
                raise UserError(
                    f"{run_dir} was given a Python object as its {key} ({described[key]}), which no file holds. Go on "
                    f"in Python, and give it again: lightsac.load_run(...).train({HOW_TO_GIVE[key]})."
                )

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
