"""Wide one-hot blocks lie in replay as one number each: 0 for none, and otherwise the choice, counted from 1."""

import torch
from torch import Tensor

from lightsac.core.spec import Part

WIDEST_PLAIN_BLOCK = 32  # narrower ones are read faster as they are


class Packing:
    """Of a column that holds these parts in this order."""

    def __init__(self, parts: list[Part]) -> None:
        self.widths: list[int] = []
        self.is_packed: list[bool] = []
        for part in parts:
            for width in part.sizes or [part.width]:
                is_packed = bool(part.sizes) and width > WIDEST_PLAIN_BLOCK
                if not is_packed and self.is_packed[-1:] == [False]:
                    self.widths[-1] += width
                else:
                    self.widths.append(width)
                    self.is_packed.append(is_packed)
        self.packed_widths = [1 if packed else width for width, packed in zip(self.widths, self.is_packed, strict=True)]

    def pack(self, x: Tensor) -> Tensor:
        blocks = list(x.split(self.widths, -1))
        for index, block in enumerate(blocks):
            if self.is_packed[index]:
                flag, choice = block.max(-1, keepdim=True)
                blocks[index] = ((choice + 1) * (flag > 0)).to(x.dtype)
        return torch.cat(blocks, -1)

    def unpack(self, x: Tensor) -> Tensor:
        blocks = list(x.split(self.packed_widths, -1))
        for index, block in enumerate(blocks):
            if self.is_packed[index]:
                blocks[index] = (block == torch.arange(1, self.widths[index] + 1, device=x.device)).to(x.dtype)
        return torch.cat(blocks, -1)
