"""Whether a log supports a reading: each value lies in the log's range, and together they lie near some of its rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.policy.names import shortest, signals

MARGIN = 0.05  # of a column's range, on either side
CONSTANT_MARGIN = 1e-3  # of the value of a column that never moved
MOST_ROWS, MOST_COLUMNS = 32_768, 64  # a longer log is thinned, and a wider one gets no joint test
CENTRES, ROUNDS, FOLDS = 48, 4, 4
THINNEST = 0.03  # the spread that a direction counts as having at least, in the columns' standard deviations
RARE, SLACK = 0.005, 1.2  # the share of held-out rows that may lie beyond the radius, and its factor of safety


class Survey:
    """Reads a log's observation vectors once, in order, and keeps what `Support` needs."""

    def __init__(self, spec: Spec, rows: int) -> None:
        self.spec, self.stride = spec, math.ceil(rows / MOST_ROWS)
        self.low = np.full(spec.vector_size, np.inf, np.float32)
        self.high = -self.low
        self.sample: list[np.ndarray] = []

    def add(self, vectors: Tensor) -> None:
        self.low = np.minimum(self.low, vectors.amin(0).numpy())
        self.high = np.maximum(self.high, vectors.amax(0).numpy())
        if self.spec.vector_size <= MOST_COLUMNS:
            self.sample.append(vectors[:: self.stride].numpy().astype(np.float64))

    def surveyed_spec(self) -> Spec:
        logged_range = [list(map(shortest, self.low)), list(map(shortest, self.high))]
        clusters = _clusters(np.concatenate(self.sample)) if self.sample else None
        return replace(self.spec, logged_range=logged_range, logged_clusters=clusters)


class Support(nn.Module):
    """Maps observation vectors [row, feature] to a flag for each row. NaN fails every comparison, so it is false."""

    low: Tensor
    high: Tensor
    is_choice: Tensor
    mean: Tensor
    whitening: Tensor
    centres: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        low, high = torch.tensor(logged_range(spec), dtype=torch.float32)
        margin = torch.where(high > low, MARGIN * (high - low), CONSTANT_MARGIN * high.abs())
        self.register_buffer("low", low - margin)
        self.register_buffer("high", high + margin)
        self.register_buffer("is_choice", torch.zeros_like(low))
        choices = [(signal.column, len(signal.choices)) for signal in signals(spec, "observation") if signal.choices]
        for first, count in choices:
            self.is_choice[first : first + count] = 1
        self.choices = len(choices)
        self.radius: float | None = None
        if spec.logged_clusters:
            self.radius = spec.logged_clusters["radius"]
            for name in ("mean", "whitening", "centres"):
                self.register_buffer(name, torch.tensor(spec.logged_clusters[name], dtype=torch.float32))

    def forward(self, vectors: Tensor) -> Tensor:
        supported = ((vectors >= self.low) & (vectors <= self.high)).all(-1)
        if self.choices:  # an unknown code sets none of its flags
            supported = supported & ((vectors * self.is_choice).sum(-1) == self.choices)
        if self.radius is not None:
            points = (vectors - self.mean) @ self.whitening
            supported = supported & (_squared_distances(points, self.centres).amin(-1) <= self.radius**2)
        return supported


def logged_range(spec: Spec) -> list[list[float]]:
    if spec.logged_range is None:
        raise UserError("This policy has no record of a log's range. It gets one when it is trained on a log.")
    return spec.logged_range


class _Clusters:
    """k-means on whitened rows, so that a broken relation between columns counts as a long way."""

    def __init__(self, rows: np.ndarray) -> None:
        self.mean, moves = rows.mean(0), np.ptp(rows, axis=0) > 0
        scale = np.divide(1, rows.std(0), out=np.zeros_like(self.mean), where=moves)
        standard = (rows - self.mean) * scale
        variances, axes = np.linalg.eigh(standard.T @ standard / len(rows))
        self.whitening = scale[:, None] * axes / np.sqrt(variances.clip(THINNEST**2))
        points = (rows - self.mean) @ self.whitening
        self.centres = _spread_out(points)
        for _ in range(ROUNDS):
            nearest = _squared_distances(points, self.centres).argmin(1)
            self.centres = np.array([points[nearest == cluster].mean(0) for cluster in np.unique(nearest)])

    def distances(self, rows: np.ndarray) -> np.ndarray:
        return np.sqrt(_squared_distances((rows - self.mean) @ self.whitening, self.centres).min(1).clip(0))


def _clusters(rows: np.ndarray) -> dict[str, Any] | None:
    """The radius is what one stretch of the log needs around the clusters of the others, as a later log would."""
    if len(rows) < FOLDS * CENTRES or not np.ptp(rows, axis=0).any():
        return None
    held_out = []
    for stretch in np.array_split(np.arange(len(rows)), FOLDS):
        others = np.delete(rows, stretch, axis=0)
        in_range = ((rows[stretch] >= others.min(0)) & (rows[stretch] <= others.max(0))).all(1)
        held_out.append(_Clusters(others[::2]).distances(rows[stretch][in_range]))
    clusters = _Clusters(rows)
    own = clusters.distances(rows).max()
    later = np.quantile(np.concatenate([*held_out, [own]]), 1 - RARE)
    arrays = {name: getattr(clusters, name).astype(np.float32).tolist() for name in ("mean", "whitening", "centres")}
    return arrays | {"radius": SLACK * float(max(own, later, 1.0))}


def _spread_out(points: np.ndarray) -> np.ndarray:
    """Each is the point furthest from those before it, so that a rare state gets a centre too."""
    chosen, nearest, lengths = [0], np.full(len(points), np.inf), (points * points).sum(1)
    for _ in range(CENTRES - 1):
        nearest = np.minimum(nearest, lengths - 2 * (points @ points[chosen[-1]]) + lengths[chosen[-1]])
        chosen.append(int(nearest.argmax()))
    return points[chosen]


def _squared_distances(points: Any, centres: Any) -> Any:
    """[point, centre], of arrays or of tensors."""
    return (points * points).sum(-1)[:, None] - 2 * (points @ centres.T) + (centres * centres).sum(-1)
