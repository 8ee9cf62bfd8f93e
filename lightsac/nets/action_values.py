"""Q of many actions at the same states, as CQL needs it."""

import itertools

import torch
from torch import Tensor, nn

from lightsac.core.batch import Observation, each
from lightsac.core.spec import Spec
from lightsac.nets.distribution import ILLEGAL
from lightsac.nets.ensemble import has_hooks
from lightsac.nets.heads import Critic


class ActionValues:
    """Through the critic's `forward` alone, so that any critic serves."""

    def __init__(self, critic: nn.Module, observation: Observation, spec: Spec) -> None:
        self.critic, self.observation, self.branches = critic, observation, list(spec.branches)

    def of(self, action: Tensor) -> Tensor:
        return self.critic(self.observation, action)

    def of_each(self, actions: Tensor) -> Tensor:
        """[run, row, candidate, action] -> [critic, run, row, candidate, stream]"""
        count = actions.shape[2]
        observation = each(lambda x: x.repeat_interleave(count, 1), self.observation)
        return self.critic(observation, actions.flatten(1, 2)).unflatten(2, (-1, count))

    def soft_best(self, proposals: Tensor, temperature: float) -> Tensor:
        """Q of continuous `proposals` [critic or absent, run, row, proposal, continuous], at the soft maximum over
        the legal choices: [critic, run, row, proposal, stream]."""
        if proposals.dim() == 5:
            return torch.stack([self.soft_best(own, temperature)[member] for member, own in enumerate(proposals)])
        if not self.branches:
            return self.of_each(proposals)
        values, legal = [], self.observation.legal
        for blocks in itertools.product(*(torch.eye(size, device=proposals.device) for size in self.branches)):
            choice = torch.cat(blocks).to(proposals.dtype)
            q = self.of_each(torch.cat([proposals, choice.expand(*proposals.shape[:-1], -1)], -1)) / temperature
            values.append(q if legal is None else q.where((legal >= choice).all(-1)[..., None, None], ILLEGAL))
        return temperature * torch.stack(values).logsumexp(0)


class StockActionValues(ActionValues):
    """Encodes the states once, and reads all choices from one table."""

    critic: Critic

    def __init__(self, critic: Critic, observation: Observation, spec: Spec) -> None:
        super().__init__(critic, observation, spec)
        self.features = critic.encoder(observation)

    def of(self, action: Tensor) -> Tensor:
        return self.critic.given(self.features, action)

    def of_each(self, actions: Tensor) -> Tensor:
        return self.critic.given(self._beside(actions), actions)

    def soft_best(self, proposals: Tensor, temperature: float) -> Tensor:
        output = self.critic.mlp(torch.cat([self._beside(proposals), proposals], -1), proposals.dim() == 5)
        if not self.branches:
            return output
        table, legal = output.unflatten(-1, (self.critic.streams, -1)) / temperature, self.observation.legal
        table = table if legal is None else table.where(legal[..., None, None, :], ILLEGAL)
        return temperature * torch.stack([x.logsumexp(-1) for x in table.split(self.branches, -1)]).mean(0)

    def _beside(self, actions: Tensor) -> Tensor:
        return self.features.unsqueeze(-2).expand(*actions.shape[:-1], -1)


def action_values(critic: nn.Module, observation: Observation, spec: Spec) -> ActionValues:
    if type(critic) is Critic and not has_hooks(critic):
        return StockActionValues(critic, observation, spec)
    return ActionValues(critic, observation, spec)
