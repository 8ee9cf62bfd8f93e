"""The `net.` keys."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from lightsac.core.errors import UserError
from lightsac.settings.options import Count, Layers, Number, Options, Positive, Target, Whole

if TYPE_CHECKING:
    from lightsac.core.spec import Spec

Activation = Literal["relu", "leaky_relu", "elu", "silu", "tanh", "gelu"]
Init = Literal["fan_in", "glorot", "orthogonal", "edac"]
LogStd = Literal["clamp", "tanh", "affine", "shared"]
SMALLEST_SHIFTED = 16  # pixels a side. Below that, a pixel is usually a cell of a board


def as_target(encoder: Any) -> Any:
    """In Python, a module can stand where a config has a `_target_`."""
    if isinstance(encoder, type) or not hasattr(encoder, "named_modules"):
        return encoder
    from lightsac.core.blueprint import target_for  # with PyTorch, which a config need not wait for

    return target_for(encoder)


class Net(Options):
    hidden: Layers = (256, 256)
    """The widths of the hidden layers of every network."""
    policy_hidden: Layers | None = None
    """Other widths for the policy."""
    critic_hidden: Layers | None = None
    """Other widths for the Q and V networks."""
    activation: Activation = "relu"
    """The function between two layers."""
    init: Init = "fan_in"
    """How weights outside a trunk start. `fan_in` is PyTorch's way; `edac` adds biases of 0.1 and small outputs."""
    critic_init: Init | None = None
    """Another way for the Q and V networks. `orthogonal` has gain √2, and 0.01 in the last layer."""
    policy_output_gain: Positive | None = None
    """Starts the policy's last layer with Glorot weights of this gain, and no bias."""
    log_std: LogStd = "clamp"
    """How the policy's log SD is kept in its range: clamped, squashed, or clamped after a learned scale and offset.
    `shared` learns one for all states."""
    log_std_range: tuple[Number, Number] = (-20, 2)
    """The lowest and the highest log SD of the policy."""
    critic_layer_norm: bool | Literal["after"] = False
    """Layer normalisation in the Q and V networks, before each activation. `after` puts it after."""
    critic_dropout: Annotated[Number, Field(ge=0, lt=1)] = 0.0
    """The dropout rate in the Q and V networks."""
    trunk: Target | None = None
    """Another body in place of the MLP, named by `net.trunk._target_`."""
    encoder: Annotated[Target | None, BeforeValidator(as_target)] = None
    """A module in front of the body, named by `net.encoder._target_`. Images get a CNN by default."""
    pretrained: str | None = None
    """A pretrained model of timm that reads the images, such as `resnet18.a1_in1k`."""
    freeze_encoder: bool | None = None
    """Whether the encoder keeps its first weights. By default, only that of `pretrained` does."""
    share_encoder: bool | None = None
    """One encoder that the critics train and the policy reads. It is the default for images, except in PPO."""
    augment: Literal["shift", "none"] | None = None
    """`shift` moves the images of each batch at random. It is the default for cameras, except in PPO."""
    shift_pixels: Count | None = None
    """The largest shift. By default it is 4 for every 84 pixels of the shorter side."""
    frames: Count = 1
    """How many consecutive images the networks see."""
    memory: Literal["gru", "lstm"] | None = None
    """A recurrent layer that reads observations and previous actions."""
    memory_size: Count = 64
    """The width of the recurrent layer."""
    burn_in: Whole = 8
    """The steps before a sampled one that only warm the memory."""
    unroll: Count = 8
    """The steps from a sampled one on that carry loss."""
    critic_burn_in: Whole | None = None
    """Another burn-in for the Q and V networks."""
    critic_unroll: Count | None = None
    """Another unroll for the Q and V networks."""

    @model_validator(mode="after")
    def _every_setting_has_an_effect(self) -> "Net":
        if self.memory is None:
            names = ("memory_size", "burn_in", "unroll", "critic_burn_in", "critic_unroll")
            self.refuse(*names, because="without net=gru or net=lstm")
        if self.trunk is not None:
            self._unused("activation", "critic_layer_norm", "critic_dropout", because="in a trunk, which has its own")
        if self.policy_hidden and self.critic_hidden:
            self._unused("hidden", because="beside policy_hidden and critic_hidden")
        if self.encoder:
            self.refuse("pretrained", because="beside net.encoder")
        if self.augment == "none":
            self.refuse("shift_pixels", because="with net.augment=none")
        if self.log_std_range[0] >= self.log_std_range[1]:
            raise ValueError("log_std_range must be [lowest, highest], with lowest below highest")
        return self

    def _unused(self, *names: str, because: str) -> None:
        """A chosen value is refused. An algorithm's own default gives way, so that no config shows an idle value."""
        for name in names:
            if getattr(self, name) != (plain := Net.model_fields[name].default):
                self.refuse(name, because=because)
                self.__dict__[name] = plain

    @property
    def is_frozen(self) -> bool:
        return self.pretrained is not None if self.freeze_encoder is None else self.freeze_encoder

    def for_images(self, spec: "Spec", on_policy: bool) -> dict[str, Any]:
        """The values of the keys that were left open. A shift could change what a board of cells means."""
        if not spec.images:
            return {}
        are_cameras = all(x.brightest == 255 and min(x.image_shape[1:]) >= SMALLEST_SHIFTED for x in spec.images)
        shifts = (are_cameras or self.shift_pixels is not None) and not on_policy
        wanted = {"augment": "shift" if shifts else "none", "share_encoder": not on_policy}
        return {key: value for key, value in wanted.items() if getattr(self, key) is None}

    def require_effect(self, spec: "Spec", on_policy: bool) -> None:
        shifts = ["augment"] if self.augment == "shift" else self.changed("shift_pixels")
        shares = ["share_encoder"] if self.share_encoder else []
        if on_policy and (shifts or shares):
            raise UserError(
                f"net.{[*shifts, *shares][0]} would change the probabilities that an on-policy algorithm compares "
                "with those of its rollout. Leave it out."
            )
        idle = [*shifts, *self.changed("pretrained")]
        if not self.encoder:
            idle += shares + (["freeze_encoder"] if self.freeze_encoder else [])
        if idle and not spec.images:
            raise UserError(f"net.{idle[0]} has no effect, because this task has no images. Leave it out.")

    def layers(self, acts: bool) -> tuple[int, ...]:
        """Of a policy (`acts`) or of a critic."""
        return (self.policy_hidden if acts else self.critic_hidden) or self.hidden

    def span(self, acts: bool) -> tuple[int, int]:
        """Burn-in and unroll of a policy (`acts`) or of a critic."""
        if acts:
            return self.burn_in, self.unroll
        burn_in = self.burn_in if self.critic_burn_in is None else self.critic_burn_in
        return burn_in, self.critic_unroll or self.unroll
