"""Generative adversarial imitation (arXiv:1606.03476): reward for being mistaken for the demonstrations."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightsac.core import randomness
from lightsac.core.batch import Batch, Metrics
from lightsac.core.spec import Spec
from lightsac.nets.encoders import Encoder
from lightsac.nets.ensemble import Ensemble
from lightsac.settings.net import Net
from lightsac.settings.rewards import GailStream


class Gail(nn.Module):
    def __init__(self, spec: Spec, net: Net, settings: GailStream) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = Encoder(spec, net)
        inputs = self.encoder.width + (spec.action_size + 1) * settings.use_actions
        self.discriminator = Ensemble(1, [inputs, *settings.hidden, 1], net)

    def reward(self, steps: Batch) -> Tensor:
        expert_like = self._logit(self._inputs(steps)).sigmoid()
        return -self.settings.strength * (1 - (1 - 1e-7) * expert_like).log()

    def loss(self, steps: Batch, demonstrations: Batch | None) -> Metrics:
        assert demonstrations is not None
        agent, expert = self._inputs(steps), self._inputs(demonstrations)
        agent_logit, expert_logit = self._logit(agent), self._logit(expert)
        confusion = steps.mean(F.softplus(-expert_logit) + F.softplus(agent_logit))
        blend = torch.lerp(agent, expert, randomness.uniform(agent.shape, agent)).detach().requires_grad_()
        (slope,) = torch.autograd.grad(self._logit(blend).sigmoid().sum(), blend, create_graph=True)
        penalty = steps.mean(((slope.square().sum(-1) + 1e-12).sqrt() - 1).square())
        return {
            "loss": confusion + self.settings.gradient_penalty * penalty,
            "agent_score": steps.mean(agent_logit.detach().sigmoid()),
            "expert_score": steps.mean(expert_logit.detach().sigmoid()),
        }

    def _inputs(self, steps: Batch) -> Tensor:
        features = self.encoder(steps.observation)
        if not self.settings.use_actions:
            return features
        return torch.cat([features, steps.action.clamp(-1, 1), (steps.discount == 0).to(features.dtype)], -1)

    def _logit(self, inputs: Tensor) -> Tensor:
        return self.discriminator(inputs)[0, ..., 0]
