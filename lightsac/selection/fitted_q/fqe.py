"""Fitted Q evaluation (arXiv:1903.08738): a first estimate of each policy's discounted return."""

from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from lightsac.selection.fitted_q.network import Networks, batches
from lightsac.selection.fitted_q.transitions import PolicyActions, Transitions

TAU = 0.1  # fast, because values must travel 1 / (1 - γ) steps within the budget


class Fit(NamedTuple):
    value: float  # the mean over the start states
    td_error: Tensor  # in each row


def fit(log: Transitions, policies: list[PolicyActions], gamma: float, updates: int, generator: Generator) -> list[Fit]:
    """The logged controller's fit, then each policy's. All start alike and see the same batches, so that their
    errors cancel in a comparison. The logged controller's network gets no action: it learns a state value."""
    horizon, ends = 1 / (1 - gamma), bool(log.terminated.any())
    # Values are learned as offset + unit * output, so that the network's task does not depend on reward units.
    offset = 0.0 if ends else log.reward.mean().item() * horizon
    unit = max((log.reward - offset / horizon).square().mean().sqrt().item(), 1e-12) * horizon**0.5
    lowest, highest = ((x - offset) / unit for x in log.return_range(gamma))
    discount = gamma * ~log.terminated
    reward = (log.reward - offset * (1 - discount)) / unit

    def for_each_network(actions: list[Tensor], shape: Tensor = log.action) -> Tensor:
        return torch.stack([torch.zeros_like(shape), *map(log.standardised, actions)])

    def q(network: Networks, observation: Tensor, action: Tensor) -> Tensor:
        return network(torch.cat([observation.expand(len(action), -1, -1), action], 2))[..., 0]

    logged = for_each_network([log.action] * len(policies))
    later = for_each_network([policy.next for policy in policies])
    critic = Networks(len(logged), log.observation.shape[1] + log.action.shape[1], 1, generator)
    target = deepcopy(critic).requires_grad_(False)

    def td_error(network: Networks, rows: Tensor, bounds: tuple[float, float]) -> Tensor:
        following = q(target, log.next_observation[rows], later[:, rows]).clamp(*bounds)
        return reward[rows] + discount[rows] * following - q(network, log.observation[rows], logged[:, rows])

    pairs = list(zip(target.parameters(), critic.parameters(), strict=True))
    for rows in batches(critic, len(log), updates, generator):
        td_error(critic, rows, (lowest, highest)).square().mean(1).sum().backward()
        for slow, fast in pairs:
            slow.lerp_(fast.detach(), TAU)
    errors = [td_error(target, rows, (-torch.inf, torch.inf)) for rows in torch.arange(len(log)).split(4096)]
    first = for_each_network([x.now[log.start] for x in policies], log.action[log.start])
    values = q(target, log.observation[log.start], first).mean(1)
    return [Fit(offset + unit * x.item(), unit * error) for x, error in zip(values, torch.cat(errors, 1), strict=True)]
