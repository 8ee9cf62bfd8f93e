"""The keys of how a run is scored, logged and saved. None of them changes its weights."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, model_validator

from lightsac.settings.env import EvalEnvSettings
from lightsac.settings.options import Count, Number, Options, Positive, Whole


def _an_id_alone(value: Any) -> Any:
    return {"id": value} if isinstance(value, str) else value


class EvalSettings(Options):
    every: Count = 5_000
    """The steps between two evaluations. There is also one at the end."""
    episodes: Whole = 10
    """The greedy episodes of one evaluation. With 0, no second environment is opened."""
    max_steps: Count = 100_000
    """An evaluation episode is cut after this many actions, with a notice."""
    reference: tuple[Number, Number] | None = None
    """The returns with normalised scores of 0 and 100, if they are not the dataset's."""
    env: Annotated[EvalEnvSettings | None, BeforeValidator(_an_id_alone)] = None
    """Another task to evaluate in."""

    @model_validator(mode="after")
    def _consistent(self) -> "EvalSettings":
        if self.reference and self.reference[0] >= self.reference[1]:
            raise ValueError("reference must be [lowest, highest], with lowest below highest")
        if not self.episodes:
            self.refuse("max_steps", "reference", "env", because="with episodes=0")
        return self


class LogSettings(Options):
    every: Count = 1_000
    """The steps for each row of metrics. Losses are means since the last row."""


class CheckpointSettings(Options):
    seconds: Positive = 300
    """The seconds between two saves."""
    every: Count | None = None
    """Also saves every so many steps."""
    keep: Whole = 0
    """Also keeps the weights of this many of the latest evaluations."""


def _a_project_name(name: str) -> str:
    if wrong := set(name) & set("/\\#?%:"):
        raise ValueError(f"W&B allows no {min(wrong)!r} in a project's name. Give a team as wandb.entity")
    return name


class WandbSettings(Options):
    project: Annotated[str, AfterValidator(_a_project_name)] = "lightsac"
    """The W&B project."""
    entity: str | None = None
    """The W&B team, if it is not your account's."""
    group: str | None = None
    """The W&B group. By default it is named after the config without its seed."""
    tags: tuple[str, ...] = ()
    """Tags for the W&B run."""
    artifact: bool = False
    """Uploads the last checkpoint."""
    video: bool = False
    """Films an episode of the last policy. It needs the `video` extra."""
