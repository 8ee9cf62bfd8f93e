"""Fitted Q evaluation (arXiv:1903.08738): a policy's discounted return, estimated from a log alone."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from lightsac.nets.heads import Critic, target_of
from lightsac.selection.evidence import Choices, Evidence, at
from lightsac.settings.net import Net

MEMBERS = 4
BATCH_SIZE = 256
TAU = 0.1  # fast, because values must travel 1 / (1 - γ) steps within the budget
NET = Net(hidden=(64, 64))
# Student's t at 97.5%, for 1, 2, ... degrees of freedom.
T_QUANTILES = (
    12.71,
    4.30,
    3.18,
    2.78,
    2.57,
    2.45,
    2.36,
    2.31,
    2.26,
    2.23,
    2.20,
    2.18,
    2.16,
    2.14,
    2.13,
    2.12,
)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def overlaps(self, other: "Estimate") -> bool:
        return self.low <= other.high and other.low <= self.high


def estimate(values: Tensor) -> Estimate:
    """A 95% interval from `values` [member, episode], for the doubt in the fit and in the start states."""
    margins = [_margin(values.mean(0))] + [_margin(values.mean(1))] * (len(values) > 1)
    mean, margin = values.mean().item(), math.hypot(*margins)
    return Estimate(mean, mean - margin, mean + margin)


def fit(evidence: Evidence, choices: Choices, gamma: float, updates: int, seed: int) -> Tensor:
    """Values [member, held-out episode] at the start states. Each member sees a bootstrap of the episodes."""
    torch.manual_seed(seed)
    # Values are learned as offset + unit * output, so that the network's task does not depend on reward units.
    horizon, reward = 1 / (1 - gamma), evidence.reward
    ends = bool(evidence.terminated.any())
    offset = 0.0 if ends else reward.mean().item() * horizon
    unit = max((reward.square().mean().sqrt() if ends else reward.std()).item(), 1e-6) * math.sqrt(horizon)
    lowest, highest = reward.min().item() * horizon, reward.max().item() * horizon
    lowest, highest = (min(lowest, 0), max(highest, 0)) if ends else (lowest, highest)
    discount = gamma * ~evidence.terminated
    weights = torch.empty(MEMBERS, evidence.data.episodes).exponential_()

    critic = Critic(evidence.data.spec, NET, MEMBERS)
    target = target_of(critic)
    optimizer = torch.optim.Adam(critic.parameters(), 2e-3, fused=True)
    online_weights: list[Tensor] = [*critic.parameters()]
    target_weights: list[Tensor] = [*target.parameters()]
    for update in range(updates):
        optimizer.param_groups[0]["lr"] = 2e-3 * min(1, 2 * (1 - update / updates))
        rows = torch.randint(len(reward), (BATCH_SIZE,))
        later = offset + unit * target(at(evidence.next_observation, rows), choices.next[rows][None])[:, 0, :, 0]
        goal = (reward[rows] + discount[rows] * later.clamp(lowest, highest) - offset) / unit
        error = critic(at(evidence.observation, rows), evidence.action[rows][None])[:, 0, :, 0] - goal
        optimizer.zero_grad()
        (weights[:, evidence.episode[rows]] * error.square()).mean().backward()
        optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(target_weights, online_weights, TAU)
    starts = evidence.starts
    return (offset + unit * target(at(evidence.observation, starts), choices.now[starts][None])[:, 0, :, 0]).clamp(
        lowest, highest
    )


def _margin(sample: Tensor) -> float:
    if len(sample) < 2:
        return math.inf
    freedom = len(sample) - 1
    quantile = T_QUANTILES[freedom - 1] if freedom <= len(T_QUANTILES) else 1.96 + 2.5 / freedom
    return quantile * sample.std().item() / math.sqrt(len(sample))
