"""Encoders that come with weights. A checkpoint holds those, so they are fetched only when a new run starts."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from lightsac.core import blueprint
from lightsac.core.errors import UserError, did_you_mean, require
from lightsac.core.messages import activity


class Pretrained(nn.Module):
    has_weights: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network: Any = network
        self.register_buffer("has_weights", torch.zeros(1))

    def first_weights(self) -> dict[str, Tensor]:
        raise NotImplementedError

    def fetch(self) -> None:
        if not self.has_weights:
            self.network.load_state_dict(self.first_weights())
            self.has_weights.fill_(1)


class Timm(Pretrained):
    """One network for every camera and frame. It gives its last map unpooled, which still says where things are."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, channels: list[list[int]]) -> None:
        """`channels` are those of each camera and frame, for each size."""
        self.name, self.channels = name.removeprefix("timm/"), channels
        timm = require("timm", "timm")
        if self.name.partition(".")[0] not in timm.list_models():  # a prefix such as hf-hub: would need the network
            hint = did_you_mean(self.name, timm.list_models())
            raise UserError(f"net.pretrained={name} is not a model of timm, such as resnet18.a1_in1k.{hint}")
        super().__init__(self._made(pretrained=False).eval())
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(self.network.pretrained_cfg[statistic])[:, None, None])

    def forward(self, pictures: Tensor | list[Tensor]) -> Tensor:
        by_size, features = [pictures] if isinstance(pictures, Tensor) else pictures, []
        for picture, channels in zip(by_size, self.channels, strict=True):
            views = torch.cat([_in_colour(x) for x in picture.split(channels, 1)], 1)
            maps = self.network.forward_features((views.flatten(0, 1) - self.mean) / self.std)
            features.append(maps.unflatten(0, views.shape[:2]).flatten(1))
        return torch.cat(features, 1)

    def train(self, mode: bool = True) -> Self:
        """Batch statistics stay those of pretraining, or acting would differ from learning."""
        return super().train(False)

    def first_weights(self) -> dict[str, Tensor]:
        with activity(f"Fetching the weights of {self.name}"), torch.random.fork_rng(devices=[]):
            return self._made(pretrained=True).state_dict()

    def _made(self, pretrained: bool) -> nn.Module:
        create_model = require("timm", "timm").create_model
        try:
            return create_model(self.name, pretrained=pretrained, num_classes=0)
        except Exception as error:  # the hub's client raises many kinds
            raise UserError(f"net.pretrained={self.name} could not be loaded: {error}") from error


class Given(Pretrained):
    """A copy of the module that a program gave as `net.encoder`."""

    def __init__(self, shape: tuple[int, ...], layers: str) -> None:
        super().__init__(blueprint.rebuilt(layers))
        self.layers = layers
        if layers in blueprint.WEIGHTS:
            self.fetch()

    def forward(self, x: Tensor) -> Tensor:
        try:
            return self.network(x)
        except AttributeError as error:
            raise UserError(f"net.encoder: {error}, in the copy that a checkpoint can hold. {blueprint.FIX}") from error

    def first_weights(self) -> dict[str, Tensor]:
        if self.layers not in blueprint.WEIGHTS:
            raise UserError(
                "net.encoder was given as a module in Python, and a config does not hold its weights. Give the module "
                "again, or start from its run with init_from."
            )
        return blueprint.WEIGHTS[self.layers]


def _in_colour(picture: Tensor) -> Tensor:
    """[batch, view, 3, height, width]. Each channel that is not part of a colour image becomes a grey one."""
    if picture.shape[1] % 3 == 0:
        return picture.unflatten(1, (-1, 3))
    return picture.unsqueeze(2).expand(-1, -1, 3, -1, -1)
