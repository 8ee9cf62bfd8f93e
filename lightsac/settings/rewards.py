"""The `rewards.` keys."""

from typing import Annotated

from pydantic import Field, model_validator

from lightsac.settings.options import Count, Fraction, NonNegative, Options, Positive


class Stream(Options):
    strength: NonNegative = 1.0
    gamma: Fraction | None = None  # None: the algorithm's
    ignore_done: bool = False


class LearnedStream(Stream):
    lr: Positive = 3e-4
    hidden: Annotated[tuple[Count, ...], Field(min_length=1)] = (128, 128)
    update_interval: Count = 1  # in updates of the algorithm


class CuriosityStream(LearnedStream):
    ignore_done: bool = True


class GailStream(LearnedStream):
    use_actions: bool = False
    gradient_penalty: NonNegative = 10.0


class Rewards(Options):
    extrinsic: Stream | None = Stream()
    curiosity: CuriosityStream | None = None
    gail: GailStream | None = None

    @model_validator(mode="after")
    def _some_stream(self) -> "Rewards":
        if not self.streams():
            raise ValueError("every reward stream is off; keep extrinsic, or add rewards=curiosity or gail")
        return self

    def streams(self) -> dict[str, Stream]:
        return {name: stream for name, stream in self if stream is not None}
