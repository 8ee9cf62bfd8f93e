"""One model for jobs whose settings differ in numbers. Each such number becomes a `PerRun`, wherever `build` put it."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import torch
from torch import nn

from lightsac.algos.base import Algorithm
from lightsac.core.per_run import CannotStack, PerRun, numbers_in, parts_of, same_for_all, with_numbers, with_parts
from lightsac.core.targets import is_built_in
from lightsac.engine.python_state import ELSEWHERE, PythonState

LOOP_HOOKS = ("setup", "configure_optimizers", "training_step")


def stack_jobs(models: Sequence[Algorithm]) -> Algorithm:
    """The first is used up."""
    _require_the_stock_loop(type(models[0]))
    _require_the_same_batches(models)
    states = [PythonState(model, []) for model in models]
    for layers in zip(*(model.named_modules() for model in models), strict=True):
        name, first = layers[0]
        for key in _attributes(first):
            path = "algo" if first is models[0] and key == "settings" else f"{name}.{key}".lstrip(".")
            vars(first)[key] = _joined([vars(layer).get(key) for _, layer in layers], path)
    _require_nothing_else_differs(models[0], states)
    stack = Algorithm.stack(models)
    _require_no_other_use(stack)
    return stack


def as_stack_of_one(model: Algorithm, stack: Algorithm) -> Algorithm:
    """The model of the stack's first job, with a `PerRun` of one value wherever the stack has one."""
    for layer, stacked in zip(model.modules(), stack.modules(), strict=True):
        for key in _attributes(stacked):
            if numbers_in(vars(stacked)[key]):
                vars(layer)[key] = with_numbers(vars(stacked)[key], lambda x: PerRun(x.name, x.values[:1]))
    return model


def _attributes(layer: nn.Module) -> list[str]:
    return [key for key in vars(layer) if key not in ELSEWHERE and key not in getattr(layer, "bookkeeping", ())]


def _joined(values: list[Any], name: str) -> Any:
    first = values[0]
    if all(isinstance(x, float) for x in values):
        return PerRun(name, values) if len(set(map(repr, values))) > 1 else first
    parts = [parts_of(x) for x in values]
    if any(own.keys() != parts[0].keys() for own in parts):
        return first
    joined = {key: _joined([own[key] for own in parts], f"{name}.{key}") for key in parts[0]}
    return with_parts(first, {key: part for key, part in joined.items() if part is not parts[0][key]})


def _require_the_stock_loop(kind: type[Algorithm]) -> None:
    """A trial makes updates without a Trainer, so it could not vouch for these."""
    for parent in kind.__mro__[: kind.__mro__.index(Algorithm)]:
        for name in vars(parent):
            if name in LOOP_HOOKS or (name.startswith("on_") and not is_built_in(parent)):
                raise CannotStack(f"{parent.__name__} has a {name} of its own")


def _require_the_same_batches(models: Sequence[Algorithm]) -> None:
    samplings = [model.sampling for model in models]
    for name in (field.name for field in fields(samplings[0]) if field.name not in ("gammas", "rollout")):
        sides = [repr(getattr(sampling, name)) for sampling in samplings]
        if len(set(sides)) > 1:
            raise CannotStack(f"their batches differ in {name}", sides)


def _require_nothing_else_differs(joined: Algorithm, before: list[PythonState]) -> None:
    """Such as a whole number that `build` derived from a setting, or a setting in a closure or a plain tensor."""
    for name, value in PythonState(joined, []).values.items():
        if isinstance(value, str | bytes | frozenset):
            sides = [state.values.get(name) for state in before]
            if len(set(sides)) > 1:
                raise CannotStack(f"they differ in {name}, which a stack holds once", sides)
    stacked = {f"self.{name}" for name, _ in [*joined.named_parameters(), *joined.named_buffers()]}
    for name, tensor in before[0].tensors.items():
        is_stacked = name in stacked or isinstance(tensor, nn.Parameter)
        if not is_stacked and not all(torch.equal(tensor, state.tensors[name]) for state in before):
            sides = [repr(state.tensors[name].tolist()) for state in before]
            raise CannotStack(f"they differ in the tensor {name}, which is no buffer", sides)


def _require_no_other_use(stack: Algorithm) -> None:
    """Outside the update, only the discounts and rewards of a batch and the learning rates are each run's own."""
    sampling, rewards = stack.sampling, stack.rewards
    for layer in stack.actor.modules():
        for number in numbers_in([vars(layer)[key] for key in _attributes(layer)]):
            same_for_all(number, "is part of the policy")
    same_for_all(stack.settings.final_lr_scale, "shapes the schedule of rates")
    if sampling.observes or sampling.best_episodes < 1:
        same_for_all(sampling.gammas[0], "discounts whole episodes")
    if "return_to_go" in sampling.extras:
        scaling = [rewards.scale, rewards.shift, rewards.extrinsic, getattr(stack.settings, "return_range", None)]
        for number in numbers_in([sampling.gammas[0], scaling]):
            same_for_all(number, "is part of the stored returns to go")
