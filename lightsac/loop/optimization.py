"""Lightning makes new optimisers for each `fit`, and under manual optimisation steps no scheduler. This mends both."""

import copy
from collections.abc import Collection
from typing import Any

from lightning import Trainer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from lightsac.core.errors import UserError, notice
from lightsac.engine.optimizers import SCHEDULED, decayed
from lightsac.settings.algo import AlgorithmSettings

RATES = ("lr", SCHEDULED)


class Optimization:
    """Of one `fit`. Make it while the optimisers are new."""

    def __init__(self, trainer: Trainer, settings: AlgorithmSettings) -> None:
        self.optimizers, self.schedulers = list(trainer.optimizers), list(trainer.lr_scheduler_configs)
        self.settings = settings
        self.first_rates = [float(group["lr"]) for group in self._groups()]
        for group, rate in zip(self._groups(), self.first_rates, strict=True):
            group[SCHEDULED] = rate
        self._steps_seen: list[int] | None = None
        if self.schedulers and settings.lr_decay != "none":
            raise UserError("A scheduler and algo.lr_decay would both set the learning rates. Keep one of them.")
        if any(x.interval != "step" or isinstance(x.scheduler, ReduceLROnPlateau) for x in self.schedulers):
            raise UserError(
                "A run is one epoch, so a scheduler that waits for epochs or a metric would never step. Return it as "
                '{"scheduler": scheduler, "interval": "step", "frequency": n} to step it every n updates, or make and '
                "step it in a callback."
            )

    def go_on_from(self, earlier: "Optimization") -> None:
        """After an earlier `fit` of the same model. Weights may have been frozen or thawed in between."""
        for optimizer in self.optimizers:
            for old in earlier.optimizers:
                if type(old) is type(optimizer) and _name(old) == _name(optimizer):
                    _take_over(optimizer, old)
        for new, before in zip(self.schedulers, earlier.schedulers, strict=False):
            if type(new.scheduler) is type(before.scheduler):
                new.scheduler.load_state_dict(before.scheduler.state_dict())

    def states_to_load(self, saved: list[dict[str, Any]], changed: Collection[str]) -> list[dict[str, Any]]:
        """A checkpoint's optimiser states, fitted to today's optimisers. `changed` are the settings that differ."""
        is_by_settings = self.settings.lr_decay != "none" or any(key.endswith("lr") for key in changed)
        has_new_arguments = any("optimizer" in key for key in changed)
        states, left = [], list(saved)
        for optimizer in self.optimizers:
            fresh = optimizer.state_dict()
            fitting = [index for index, state in enumerate(left) if _fits(state, fresh, has_new_arguments)]
            if not fitting:
                notice(f"The checkpoint's state does not fit the optimiser of {_name(optimizer)}, which starts anew.")
                states.append(fresh)
                continue
            state = copy.deepcopy(left.pop(fitting[0]))  # a file that is still mapped cannot be replaced on Windows
            for group, today in zip(state["param_groups"], fresh["param_groups"], strict=True):
                group.setdefault(SCHEDULED, group["lr"] if is_by_settings else today[SCHEDULED])
                if has_new_arguments:
                    group |= {key: x for key, x in today.items() if key not in RATES}
            states.append(state)
        return states

    def set_rates(self, progress: float, updates: int) -> None:
        """A rate that someone else has set keeps its proportion to the scheduled one."""
        settings, length = self.settings, self.settings.lr_decay_updates
        progress = progress if length is None else min(updates / length, 1)
        for group, first in zip(self._groups(), self.first_rates, strict=False):  # a callback may add groups
            before = group[SCHEDULED]
            now = first if settings.lr_decay == "none" else decayed(first, settings, progress)
            if now != before:
                group["lr"] = now if group["lr"] == before or not before else group["lr"] * now / before
                group[SCHEDULED] = now

    def step_schedulers(self, updates: int) -> None:
        if self._steps_seen not in (None, self._scheduler_steps()):
            raise UserError("lightsac steps the schedulers of configure_optimizers. Leave out your own step().")
        for config in self.schedulers:
            if updates % config.frequency == 0:
                config.scheduler.step()  # type: ignore[call-arg]
        self._steps_seen = self._scheduler_steps()

    def _scheduler_steps(self) -> list[int]:
        return [getattr(config.scheduler, "last_epoch", 0) for config in self.schedulers]

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]


def _name(optimizer: Optimizer) -> str | None:
    return optimizer.param_groups[0].get("name")


def _fits(saved: dict[str, Any], fresh: dict[str, Any], may_be_another_kind: bool) -> bool:
    if len(saved["param_groups"]) != len(fresh["param_groups"]):
        return False
    return all(
        old.get("name") in (None, new.get("name"))
        and len(old["params"]) == len(new["params"])
        and (not may_be_another_kind or old.keys() | {SCHEDULED} == new.keys())
        for old, new in zip(saved["param_groups"], fresh["param_groups"], strict=True)
    )


def _take_over(optimizer: Optimizer, old: Optimizer) -> None:
    for group in optimizer.param_groups:
        for old_group in old.param_groups:
            shared = set(group["params"]) & set(old_group["params"])
            if shared and SCHEDULED in old_group:
                group.update({key: old_group[key] for key in RATES})
            optimizer.state.update({x: old.state[x] for x in group["params"] if x in shared and x in old.state})
    optimizer.load_state_dict(optimizer.state_dict())  # which moves the state to its weights' device and type
