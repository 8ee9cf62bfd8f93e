"""One encoder for all of an algorithm's networks, which only its critics train (arXiv:1910.01741).

Its layers lie in the policy, so a policy is loaded, exported and continued in the same way whether it shared or not.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from lightsac.core.batch import Observation
from lightsac.engine.descent import Trainable
from lightsac.nets.encoders import PROJECTION, Encoder, Projected
from lightsac.nets.heads import Critic


class SharedEncoder:
    """The front of the policy's encoder, as every network calls it. In an update, it encodes each tensor once."""

    def __init__(self, holder: Encoder) -> None:
        self.holder = holder
        self.encoded: list[tuple[Tensor, Tensor]] | None = None  # in an update: inputs, and their features
        self.is_learning = False

    def __call__(self, observation: Observation, for_the_critic: bool) -> Tensor:
        if self.encoded is None:
            return self._encode(observation)
        key = observation.vector if observation.image is None else observation.image
        learns = for_the_critic and self.is_learning and torch.is_grad_enabled() and bool(self.weights())
        features = next((x for seen, x in self.encoded if seen is key and (x.requires_grad or not learns)), None)
        if features is None:
            with torch.set_grad_enabled(learns):
                features = self._encode(observation)
            self.encoded.append((key, features))
        return features if learns else features.detach()

    def weights(self) -> list[nn.Parameter]:
        """Those that are not frozen."""
        return [x for layer in self.holder.front() for x in layer.parameters() if x.requires_grad]

    def tensors(self) -> list[Tensor]:
        return [x for layer in self.holder.front() for x in (*layer.parameters(), *layer.buffers())]

    @contextmanager
    def updating(self, observation: Observation) -> Iterator[None]:
        """Some methods step the policy first, so the features that the critics will train are computed beforehand."""
        self.encoded, self.is_learning = [], True
        try:
            self(observation, for_the_critic=True)
            self.is_learning = False
            yield
        finally:
            self.encoded, self.is_learning = None, False

    @contextmanager
    def learning(self) -> Iterator[None]:
        self.is_learning = True
        try:
            yield
        finally:
            self.is_learning = False
        if self.encoded:  # their gradients have been used up
            self.encoded = [(key, features.detach()) for key, features in self.encoded]

    @contextmanager
    def resting(self) -> Iterator[None]:
        """A step of the policy then leaves these layers out."""
        weights = self.weights()
        for weight in weights:
            weight.requires_grad = False
        try:
            yield
        finally:
            for weight in weights:
                weight.requires_grad = True

    def _encode(self, observation: Observation) -> Tensor:
        # Faster for large batches. A user's module may rely on the usual layout.
        channels_last = self.encoded is not None and isinstance(self.holder.body, Projected)
        features = self.holder.inputs(observation, channels_last)
        for layer in self.holder.front():
            features = layer(features)
        assert isinstance(features, Tensor)
        return features


class Sharing:
    """Which of a model's networks read the policy's encoder, and which one trains it."""

    def __init__(self, holder: Encoder, readers: list[Encoder], teacher: nn.Module) -> None:
        self.encoder, self.teacher = SharedEncoder(holder), teacher
        holder.shared = self.encoder
        for reader in readers:
            reader.shared, reader.trains_shared = self.encoder, reader in _encoders(teacher)
            reader.body = reader.body[-PROJECTION:] if isinstance(reader.body, Projected) else nn.Identity()

    @classmethod
    def among(cls, policy: nn.Module, networks: dict[str, nn.Module]) -> "Sharing | None":
        """None where there is no critic with an encoder like the policy's, as in cloning."""
        holder = next(_encoders(policy), None)
        if holder is None:
            return None
        others = dict.fromkeys(x for network in networks.values() for x in _encoders(network) if x is not holder)
        readers = [x for x in others if x.body is not holder.body and repr(x.body) == repr(holder.body)]
        for name, network in sorted(networks.items(), key=lambda item: item[0] != "critic"):
            learns = any(x.requires_grad for x in network.parameters())
            is_critic = name == "critic" or isinstance(network, Critic)
            if is_critic and learns and any(x in readers for x in _encoders(network)):
                return cls(holder, readers, network)
        return None

    def trained_with(self, network: Trainable, weights: list[nn.Parameter]) -> list[nn.Parameter]:
        """What the optimiser of a network with these `weights` holds."""
        shared = self.encoder.weights()
        own = [x for x in weights if not any(x is weight for weight in shared)]
        return own + shared if network is self.teacher else own

    @contextmanager
    def step_of(self, network: Trainable) -> Iterator[Trainable]:
        """What a step of `network` trains."""
        parts = [network] if isinstance(network, nn.Module | nn.Parameter) else list(network)
        if not any(part is self.teacher for part in parts):
            with self.encoder.resting():
                yield network
            return
        with self.encoder.learning():
            yield [*parts, *self.encoder.holder.front()]


def _encoders(network: nn.Module) -> Iterator[Encoder]:
    return (x for x in network.modules() if isinstance(x, Encoder) and x.body is not None)
