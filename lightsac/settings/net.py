"""The `net.` keys."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from lightsac.settings.options import Count, Number, Options, Target, Whole


class Net(Options):
    hidden: Annotated[tuple[Count, ...], Field(min_length=1)] = (256, 256)
    activation: Literal["relu", "leaky_relu", "elu", "silu", "tanh"] = "relu"
    init: Literal["fan_in", "glorot"] = "fan_in"
    critic_layer_norm: bool = False
    critic_dropout: Annotated[Number, Field(ge=0, lt=1)] = 0.0
    encoder: Target | None = None
    frames: Count = 1
    memory: Literal["gru", "lstm"] | None = None
    memory_size: Count = 64
    burn_in: Whole = 8
    unroll: Count = 8
    critic_burn_in: Whole | None = None
    critic_unroll: Count | None = None

    @model_validator(mode="after")
    def _memory_settings_need_memory(self) -> "Net":
        if self.memory is None:
            names = ("memory_size", "burn_in", "unroll", "critic_burn_in", "critic_unroll")
            self.refuse(*names, because="without net=gru or net=lstm")
        return self

    def span(self, acts: bool) -> tuple[int, int]:
        """Burn-in and unroll of a policy (`acts`) or of a critic."""
        if acts:
            return self.burn_in, self.unroll
        burn_in = self.burn_in if self.critic_burn_in is None else self.critic_burn_in
        return burn_in, self.critic_unroll or self.unroll
