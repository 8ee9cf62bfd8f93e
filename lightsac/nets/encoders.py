"""From an observation to features: a CNN or the user's own module, then optional memory."""

import torch
from torch import Tensor, nn

from lightsac.core.batch import Carry, Observation
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.core.targets import construct
from lightsac.nets.layers import output_width
from lightsac.nets.memory import Memory
from lightsac.settings.net import Net


def convolutional(shape: tuple[int, ...], features: int = 128) -> nn.Module:
    """Mnih et al.'s layers for images of 36 pixels or more, and smaller kernels below that."""
    channels, *size = shape
    stages = [(32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)] if min(size) >= 36 else [(16, 3, 2, 1), (32, 3, 2, 1)]
    layers: list[nn.Module] = []
    for width, kernel, stride, padding in stages:
        layers += [nn.Conv2d(channels, width, kernel, stride, padding), nn.ReLU(inplace=True)]
        channels, size = width, [(side + 2 * padding - kernel) // stride + 1 for side in size]
    flat = channels * size[0] * size[1]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(flat, features), nn.LayerNorm(features), nn.Tanh())


class Encoder(nn.Module):
    """The body reads the images if there are any, and the vector otherwise."""

    brightest: Tensor

    def __init__(self, spec: Spec, net: Net, acts: bool = False) -> None:
        super().__init__()
        if net.frames > 1 and not spec.images:
            raise UserError("net.frames stacks images, and this task has none. For memory, use net=gru.")
        shape = (spec.vector_size,)
        if spec.images:
            shape = (spec.image_shape[0] * net.frames, *spec.image_shape[1:])  # type: ignore[assignment]
        self.body: nn.Module | None = convolutional(shape) if spec.images and not net.encoder else None
        if net.encoder:
            self.body = construct(net.encoder, "net.encoder", nn.Module, shape)
        self.width = spec.vector_size
        if spec.images:
            brightest = [float(part.brightest) for part in spec.images for _ in range(part.image_shape[0])]
            self.register_buffer("brightest", torch.tensor(brightest * net.frames)[:, None, None], persistent=False)
        if self.body is not None:
            self.width = output_width(self.body, (2, *shape), "net.encoder") + (spec.vector_size if spec.images else 0)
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
        vector, image = observation.vector, observation.image
        if self.body is None:
            return vector
        inputs = vector.flatten(0, -2) if image is None else image.flatten(0, -4).to(vector.dtype) / self.brightest
        features = self.body(inputs).unflatten(0, vector.shape[:-1]).to(vector.dtype)
        return features if image is None else torch.cat([features, vector], -1)
