"""The `rewards.` keys."""

from pydantic import model_validator

from lightsac.settings.options import Count, Fraction, Layers, NonNegative, Options, Positive


class Stream(Options):
    strength: NonNegative = 1.0
    """What this stream's reward is multiplied by."""
    gamma: Fraction | None = None
    """Its discount, if that is not `algo.gamma`."""
    ignore_done: bool = False
    """Whether its value goes on after a true ending."""


class LearnedStream(Stream):
    lr: Positive = 3e-4
    """The learning rate of the reward's own model."""
    hidden: Layers = (128, 128)
    """The hidden layers of that model."""
    update_interval: Count = 1
    """The model is trained on one in this many updates."""


class CuriosityStream(LearnedStream):
    ignore_done: bool = True


class GailStream(LearnedStream):
    use_actions: bool = False
    """Whether the discriminator sees actions and endings too."""
    gradient_penalty: NonNegative = 10.0
    """The weight of the discriminator's gradient penalty."""


class Rewards(Options):
    extrinsic: Stream | None = Stream()
    """The environment's reward. `null` turns it off."""
    curiosity: CuriosityStream | None = None
    """A bonus for surprise, which `rewards=curiosity` turns on."""
    gail: GailStream | None = None
    """A reward for resembling the data, which `rewards=gail` turns on."""

    @model_validator(mode="after")
    def _some_stream(self) -> "Rewards":
        if not self.streams():
            raise ValueError("every reward stream is off; keep extrinsic, or add rewards=curiosity or gail")
        return self

    def streams(self) -> dict[str, Stream]:
        return {name: stream for name, stream in self if stream is not None}
