"""The equations that algorithms share. They take tensors, read nothing from the host, and change nothing."""

import torch
from torch import Tensor

from lightsac.core import randomness
from lightsac.core.batch import Batch, Metrics


def regression(batch: Batch, q: Tensor, target: Tensor, factor: float = 0.5) -> Metrics:
    """Weighted squared error of `q` [critic, ..., stream], summed over critics and averaged over streams."""
    error = q - target
    squared = error.square().sum(0)
    if batch.weight is not None:
        squared = squared * batch.weight[..., None]
    return {
        "loss": factor * batch.mean(squared),
        "q": batch.mean(q.detach()[0]),
        "td_error": error.detach().abs().mean((0, -1)),
    }


def distributional(batch: Batch, loss: Tensor, values: Tensor, target: Tensor) -> Metrics:
    """The weighted mean of `loss` [critic, ...]. Q is the mean of `values` over their last axis, as is its target."""
    rows, values = loss.mean(0), values.detach()
    return {
        "loss": batch.mean(rows if batch.weight is None else rows * batch.weight),
        "q": batch.mean(values[0]),
        "td_error": error_of_means(values, target),
    }


def error_of_means(values: Tensor, target: Tensor) -> Tensor:
    return (values.mean(-1) - target.mean(-1)).abs().mean(0)


def quantile_huber(quantiles: Tensor, samples: Tensor) -> Tensor:
    """Of evenly spaced `quantiles` [critic, ..., level] against `samples` [..., sample], as a mean over all pairs
    (arXiv:1710.10044, eq. 10): [critic, ...]."""
    count = quantiles.shape[-1]
    levels = (torch.arange(count, device=quantiles.device, dtype=quantiles.dtype)[:, None] + 0.5) / count
    # The slope is known, so no tensor of pairs is kept for the backward pass.
    error = samples[..., None, :] - quantiles.detach()[..., None]
    clipped = error.clamp(-1, 1)
    slope = torch.addcmul(levels * clipped, clipped.clamp(max=0), 1 - 2 * levels)
    loss = (slope * error.sub(clipped, alpha=0.5)).mean(-1)
    return (loss - slope.mean(-1) * (quantiles - quantiles.detach())).mean(-1)


def value_regression(batch: Batch, v: Tensor, target: Tensor) -> Metrics:
    fit = regression(batch, v[None], target)
    return {"loss": fit["loss"], "v": fit["q"]}


def improvement(batch: Batch, soft_value: Tensor, log_prob: Tensor) -> Metrics:
    """The policy climbs Q plus its entropy bonus (arXiv:1812.05905, eq. 7)."""
    log_prob = log_prob.detach()
    return {"loss": -batch.mean(soft_value), "entropy": -batch.mean(log_prob.sum(-1)), "log_prob": log_prob}


def shifted(batch: Batch, log_prob: Tensor) -> Tensor:
    """log π, raised by one offset per batch so that it is never negative (arXiv:2106.10517)."""
    return log_prob - batch.minimum(log_prob).clamp(max=0)


def least_of_random_subset(q: Tensor, size: int | None) -> Tensor:
    """The minimum of `q` [critic, ...] over `size` critics drawn anew for each batch (arXiv:2101.05982)."""
    if size is not None and size < len(q):
        lots = randomness.uniform_per_member((*q.shape[:2], *[1] * (q.dim() - 2)), q)
        q = q.take_along_dim(lots.argsort(0)[:size], 0)
    return q.amin(0)


def soft_maximum(
    q_proposed: Tensor,  # [critic, ..., proposal, stream]
    log_density: Tensor,  # [..., proposal]
    temperature: float,
) -> tuple[Tensor, Tensor]:
    """Q's soft maximum over actions by importance sampling (arXiv:2006.04779, eq. 4), and its logits."""
    logits = q_proposed / temperature - log_density[..., None]
    return temperature * logits.logsumexp(-2), logits


def draw_by_weight(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Indices [critic, ..., count] and weights [critic, ..., count, stream] such that the weighted sum of
    anything at those proposals is an unbiased estimate of its mean under softmax(logits).

    The draws are evenly spaced with one random offset, which varies less than independent ones.
    """
    share = logits.softmax(-2)
    mixture = share.mean(-1)
    offset = randomness.uniform_per_member((*mixture.shape[:-1], 1), mixture)
    cumulative = mixture.cumsum(-1)
    points = (torch.arange(count, device=logits.device) + offset) / count * cumulative[..., -1:]
    index = (cumulative.unsqueeze(-2) <= points.unsqueeze(-1)).sum(-1).clamp(max=mixture.shape[-1] - 1)
    ratio = share / mixture[..., None].clamp(min=1e-30)
    return index, ratio.take_along_dim(index[..., None], -2) / count


def expectile(error: Tensor, level: float) -> Tensor:
    """Asymmetric squared error (arXiv:2110.06169, eq. 5)."""
    return torch.where(error < 0, 1 - level, level) * error.square()


def combined(q: Tensor, how: str) -> Tensor:
    """[critic, ...] -> [...]"""
    return q.amin(0) if how == "min" else q.mean(0) if how == "mean" else q[0]
