"""The intrinsic curiosity module (arXiv:1705.05363): surprise at the next state, in learned features."""

import torch
from torch import Tensor, nn

from lightsac.core.batch import Batch, Metrics, Observation
from lightsac.core.spec import Spec
from lightsac.nets.distribution import ActionDistribution
from lightsac.nets.encoders import Encoder
from lightsac.nets.ensemble import Ensemble
from lightsac.settings.net import Net
from lightsac.settings.rewards import CuriosityStream


class Curiosity(nn.Module):
    def __init__(self, spec: Spec, net: Net, settings: CuriosityStream) -> None:
        super().__init__()
        self.settings, self.sizes = settings, [spec.continuous, *spec.branches]
        self.encoder = Encoder(spec, net)
        features = settings.hidden[-1]
        self.features = Ensemble(1, [self.encoder.width, *settings.hidden], net)
        self.forward_model = Ensemble(1, [features + spec.action_size, 256, features], net)
        self.inverse_model = Ensemble(1, [2 * features, 256, spec.action_size], net)

    def reward(self, steps: Batch) -> Tensor:
        surprise = self._surprise(self._phi(steps.observation), steps.action, self._phi(steps.next_observation))
        return (self.settings.strength * surprise).clamp(max=1)

    def loss(self, steps: Batch, demonstrations: Batch | None) -> Metrics:
        phi, next_phi = self._phi(steps.observation), self._phi(steps.next_observation)
        mean, *logits = self.inverse_model(torch.cat([phi, next_phi], -1))[0].split(self.sizes, -1)
        guess = ActionDistribution(mean, mean, logits, None, squashed=False)
        missed = (mean - steps.action[..., : self.sizes[0]]).square().sum(-1) + guess.cross_entropy(steps.action)
        forward, inverse = steps.mean(self._surprise(phi, steps.action, next_phi)), steps.mean(missed)
        return {
            "loss": 10 * (0.2 * forward + 0.8 * inverse),
            "forward_error": forward,
            "inverse_error": inverse,
        }

    def _phi(self, observation: Observation) -> Tensor:
        return self.features.activation(self.features(self.encoder(observation))[0])

    def _surprise(self, phi: Tensor, action: Tensor, next_phi: Tensor) -> Tensor:
        return (self.forward_model(torch.cat([phi, action], -1))[0] - next_phi).square().sum(-1) / 2
