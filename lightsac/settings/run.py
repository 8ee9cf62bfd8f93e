"""Settings of how a run is watched and saved. None of them changes its weights."""

from pydantic import model_validator

from lightsac.settings.options import Count, Number, Options, Positive


class Evaluation(Options):
    every: Count = 5_000
    episodes: Count = 10
    reference: tuple[Number, Number] | None = None  # the returns that score 0 and 100; None: the dataset's

    @model_validator(mode="after")
    def _reference_is_a_range(self) -> "Evaluation":
        if self.reference and self.reference[0] >= self.reference[1]:
            raise ValueError("reference must be [lowest, highest], with lowest below highest")
        return self


class Logging(Options):
    every: Count = 1_000


class Checkpointing(Options):
    seconds: Positive = 300
    every: Count | None = None  # in steps, as well


class Wandb(Options):
    project: str = "lightsac"
    entity: str | None = None
    group: str | None = None  # None: named after the config without its seed
    tags: tuple[str, ...] = ()
    artifact: bool = False  # upload the last checkpoint
    video: bool = False  # film an episode of the last policy
