"""Gradient steps: precision, DDP, clipping and schedules, so that no algorithm has to mention them."""

from typing import Any

import torch
from lightning import Trainer
from torch import Tensor, nn

from lightsac.core import ranks
from lightsac.core.errors import UserError
from lightsac.nets.kernels import gradients_only_of
from lightsac.settings.options import Target, construct, locate

FINAL_LR = 1e-10


class LeanAdam(torch.optim.Adam):
    """torch's fused Adam, without regrouping its tensors on every step, which costs more than the step."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, fused=True, **kwargs)

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        weights = group["params"]
        if not self.state or hasattr(self, "grad_scale"):  # the first step, or a gradient scaler
            super().step(closure)
            return
        if closure is not None:
            closure()
        states = [self.state[weight] for weight in weights]
        means, squares, steps = ([state[key] for state in states] for key in ("exp_avg", "exp_avg_sq", "step"))
        settings = {key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
        beta1, beta2 = group["betas"]
        with torch.no_grad():
            torch._foreach_add_(steps, 1)
            gradients = [weight.grad for weight in weights]
            torch._fused_adam_(weights, gradients, means, squares, [], steps, beta1=beta1, beta2=beta2, **settings)

    step.hooked = True  # type: ignore[attr-defined]  # or torch wraps it in profiler calls


class Descent:
    """One network's optimiser."""

    def __init__(self, name: str, network: nn.Module, optimizer: Target, lr: float) -> None:
        self.name, self.lr = name, lr
        self.parameters = [p for p in network.parameters() if p.requires_grad]
        kind, arguments = locate(optimizer, "algo.optimizer", torch.optim.Optimizer)
        if "lr" in arguments:
            raise UserError("Set the learning rate with algo.lr, not algo.optimizer.lr.")
        if kind is torch.optim.Adam and arguments.keys() <= {"betas", "eps", "weight_decay"}:
            optimizer = optimizer | {"_target_": f"{__name__}.LeanAdam"}
        self.optimizer = construct(optimizer, "algo.optimizer", None, self.parameters, lr=lr)

    def set_gradients(self, loss: Tensor, trainer: Trainer, max_norm: float | None) -> None:
        """`loss` has one entry per run. Only this network's gradients are computed."""
        scaler: Any = getattr(trainer.precision_plugin, "scaler", None)
        total = loss.sum() if scaler is None else scaler.scale(loss.sum())
        with gradients_only_of(self.parameters):
            found = torch.autograd.grad(total, self.parameters, materialize_grads=True)
        gradients = ranks.mean_of_each([g.contiguous() for g in found])
        if max_norm is not None:
            limit = max_norm if scaler is None else scaler.scale(loss.new_tensor(max_norm))
            gradients = clip_each_run(gradients, limit, len(loss))
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient

    def decay(self, progress: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = linear(self.lr, FINAL_LR, progress)


def linear(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 - min(progress, 1))


def clip_each_run(gradients: list[Tensor], limit: float | Tensor, runs: int) -> list[Tensor]:
    by_run = [g.reshape(len(g) // runs if runs > 1 else 1, runs, -1) for g in gradients]
    norm = torch.stack([g.square().sum((0, 2)) for g in by_run]).sum(0).sqrt()
    factor = (limit / (norm + 1e-6)).clamp(max=1)[:, None]
    return [(rows * factor).view_as(g) for rows, g in zip(by_run, gradients, strict=True)]
