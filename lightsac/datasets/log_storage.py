"""Storage that leaves observations where their log has them, in memory or in the cache, and reads each batch's."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightsac.datasets.encoder import Encoder
from lightsac.replay.storage import Replay, Storage

_OBSERVED = ("vector", "legal", "next_vector", "next_legal")


class LogStorage(Storage):
    """`rows` are the log's, and `rest` holds all else about them. What it gives has the values and the strides that
    a `Replay` would give, so that a run has the same bits."""

    def __init__(self, encoder: Encoder, rows: np.ndarray, rest: Replay) -> None:
        super().__init__(encoder.spec, len(rows), rest.device)
        self.encoder, self.log, self.rows, self.rest = encoder, encoder.log, rows, rest
        self.following, self.preceding = rest.following, rest.preceding

    def __len__(self) -> int:
        return len(self.rows)

    def packed_rows(self, rows: Tensor) -> Tensor:
        columns = self.rest.split(self.rest.packed_rows(rows))
        if self.widths["vector"] or self.widths["legal"]:
            in_log = self._in_log(rows)
            columns |= self._observed(in_log, "") | self._observed(in_log, "next_")
        return torch.cat(list(columns.values()), 1)

    def packed_column(self, name: str, rows: Tensor | slice) -> Tensor:
        if name not in _OBSERVED or not self.widths[name]:
            return self.rest.packed_column(name, rows)
        in_log = self._in_log(rows)
        columns = self._observed(in_log.reshape(-1), "next_" if name.startswith("next_") else "")
        return columns[name].reshape(*in_log.shape, -1)

    def images(self, rows: Tensor) -> Tensor:
        return self._frames(self.log.observation, rows)

    def next_images(self, rows: Tensor) -> Tensor:
        following = self.following[rows]
        ends = following < 0
        images = self.images(following.where(~ends, rows))
        if ends.any():
            images[ends] = self._frames(self.log.next_observation, rows[ends])
        return images

    def _in_log(self, rows: Tensor | slice) -> np.ndarray:
        return self.rows[rows if isinstance(rows, slice) else rows.numpy(force=True)]

    def _observed(self, in_log: np.ndarray, prefix: str) -> dict[str, Tensor]:
        observation = self.encoder.without_images(getattr(self.log, f"{prefix}observation"), in_log)
        columns = {}
        if self.widths["vector"]:
            packing = self.packings.get("vector")
            columns["vector"] = packing.pack(observation.vector) if packing else observation.vector
        if observation.legal is not None:
            columns["legal"] = observation.legal
        return {prefix + name: x.to(self.device, torch.float32) for name, x in columns.items()}

    def _frames(self, nested: Any, rows: Tensor) -> Tensor:
        frames = self.encoder.images(nested, self._in_log(rows).reshape(-1)).to(self.device)
        # On a GPU, that is also where the channels move to the front.
        return frames.clone(memory_format=torch.contiguous_format).view(*rows.shape, *frames.shape[1:])
