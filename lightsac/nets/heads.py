"""Policy, Q and V networks."""

import copy
import math
from typing import Literal, TypeVar

import torch
from torch import Tensor, nn

from lightsac.core.batch import Observation
from lightsac.core.spec import Spec
from lightsac.nets.distribution import ILLEGAL, ActionDistribution
from lightsac.nets.encoders import Encoder
from lightsac.nets.layers import Ensemble
from lightsac.settings.net import Net

# squashed: tanh of a Gaussian (SAC). plain: a Gaussian (PPO). bounded: a Gaussian around tanh of the mean,
# with one learned spread for all states (IQL). deterministic: tanh of the mean (BC, TD3+BC).
Form = Literal["squashed", "plain", "bounded", "deterministic"]


class Policy(nn.Module):
    def __init__(self, spec: Spec, net: Net, form: Form = "squashed") -> None:
        super().__init__()
        self.form = form
        self.sizes = [
            spec.continuous,
            spec.continuous if form in ("squashed", "plain") else 0,
            *spec.branches,
        ]
        self.encoder = Encoder(spec, net, acts=True)
        sizes = [self.encoder.width, *net.hidden, sum(self.sizes)]
        self.mlp = Ensemble(1, sizes, net, output_gain=0.01 if form == "plain" else None)
        if form == "bounded":
            self.spread = nn.Parameter(torch.zeros(1, 1, spec.continuous))

    def forward(self, observation: Observation) -> ActionDistribution:
        return self.given(self.encoder(observation), observation.legal)

    def given(self, features: Tensor, legal: Tensor | None) -> ActionDistribution:
        mean, spread, *logits = self.mlp(features).squeeze(0).split(self.sizes, -1)
        if self.form == "squashed":
            log_std = spread.clamp(-20, 2)
        elif self.form == "plain":
            log_std = (spread / 2).clamp(-20, 2)  # the head gives the log-variance
        elif self.form == "bounded":
            mean, log_std = mean.tanh(), (-5 + 7 * self.spread.sigmoid()).expand_as(mean)
        else:
            mean, log_std = mean.tanh(), torch.full_like(mean, math.log(0.1))  # noise only when exploring
        return ActionDistribution(mean, log_std, logits, legal, self.form == "squashed")


class Critic(nn.Module):
    """An ensemble of Q networks. Each reads the continuous part of an action and has one output per choice."""

    def __init__(self, spec: Spec, net: Net, members: int = 2, streams: int = 1) -> None:
        super().__init__()
        self.continuous, self.branches, self.streams = spec.continuous, list(spec.branches), streams
        self.encoder = Encoder(spec, net)
        sizes = [self.encoder.width + spec.continuous, *net.hidden, streams * max(sum(spec.branches), 1)]
        self.mlp = Ensemble(members, sizes, net, regularised=True)

    def forward(self, observation: Observation, action: Tensor) -> Tensor:
        """[critic, ..., stream]"""
        return self.given(self.encoder(observation), action)

    def given(self, features: Tensor, action: Tensor) -> Tensor:
        if not self.branches:
            return self.mlp(torch.cat([features, action], -1))
        continuous, chosen = action.split([self.continuous, sum(self.branches)], -1)
        table = self.mlp(torch.cat([features, continuous], -1)).unflatten(-1, (self.streams, -1))
        return (table * chosen.unsqueeze(-2)).sum(-1) / len(self.branches)

    def soft_best(self, features: Tensor, legal: Tensor | None, proposals: Tensor, temperature: float) -> Tensor:
        """Q of continuous `proposals` [critic or absent, ..., proposal, continuous], at the soft maximum over
        each branch's legal choices: [critic, ..., proposal, stream]."""
        inputs = torch.cat([features.unsqueeze(-2).expand(*proposals.shape[:-1], -1), proposals], -1)
        output = self.mlp(inputs) if inputs.dim() == features.dim() + 1 else self.mlp.separately(inputs)
        if not self.branches:
            return output
        table = output.unflatten(-1, (self.streams, -1)) / temperature
        table = table if legal is None else table.where(legal[..., None, None, :], ILLEGAL)
        return temperature * torch.stack([x.logsumexp(-1) for x in table.split(self.branches, -1)]).mean(0)


class Value(nn.Module):
    def __init__(self, spec: Spec, net: Net, streams: int = 1) -> None:
        super().__init__()
        self.encoder = Encoder(spec, net)
        self.mlp = Ensemble(1, [self.encoder.width, *net.hidden, streams], net, regularised=True)

    def forward(self, observation: Observation) -> Tensor:
        """[..., stream]"""
        return self.mlp(self.encoder(observation)).squeeze(0)


Network = TypeVar("Network", bound=nn.Module)


def target_of(network: Network) -> Network:
    return copy.deepcopy(network).requires_grad_(False)
