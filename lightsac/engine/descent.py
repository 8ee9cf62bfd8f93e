"""Gradient steps and Polyak averaging. DDP, clipping and precision are here, so that no algorithm mentions them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lightsac.core import ranks
from lightsac.core.batch import Metrics
from lightsac.core.errors import UserError
from lightsac.core.per_run import PerRun, along_first_axis
from lightsac.nets.layers import by_run

Trainable = nn.Module | nn.Parameter | Sequence[nn.Module | nn.Parameter]


class Plan(NamedTuple):
    name: str
    weights: list[nn.Parameter]
    others: list[nn.Parameter]  # whose gradients this loss does not need
    optimizers: list[Optimizer]


class Descent:
    """Steps any part of a model with the optimisers that hold its weights."""

    def __init__(self, model: nn.Module, optimizers: list[Optimizer], runs: int, max_norm: float | None) -> None:
        self.model, self.optimizers, self.runs, self.max_norm = model, optimizers, runs, max_norm
        self.weights = list(model.parameters())
        self.step: Callable[[Optimizer], Any] = lambda optimizer: optimizer.step()
        self.precision: Any = None  # Lightning's plugin, where a gradient scaler or someone's hooks need it
        self._plans: dict[Any, Plan] = {}
        self._pairs: dict[Any, tuple[list[Tensor], list[Tensor]]] = {}

    def descend(self, network: Trainable, loss: Callable[[], Any]) -> Metrics:
        plan = self._plan(list(network) if isinstance(network, list | tuple) else [network])
        for weight in plan.others:
            weight.requires_grad = False
        try:
            metrics = loss()
            metrics = {"loss": metrics} if isinstance(metrics, Tensor) else metrics
            if plan.weights:  # a frozen network takes no step, but the update may need what its loss returns
                if not getattr(metrics.get("loss"), "requires_grad", False):
                    raise UserError(f'The loss for {plan.name} must return a "loss" that depends on its weights.')
                self._set_gradients(plan, metrics["loss"].sum())
        finally:
            for weight in plan.others:
                weight.requires_grad = True
        for optimizer in plan.optimizers:
            if self.precision is None:
                self.step(optimizer)
            else:
                self.precision.optimizer_step(optimizer, self.model, lambda: None)
        torch.clear_autocast_cache()
        return {f"{plan.name}/{key}": x.detach() if isinstance(x, Tensor) else x for key, x in metrics.items()}

    @contextmanager
    def stepping_by(self, step: Callable[[Optimizer], Any]) -> Iterator[None]:
        usual, self.step = self.step, step
        try:
            yield
        finally:
            self.step = usual

    @torch.no_grad()
    def track(
        self, target: nn.Module, source: nn.Module, tau: float, buffers: str, shared: Collection[int] = ()
    ) -> None:
        """`shared` holds the ids of the source's tensors that have no copy in the target."""
        if (target, source) not in self._pairs:
            followed = {name: x for name, x in source.named_parameters() if id(x) not in shared}
            self._pairs[target, source] = _paired(dict(target.named_parameters()), followed)
        if isinstance(tau, PerRun):
            for own, theirs in zip(*self._pairs[target, source], strict=True):
                own.lerp_(theirs, along_first_axis(tau, own))
        else:
            torch._foreach_lerp_(*self._pairs[target, source], tau)
        if buffers != "leave":
            sources = [x for x in source.buffers() if id(x) not in shared]
            for own, theirs in zip(target.buffers(), sources, strict=True):
                is_averaged = buffers == "average" and own.is_floating_point()
                own.copy_(own.lerp(theirs, along_first_axis(tau, own)) if is_averaged else theirs)

    def _set_gradients(self, plan: Plan, loss: Tensor) -> None:
        limit: Any = self.max_norm
        if self.precision is not None:
            loss, scaler = self.precision.pre_backward(loss, self.model), getattr(self.precision, "scaler", None)
            limit = limit if limit is None or scaler is None else scaler.scale(loss.new_tensor(limit))
        found = torch.autograd.grad(loss, plan.weights, materialize_grads=True)
        gradients = ranks.mean_of_each([gradient.contiguous() for gradient in found])
        if limit is not None:
            gradients = clip_each_run(gradients, limit, self.runs)
        for optimizer in plan.optimizers:
            for weight in _held(optimizer):
                weight.grad = None
        for weight, gradient in zip(plan.weights, gradients, strict=True):
            weight.grad = gradient
        if self.precision is not None:
            self.precision.post_backward(loss, self.model)

    def _plan(self, parts: list[Any]) -> Plan:
        key = (*map(id, parts), *(weight.requires_grad for weight in self.weights))  # a callback may freeze some
        if key not in self._plans:
            self._plans[key] = self._new_plan(parts)
        return self._plans[key]

    def _new_plan(self, parts: list[Any]) -> Plan:
        names = {id(x): name for name, x in [*self.model.named_modules(), *self.model.named_parameters()]}
        if not parts or any(id(part) not in names for part in parts):
            raise UserError("descend takes networks or parameters that build() has made attributes of the algorithm.")
        name = names[id(parts[0])].removeprefix("rewards.learned.")
        found = (x for part in parts for x in (part.parameters() if isinstance(part, nn.Module) else [part]))
        wanted = {id(weight): weight for weight in found if weight.requires_grad}
        left, chosen = set(wanted), []
        while left:  # a shared encoder lies in several optimisers, so the closest fit comes first
            held = {optimizer: set(map(id, _held(optimizer))) for optimizer in self.optimizers}
            best = max(held, key=lambda optimizer: (len(held[optimizer] & left), -len(held[optimizer])), default=None)
            if best is None or not held[best] & left:
                raise UserError(f"No optimiser holds {names[min(left)]}. Make it trainable before fit begins.")
            chosen.append(best)
            left -= held[best]
        others = [weight for weight in self.weights if weight.requires_grad and id(weight) not in wanted]
        return Plan(name, list(wanted.values()), others, chosen)


def clip_each_run(gradients: list[Tensor], limit: float | Tensor, runs: int) -> list[Tensor]:
    rows = [by_run(gradient, runs) for gradient in gradients]
    norm = torch.stack([x.square().sum((0, 2)) for x in rows]).sum(0).sqrt()
    factor = (limit / (norm + 1e-6)).clamp(max=1)[:, None]
    return [(x * factor).view_as(gradient) for x, gradient in zip(rows, gradients, strict=True)]


def _held(optimizer: Optimizer) -> list[nn.Parameter]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def _paired(target: dict[str, Any], source: dict[str, Any]) -> tuple[list[Tensor], list[Tensor]]:
    if target.keys() != source.keys():
        raise UserError(
            f"A target network and its source differ in {', '.join(sorted(target.keys() ^ source.keys()))}. "
            "Call target_of(network) after the last change to the network."
        )
    return list(target.values()), [source[name] for name in target]
