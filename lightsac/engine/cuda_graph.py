"""All of a compiled update's GPU kernels as one launch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from lightsac.core import ranks

Run = Callable[..., Sequence[Tensor]]


@dataclass
class Captured:
    """A CUDA graph knows only addresses, so this keeps alive all that lies at them."""

    run: Run  # which owns the graph's constants and kernels
    fixed: list[Tensor]
    batch: list[Tensor]
    replay: Callable[[], None]
    outputs: Sequence[Tensor]

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        torch._foreach_copy_(self.batch, inputs[len(self.fixed) :])
        self.replay()
        return [x.clone() for x in self.outputs]  # the next replay overwrites them


def applies(inputs: Sequence[Tensor]) -> bool:
    """A capture would freeze a value on the host, and leave out what ranks exchange."""
    return all(x.is_cuda for x in inputs) and ranks.count() == 1


def captured(run: Run, fixed: Sequence[Tensor], batch: Sequence[Tensor]) -> Run:
    """`run`, for inputs that start with the very tensors in `fixed`. It changes them, as a real update would."""
    held = [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device).copy_(x) for x in batch]
    return Captured(run, list(fixed), held, *_record(lambda: run(*fixed, *held)))


def _record(call: Callable[[], Sequence[Tensor]]) -> tuple[Callable[[], None], Sequence[Tensor]]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        call()  # kernels are loaded and tuned on their first call, which a capture must not hold
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        outputs = call()
    return graph.replay, outputs
