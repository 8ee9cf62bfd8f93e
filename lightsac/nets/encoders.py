"""From an observation to features: a CNN, a pretrained network or the user's own module, then optional memory."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from lightsac.core.batch import Carry, Observation
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.core.targets import construct
from lightsac.nets.batch_norm import in_mode
from lightsac.nets.layers import output_width
from lightsac.nets.memory import Memory
from lightsac.nets.pictures import pictures
from lightsac.nets.pretrained import Timm
from lightsac.settings.net import Net

FEATURES = 128  # of images, after the projection
PROJECTION = 3  # layers


class Projected(nn.Sequential):
    """Layers that read images, which networks can share, and then a projection that is each network's own."""


class EachSize(nn.ModuleList):
    def forward(self, pictures: list[Tensor]) -> Tensor:
        return torch.cat([layer(picture) for layer, picture in zip(self, pictures, strict=True)], 1)


def convolutions(shape: tuple[int, ...]) -> nn.Sequential:
    """Mnih et al.'s layers for images of 36 pixels or more, and smaller kernels below that."""
    channels, *size = shape
    stages = [(32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)] if min(size) >= 36 else [(16, 3, 2, 1), (32, 3, 2, 1)]
    layers: list[nn.Module] = []
    for width, kernel, stride, padding in stages:
        layers += [nn.Conv2d(channels, width, kernel, stride, padding), nn.ReLU(inplace=True)]
        channels = width
    return nn.Sequential(*layers, nn.Flatten())


class Encoder(nn.Module):
    """The body reads the images if there are any, and the vector otherwise."""

    bookkeeping = frozenset({"cameras"})

    def __init__(self, spec: Spec, net: Net, acts: bool = False) -> None:
        super().__init__()
        if net.frames > 1 and not spec.images:
            raise UserError("net.frames stacks images, and this task has none. For memory, use net=gru.")
        self.cameras = Spec(spec.images, ())
        self.body, self.width = _body(spec, net)
        self.shared: Callable[[Observation, bool], Tensor] | None = None  # in place of the front: see algos/sharing.py
        self.trains_shared = False
        if net.is_frozen:
            for layer in self.front():
                layer.requires_grad_(False).eval()
        self.memory = Memory(self.width, spec.action_size, net, acts) if net.memory else None
        self.width += net.memory_size if net.memory else 0

    def forward(self, observation: Observation) -> Tensor:
        features = self.embed(observation)
        if self.memory is None:
            return features
        if isinstance(observation.history, Carry):
            return self.memory.step(features, observation.history)
        return self.memory(features, observation.history)

    def embed(self, observation: Observation) -> Tensor:
        vector = observation.vector
        if self.body is None:
            return vector
        if self.shared is None:
            features = self.body(self.inputs(observation))
        else:
            features = self.shared(observation, self.trains_shared)
            for layer in self.projection():
                features = layer(features)
        features = features.unflatten(0, vector.shape[:-1]).to(vector.dtype)
        return features if observation.image is None else torch.cat([features, vector], -1)

    def inputs(self, observation: Observation, channels_last: bool = False) -> Tensor | list[Tensor]:
        """Of the body."""
        if observation.image is None:
            return observation.vector.flatten(0, -2)
        by_size = pictures(self.cameras, observation.image, observation.vector.dtype, channels_last)
        return by_size[0] if len(by_size) == 1 else by_size

    def front(self) -> list[nn.Module]:
        """The body without its projection. A user's module has none."""
        if isinstance(self.body, Projected):
            return list(self.body)[:-PROJECTION]
        return [] if self.body is None else [self.body]

    def projection(self) -> list[nn.Module]:
        return list(self.body)[-PROJECTION:] if isinstance(self.body, Projected) else []


def _body(spec: Spec, net: Net) -> tuple[nn.Module | None, int]:
    """With the width of all features."""
    if not spec.images:
        if not net.encoder:
            return None, spec.vector_size
        body = construct(net.encoder, "net.encoder", nn.Module, (spec.vector_size,))
        return body, output_width(body, (2, spec.vector_size), "net.encoder")
    channels = [[part.image_shape[0] for part in parts] * net.frames for parts in spec.images_by_size.values()]
    shapes = [(sum(counts), *size) for counts, size in zip(channels, spec.images_by_size, strict=True)]
    if net.encoder:
        own = [construct(net.encoder, "net.encoder", nn.Module, shape) for shape in shapes]
        width = sum(output_width(x, (2, *shape), "net.encoder") for x, shape in zip(own, shapes, strict=True))
        return own[0] if len(own) == 1 else EachSize(own), width + spec.vector_size
    if net.pretrained:
        front = nn.Sequential(Timm(net.pretrained, channels))
    elif len(shapes) == 1:
        front = convolutions(shapes[0])
    else:
        front = nn.Sequential(EachSize(map(convolutions, shapes)))
    blank = [torch.zeros(1, *shape) for shape in shapes]
    try:
        with torch.no_grad(), in_mode(front, training=False):
            width = front(blank[0] if len(blank) == 1 else blank).shape[1]
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"net.pretrained={net.pretrained} cannot read images of {shapes}: {error}") from error
    body = Projected(*front, nn.Linear(width, FEATURES), nn.LayerNorm(FEATURES), nn.Tanh())
    return body, FEATURES + spec.vector_size
