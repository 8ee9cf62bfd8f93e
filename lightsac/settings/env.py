"""The `env.` keys."""

from typing import Any, Literal

from pydantic import Field

from lightsac.settings.options import Count, Options, Target


class EnvSettings(Options):
    id: str | None = None
    """A Gymnasium id, or `module:id` to import the module that registers it."""
    kwargs: dict[str, Any] = Field(default={})
    """Arguments for `gymnasium.make`."""
    wrappers: tuple[Target, ...] = ()
    """Wrappers that are part of the task, innermost first, each a `_target_` with its arguments."""
    train_wrappers: tuple[Target, ...] = ()
    """Wrappers for training only, outside the others. They never reach a reported return."""
    count: Count = 1
    """How many copies act side by side."""
    batched: bool = False
    """Makes the copies with `gymnasium.make_vec`, so that a batched simulator steps them at once."""
    action_repeat: Count = 1
    """Repeats each action this often. Every count of steps is then in simulator steps."""
    resume: Literal["replay", "restart"] = "replay"
    """A resumed run replays its open episodes while every reading repeats. `restart` never repeats an action."""


class EvalEnvSettings(Options):
    id: str | None = None
    """Another Gymnasium id to evaluate in. It does not get `env.kwargs`."""
    kwargs: dict[str, Any] = Field(default={})
    """Other arguments to evaluate with. Without `eval.env.id`, they go on top of `env.kwargs`."""
    wrappers: tuple[Target, ...] | None = None
    """Other wrappers to evaluate with, in place of `env.wrappers`."""
