"""One action distribution for every task: a Gaussian times masked categoricals, either possibly empty."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from lightsac.core import randomness

ILLEGAL = -1e8  # as a logit: probability exactly 0, and 0 × ILLEGAL is still finite
LOG_EXPLORATION_STD = math.log(0.1)  # of a deterministic policy
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class ActionDistribution:
    """What a policy returns. With `squashed`, the continuous part is the tanh of the Gaussian."""

    def __init__(
        self,
        mean: Tensor,  # [..., continuous]
        log_std: Tensor,  # [..., continuous]
        logits: Sequence[Tensor] = (),  # per branch: [..., choice]
        legal: Tensor | None = None,
        squashed: bool = True,
        before_tanh: Tensor | None = None,  # where `mean` is already the tanh of a network's output
    ) -> None:
        self.mean, self.log_std, self.squashed, self.before_tanh = mean, log_std, squashed, before_tanh
        if legal is not None:
            blocks = legal.split([x.shape[-1] for x in logits], -1)
            logits = [x.where(flags, ILLEGAL) for x, flags in zip(logits, blocks, strict=True)]
        self.branches = [x.log_softmax(-1) for x in logits]

    def rsample(self) -> tuple[Tensor, Tensor]:
        """A differentiable action, and log π for each part of it: [..., action], [..., part].

        Branches are not sampled. Their block of the action holds the probabilities, so that Q gives the exact
        expectation, and their log π is the expected one, divided by the number of branches.
        """
        actions, log_probs = [], []
        if self.mean.shape[-1]:
            action, log_prob = self.rsample_continuous()
            actions, log_probs = [action], [log_prob[..., None]]
        for log_p in self.branches:
            actions.append(log_p.exp())
            log_probs.append((actions[-1] * log_p).sum(-1, keepdim=True) / len(self.branches))
        if len(actions) == 1:
            return actions[0], log_probs[0]
        return torch.cat(actions, -1), torch.cat(log_probs, -1)

    def rsample_continuous(self) -> tuple[Tensor, Tensor]:
        """[..., continuous], [...]"""
        noise = randomness.normal(self.mean.shape, self.mean)
        u = torch.addcmul(self.mean, self.log_std.exp(), noise)
        return u.tanh() if self.squashed else u, self._density(noise, u)

    def repeated(self, count: int) -> "ActionDistribution":
        """With a new last leading axis, for drawing several actions per state."""
        mean, log_std, *logits = (
            x.unsqueeze(-2).expand(*x.shape[:-1], count, x.shape[-1]) for x in (self.mean, self.log_std, *self.branches)
        )
        return ActionDistribution(mean, log_std, logits, None, self.squashed)

    def choose(self, noise: Tensor | None = None) -> Tensor:
        """An action to take: the greedy one, or a draw given normal and then Gumbel `noise` [..., action]."""
        continuous, scores = self.mean, self.branches
        if noise is not None:
            normal, *gumbel = noise.split([x.shape[-1] for x in (self.mean, *scores)], -1) if scores else [noise]
            continuous = torch.addcmul(continuous, self.log_std.exp(), normal)
            scores = [log_p + g for log_p, g in zip(scores, gumbel, strict=True)]
        continuous = continuous.tanh() if self.squashed else continuous
        return torch.cat([continuous, *map(one_hot_of_best, scores)], -1) if scores else continuous

    def log_prob(self, action: Tensor) -> Tensor:
        """The joint log-probability of a stored action: [..., action] -> [...]."""
        u = action[..., : self.mean.shape[-1]]
        if self.squashed:
            u = u.clamp(-1 + 1e-6, 1 - 1e-6).atanh()
        noise = (u - self.mean) / self.log_std.exp()
        return self._density(noise, u) - self.cross_entropy(action)

    def cross_entropy(self, action: Tensor) -> Tensor | float:
        """Of a stored action's branches, summed."""
        if not self.branches:
            return 0.0
        return -(action[..., self.mean.shape[-1] :] * torch.cat(self.branches, -1)).sum(-1)

    def entropy(self) -> Tensor:
        """Exact when the Gaussian is not squashed: [...]."""
        gaussian = (self.log_std + 0.5 + HALF_LOG_TWO_PI).sum(-1)
        return gaussian - sum((log_p.exp() * log_p).sum(-1) for log_p in self.branches)

    def _density(self, noise: Tensor, u: Tensor) -> Tensor:
        surprise = torch.addcmul(self.log_std, noise, noise, value=0.5)
        constant = HALF_LOG_TWO_PI
        if self.squashed:  # log(1 - tanh(u)²) = 2 log 2 - 2 (u + softplus(-2u)), which stays finite
            surprise = surprise.sub(u + F.softplus(-2 * u), alpha=2)
            constant += 2 * math.log(2)
        return -constant * u.shape[-1] - surprise.sum(-1)


def one_hot_of_best(scores: Tensor) -> Tensor:
    choices = torch.arange(scores.shape[-1], device=scores.device)
    return (scores.argmax(-1, keepdim=True) == choices).to(scores.dtype)
