"""Deep Q-networks, with switches for double Q-learning, a dueling head and quantile regression."""

from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from lightsac.algos import losses
from lightsac.algos.base import Algorithm
from lightsac.algos.support import EVERYTHING
from lightsac.core import randomness
from lightsac.core.batch import Batch, Metrics, Observation
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.nets.batch_norm import in_mode
from lightsac.nets.distribution import ILLEGAL, ActionDistribution, one_hot_of_best
from lightsac.nets.encoders import Encoder
from lightsac.nets.ensemble import body
from lightsac.nets.heads import target_of
from lightsac.settings.algo import OffPolicySettings
from lightsac.settings.net import Net
from lightsac.settings.options import Count, Fraction, Layers, Positive


class DQNNet(Net):
    hidden: Layers = (128, 128)


class DQNSettings(OffPolicySettings):
    net: DQNNet = DQNNet()
    batch_size: Count = 128
    lr: Positive = 1e-3
    critics: Count = 1
    tau: Annotated[Fraction, Field(gt=0)] = 0.02
    n_step: Count = 3
    double: bool = True
    """The network that learns picks the next action, and the target network values it (arXiv:1509.06461)."""
    dueling: bool = True
    """Q is a value plus an advantage whose mean over the legal actions is 0 (arXiv:1511.06581)."""
    quantiles: Count | None = None
    """Learns this many quantiles of the return, whose mean is Q (arXiv:1710.10044)."""
    final_epsilon: Fraction = 0.05
    """The share of random actions at the end of the exploration."""
    exploration_steps: Count = 50_000
    """The steps after `learning_starts` over which that share falls from 1."""
    max_noise_duration: Count = 1
    """A random action is held for k steps, up to this many, with odds of 1 / k² (εz-greedy, arXiv:2006.01782)."""

    @model_validator(mode="after")
    def _there_is_one_network(self) -> "DQNSettings":
        because = "in DQN, which has one network"
        self.refuse("critics", "policy_lr", "critic_lr", because=because)
        self.net.refuse("policy_hidden", "policy_output_gain", "log_std", "log_std_range", because=because)
        return self


class QPolicy(nn.Module):
    """The Q network, which acts ε-greedily. Where an action has several parts, Q is the mean of theirs."""

    epsilon: Tensor

    def __init__(self, spec: Spec, net: Net, quantiles: int, dueling: bool) -> None:
        super().__init__()
        self.branches, self.quantiles, self.dueling = list(spec.branches), quantiles, dueling
        self.encoder = Encoder(spec, net, acts=True)
        self.mlp = body(1, self.encoder.width, quantiles * (sum(self.branches) + dueling), net, acts=False)
        self.register_buffer("epsilon", torch.ones(1, 1, 1))

    def forward(self, observation: Observation) -> ActionDistribution:
        greedy = self.greedy(self.table(observation), observation)
        epsilon = self.epsilon.clamp(1e-9, 0.999)  # so that the greedy action is always the likeliest
        logits = []
        for best, legal in zip(greedy.split(self.branches, -1), self._legal(observation, greedy), strict=True):
            logits.append(((1 - epsilon) * best + epsilon / legal.sum(-1, keepdim=True).clamp(min=1)).log())
        nothing = greedy[..., :0]
        return ActionDistribution(nothing, nothing, logits, observation.legal, squashed=False)

    def logits_on_host(self, output: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        """`forward` from the MLP's output on, in NumPy. A dueling head's value makes no choice better than another."""
        q = output.reshape(*output.shape[:-1], self.quantiles, -1).sum(-2)[..., int(self.dueling) :]
        q = q if legal is None else np.where(legal, q, -np.inf)
        epsilon = np.minimum(np.maximum(self.epsilon.numpy(), 1e-9), 0.999)
        chances, start = [], 0
        for choices in self.branches:
            part = np.s_[..., start : start + choices]
            is_best = q[part].argmax(-1)[..., None] == np.arange(choices)
            allowed = choices if legal is None else np.maximum(legal[part].sum(-1, keepdims=True), 1)
            chances.append((1 - epsilon) * is_best + epsilon / allowed)
            start += choices
        return np.log(np.concatenate(chances, -1))

    def table(self, observation: Observation) -> Tensor:
        """[quantile, ..., choice]"""
        output = self.mlp(self.encoder(observation)).squeeze(0).unflatten(-1, (self.quantiles, -1)).movedim(-2, 0)
        if not self.dueling:
            return output
        value, *advantages = output.split([1, *self.branches], -1)
        centred = [
            x - (x * legal).sum(-1, keepdim=True) / legal.sum(-1, keepdim=True).clamp(min=1)
            for x, legal in zip(advantages, self._legal(observation, output[0, ..., 1:]), strict=True)
        ]
        return value + torch.cat(centred, -1)

    def greedy(self, table: Tensor, observation: Observation) -> Tensor:
        q = table.mean(0) if observation.legal is None else table.mean(0).where(observation.legal, ILLEGAL)
        return torch.cat([one_hot_of_best(x) for x in q.split(self.branches, -1)], -1)

    def of(self, table: Tensor, action: Tensor) -> Tensor:
        """[..., quantile]"""
        return (table * action).sum(-1).movedim(0, -1) / len(self.branches)

    def _legal(self, observation: Observation, like: Tensor) -> list[Tensor]:
        legal = torch.ones_like(like) if observation.legal is None else observation.legal.to(like.dtype)
        return list(legal.split(self.branches, -1))


class DQN(Algorithm):
    """Deep Q-learning (Mnih et al. 2015, doi:10.1038/nature14236)."""

    Settings = DQNSettings
    supports = EVERYTHING - {"offline", "memory", "rewards"}

    def build(self) -> None:
        if self.spec.continuous:
            raise UserError("DQN takes only discrete actions, and this task has continuous ones. Use algo=sac.")
        self.policy = QPolicy(self.spec, self.settings.net, self.settings.quantiles or 1, self.settings.dueling)
        self.policy_target = target_of(self.policy)

    def noise_duration(self, rng: np.random.Generator) -> int:
        longest = self.settings.max_noise_duration
        return randomness.duration(rng, longest) if longest > 1 else 1

    def before_update(self, batch: Batch) -> None:
        super().before_update(batch)
        steps = (self.clock.inherited + self.clock.updates + 1) * self.settings.steps_per_update
        explored = min(steps / self.settings.exploration_steps, 1)
        self.policy.epsilon.fill_(1 - explored * (1 - self.settings.final_epsilon))

    def update(self, batch: Batch) -> Metrics:
        metrics = self.descend(self.policy, self.critic_loss, batch)
        self.track(self.policy_target, self.policy)
        return {name.replace("policy/", "critic/"): value for name, value in metrics.items()}

    @torch.no_grad()
    def backup(self, batch: Batch) -> Tensor:
        table = self.policy_target.table(batch.next_observation)
        judge = self.policy.table(batch.next_observation) if self.settings.double else table
        action = self.policy.greedy(judge, batch.next_observation)
        return batch.reward + batch.discount * self.policy.of(table, action)

    def critic_loss(self, batch: Batch) -> Metrics:
        q, target = self.policy.of(self.policy.table(batch.observation), batch.action)[None], self.backup(batch)
        if self.settings.quantiles:
            loss = self.settings.quantiles * losses.quantile_huber(q, target)
        else:
            loss = F.huber_loss(q, target[None], reduction="none")[..., 0]
        return losses.distributional(batch, loss, q, target)

    def q_value(self, observation: Observation, action: Tensor) -> Tensor:
        return self.policy.of(self.policy.table(observation), action).mean(-1)

    @torch.no_grad()
    def td_error(self, batch: Batch) -> Tensor:
        with in_mode(self, training=False):
            return (self.q_value(batch.observation, batch.action) - self.backup(batch).mean(-1)).abs()
