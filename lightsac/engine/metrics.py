"""What an update returns, and the means of that between two log rows. The device is read once in many updates."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from lightsac.core import ranks

FOLD_EVERY = 100


class UpdateResult(NamedTuple):
    names: tuple[str, ...]
    values: Tensor  # [name, run]
    td_error: Tensor | None  # [run, row], for priorities

    @classmethod
    def of(cls, metrics: dict[str, Any], runs: int, like: Tensor) -> "UpdateResult":
        """A number, or a tensor with one entry for each run, is logged."""
        tensors = {name: x if isinstance(x, Tensor) else like.new_full((), float(x)) for name, x in metrics.items()}
        logged = {
            name: x.detach().to(like) if x.shape == (runs,) else x.detach().to(like).reshape(()).expand(runs)
            for name, x in tensors.items()
            if x.shape == (runs,) or (x.numel() == 1 and name != "critic/td_error")
        }
        values = torch.stack(list(logged.values())) if logged else like.new_zeros(0, runs)
        td_error = tensors.get("critic/td_error")
        return cls(tuple(logged), values, td_error if td_error is not None and td_error.dim() > 1 else None)


class MetricWindow:
    def __init__(self) -> None:
        self.waiting: list[UpdateResult] = []
        self.sums: dict[str, Tensor] = {}
        self.counts: dict[str, int] = {}
        self.non_finite: dict[int, str] = {}  # per run, the first quantity that went wrong

    def add(self, result: UpdateResult) -> None:
        self.waiting.append(result)
        if len(self.waiting) >= FOLD_EVERY:
            self.fold()

    def is_about_to_fold(self) -> bool:
        return len(self.waiting) + 1 >= FOLD_EVERY

    def fold(self) -> None:
        waiting, self.waiting = self.waiting, []
        for names in dict.fromkeys(result.names for result in waiting):
            stack = torch.stack([result.values for result in waiting if result.names == names])
            totals = ranks.mean(stack.sum(0, dtype=torch.float64)).cpu()
            for name, total in zip(names, totals, strict=True):
                self.sums[name] = self.sums.get(name, 0) + total
                self.counts[name] = self.counts.get(name, 0) + len(stack)
            for run in (~totals.isfinite().all(0)).nonzero()[:, 0].tolist():
                self.non_finite.setdefault(run, _first_non_finite(waiting, run))

    def means(self) -> dict[str, Tensor]:
        self.fold()
        return {name: total / self.counts[name] for name, total in self.sums.items()}

    def clear(self) -> None:
        self.sums, self.counts = {}, {}

    def state_dict(self) -> dict[str, Any]:
        self.fold()
        return {"sums": dict(self.sums), "counts": dict(self.counts)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.sums, self.counts = {name: x.cpu().clone() for name, x in state["sums"].items()}, dict(state["counts"])
        self.waiting, self.non_finite = [], {}


def _first_non_finite(results: list[UpdateResult], run: int) -> str:
    in_order = (pair for result in results for pair in zip(result.names, result.values[:, run], strict=True))
    return next((name for name, value in in_order if not value.isfinite()), "a loss on another rank")
