"""Discounted sums along episodes: returns to go and GAE."""

import torch
from torch import Tensor


def discounted_sum(values: Tensor, discount: Tensor | float, following: Tensor) -> Tensor:
    """x[i] = values[i] + discount[i] * x[following[i]], where a negative link ends the sum.

    Each pass doubles the reach of every row, so an episode of length L takes log2(L) passes.
    """
    linked = (following >= 0).view(-1, *[1] * (values.dim() - 1))
    total, factor = (
        values.double(),
        linked * torch.as_tensor(discount, dtype=torch.float64, device=values.device),
    )
    while (following >= 0).any():
        total, factor = total + factor * total[following], factor * factor[following]
        following = following[following].where(following >= 0, -1)
    return total.to(values.dtype)


def links(last: Tensor) -> Tensor:
    """`following` for rows that lie in order."""
    return torch.arange(1, len(last) + 1, device=last.device).masked_fill(last, -1)


def returns_to_go(reward: Tensor, last: Tensor, terminated: Tensor, gamma: float) -> Tensor:
    """For rows in order. An episode that was cut short is taken to go on earning its mean reward, so a sparse
    task's failure is worth reward / (1 - γ) throughout."""
    episode = last.cumsum(0) - last.long()
    mean = torch.bincount(episode, reward.double()) / torch.bincount(episode)
    beyond = mean[episode] * (gamma / (1 - gamma) if gamma < 1 else 0)
    return discounted_sum(reward + (last & ~terminated) * beyond, gamma, links(last)).to(reward.dtype)
