"""An optimiser for each network, learning-rate schedules, and optimiser steps that a graph can hold."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from lightsac.core.errors import UserError
from lightsac.core.per_run import PerRun, along_first_axis, of_run
from lightsac.core.targets import construct, locate
from lightsac.settings.algo import AlgorithmSettings

FINAL_LR = 1e-10
SCHEDULED = "scheduled_lr"  # in each group of an optimiser: its rate, had nobody but the settings set it


def optimizer_for(name: str, parameters: list[nn.Parameter], target: dict[str, Any], lr: float) -> Optimizer:
    kind, arguments = locate(target, "algo.optimizer", Optimizer)
    if "lr" in arguments:
        raise UserError("Set the learning rate with algo.lr, not algo.optimizer.lr.")
    fused = {"fused": True} if kind in (Adam, AdamW) and arguments.keys() <= {"betas", "eps", "weight_decay"} else {}
    optimizer = construct(target, "algo.optimizer", None, parameters, lr=of_run(lr, 0), **fused)
    optimizer.param_groups[0]["name"] = name  # for LearningRateMonitor
    if isinstance(lr, PerRun):
        _give_each_run_its_rate(optimizer, lr)
    return optimizer


def _give_each_run_its_rate(optimizer: Any, rates: PerRun) -> None:
    """The group holds the first run's rate, to which the others keep their proportion. PyTorch's step has only one."""
    if why_untraceable(optimizer):
        raise rates.refusal(f"is one number in {type(optimizer).__name__}")
    optimizer.rate_shares = rates / rates.values[0]
    optimizer.step = partial(_plain_step, optimizer)


def _plain_step(optimizer: Optimizer, closure: Any = None) -> None:
    start_state(optimizer)
    like = optimizer.param_groups[0]["params"][0]
    traceable_step(optimizer, {id(x): like.new_tensor(x["lr"], dtype=torch.float64) for x in optimizer.param_groups})


def _of_each_run(rate: Tensor, optimizer: Optimizer, weight: Tensor) -> Tensor:
    shares = getattr(optimizer, "rate_shares", None)
    return rate if shares is None else rate * along_first_axis(shares, weight)


def decayed(lr: float, settings: AlgorithmSettings, progress: float) -> float:
    left = 1 - progress if settings.lr_decay == "linear" else (1 + math.cos(math.pi * progress)) / 2
    final = max(settings.final_lr_scale * lr, FINAL_LR)
    return final + (lr - final) * left


def why_untraceable(optimizer: Optimizer) -> str | None:
    name = type(optimizer).__name__
    if type(optimizer) not in (Adam, AdamW, SGD):
        return f"only Adam, AdamW and SGD can be compiled, not {name}"
    unusual = (
        key for group in optimizer.param_groups for key in ("amsgrad", "maximize", "dampening") if group.get(key)
    )
    key = next(unusual, None)
    return f"{name}'s {key} cannot be compiled" if key else None


def start_state(optimizer: Optimizer) -> None:
    """PyTorch makes this on the first step. A graph needs it beforehand."""
    for group in optimizer.param_groups:
        for weight in group["params"]:
            state = optimizer.state[weight]
            if isinstance(optimizer, SGD):
                state |= {"momentum_buffer": torch.zeros_like(weight)} if group["momentum"] and not state else {}
            elif not state:
                on = weight.device if group["fused"] or group["capturable"] else "cpu"
                state["step"] = torch.zeros((), dtype=torch.float32, device=on)
                state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(weight), torch.zeros_like(weight)


@torch.no_grad()
def traceable_step(optimizer: Optimizer, rates: dict[int, Tensor]) -> None:
    """What `optimizer.step()` does, in plain operations. `rates` holds each group's learning rate, by its id."""
    for group in optimizer.param_groups:
        if weights := [weight for weight in group["params"] if weight.grad is not None]:
            step = _sgd if isinstance(optimizer, SGD) else _adam
            step(optimizer, group, weights, rates[id(group)])


def _adam(optimizer: Optimizer, group: dict[str, Any], weights: list[Any], lr: Tensor) -> None:
    states, (beta1, beta2), decay = [optimizer.state[x] for x in weights], group["betas"], group["weight_decay"]
    steps = torch.stack([state["step"].add_(1) for state in states]).to(lr)
    first, second = (1 - (steps * math.log(max(beta, 1e-300))).exp() for beta in (beta1, beta2))
    factors = torch.cat([lr / first, second.rsqrt()]).to(weights[0].dtype)
    for index, (weight, state) in enumerate(zip(weights, states, strict=True)):
        gradient = weight.grad
        if decay and (isinstance(optimizer, AdamW) or group.get("decoupled_weight_decay")):
            weight.mul_((1 - _of_each_run(lr, optimizer, weight) * decay).to(weight.dtype))
        elif decay:
            gradient = gradient + decay * weight
        mean = state["exp_avg"].lerp_(gradient, 1 - beta1)
        square = state["exp_avg_sq"].lerp_(gradient * gradient, 1 - beta2)
        rate = _of_each_run(factors[index], optimizer, weight)
        weight.sub_(rate * mean / (square.sqrt() * factors[len(weights) + index] + group["eps"]))


def _sgd(optimizer: Optimizer, group: dict[str, Any], weights: list[Any], lr: Tensor) -> None:
    for weight in weights:
        direction = weight.grad + group["weight_decay"] * weight
        if momentum := group["momentum"]:
            velocity = optimizer.state[weight]["momentum_buffer"].mul_(momentum).add_(direction)
            direction = direction + momentum * velocity if group["nesterov"] else velocity
        weight.sub_(_of_each_run(lr.to(weight.dtype), optimizer, weight) * direction)
