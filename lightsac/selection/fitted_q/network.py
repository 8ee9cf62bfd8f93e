"""The small networks of this package, and how they are fitted."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn

HIDDEN = 48
BATCH_SIZE = 128


class Networks(nn.Module):
    """Copies of one perceptron that start alike and learn side by side. Tensors are [copy, row, feature]."""

    def __init__(self, copies: int, inputs: int, outputs: int, generator: Generator) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for size_in, size_out in pairwise((inputs, HIDDEN, HIDDEN, outputs)):
            for parameters, rows in ((self.weights, size_in), (self.biases, 1)):
                values = torch.empty(rows, size_out).uniform_(-1, 1, generator=generator) / size_in**0.5
                parameters.append(values.repeat(copies, 1, 1))
        self.layers = list(zip(self.weights, self.biases, strict=True))

    def last_hidden(self, x: Tensor) -> Tensor:
        for weight, bias in self.layers[:-1]:
            x = nn.functional.silu(torch.baddbmm(bias, x, weight))
        return x

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.layers[-1]
        return torch.baddbmm(bias, self.last_hidden(x), weight)


def batches(network: Networks, rows: int, updates: int, generator: Generator) -> Iterator[Tensor]:
    """Gives the rows of each batch, and takes an Adam step on the gradients that the loop's body leaves."""
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    for update in range(updates):
        optimizer.param_groups[0]["lr"] = 1e-2 * min(0.5, 1 - update / updates)
        optimizer.zero_grad()
        yield torch.randint(rows, (BATCH_SIZE,), generator=generator)
        optimizer.step()
