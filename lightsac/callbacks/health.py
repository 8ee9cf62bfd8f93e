"""Signs that training has diverged."""

from collections.abc import Sequence
from typing import Any

import torch
from lightning import Callback, Trainer

from lightsac.core.errors import Diverged, notice
from lightsac.core.per_run import of_run
from lightsac.loop import lightning_loop
from lightsac.nets.layers import by_run

MARGIN = 5
NATS_PER_PART = 2  # a generous size for the entropy term of one action dimension or branch


class HealthCheck(Callback):
    """Ends a run whose loss or weights are not finite, before that is saved. Warns once of runaway Q values.

    Of several seeds, the others go on. `failed` says what happened to each that did not. A warning calls the runs by
    their `names`, or else by their seeds.
    """

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = names
        self.failed: dict[int, str] = {}
        self.warned = False

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        logs = lightning_loop.is_logging_step(trainer)
        if logs or not pl_module.window.non_finite.keys() <= self.failed.keys():
            self._check(pl_module)
        if logs and not self.warned and trainer.is_global_zero:
            self._warn(pl_module, trainer.datamodule)  # type: ignore[attr-defined]

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._check(pl_module)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        self._check(pl_module)

    def _check(self, model: Any) -> None:
        model.window.fold()
        for run, what in (_non_finite_weights(model) | model.window.non_finite).items():
            self.failed.setdefault(run, f"{what} became NaN or infinite by update {model.updates:,}")
        if len(self.failed) == model.runs:
            raise Diverged(self.failed[0])

    def _warn(self, model: Any, data: Any) -> None:
        for run, called in enumerate(self.names or [f"seed {seed}" for seed in data.seeds]):
            row = {name: values[run].item() for name, values in model.last_means.items()}
            if run not in self.failed and not self.warned and (warning := _runaway_q(row, model, data, run)):
                self.warned = True
                notice(f"Warning for {called}: {warning}")


def _non_finite_weights(model: Any) -> dict[int, str]:
    """Per broken run, a weight's name."""
    names, weights = zip(*model.named_parameters(), strict=True)
    finite = torch.stack([by_run(x.detach(), model.runs).sum((0, 2)).isfinite() for x in weights], 1).tolist()
    return {run: f"the weight {names[flags.index(False)]}" for run, flags in enumerate(finite) if not all(flags)}


def _runaway_q(row: dict[str, float], model: Any, data: Any, run: int) -> str | None:
    gamma = max(of_run(model.sampling.gammas, run))
    if "critic/q" not in row or gamma == 1 or model.rewards.learned or model.sampling.observes:
        return None  # the rewards set no bound, or the algorithm may have rescaled them
    alpha = max((x for name, x in row.items() if name.startswith("temperature/alpha")), default=1.0)
    entropy = NATS_PER_PART * (model.spec.continuous + len(model.spec.branches)) * alpha
    if abs(row["critic/q"]) * (1 - gamma) <= MARGIN * entropy:
        return None  # without a pass over the rewards
    rewards = model.rewards
    largest = data.largest_reward() / (rewards.unit.of_runs(model.runs)[run] or 1)
    reward = of_run(rewards.extrinsic.strength * (largest * rewards.scale + abs(rewards.shift)), run)
    if abs(row["critic/q"]) * (1 - gamma) <= MARGIN * (reward + entropy):
        return None
    return (
        f"Q is {row['critic/q']:,.0f} at step {data.step:,}, "
        f"but the rewards allow at most ±{reward / (1 - gamma):,.0f}. "
        "The critic is diverging: try a lower algo.lr, net.critic_layer_norm=true, or another algo.penalty_weight."
    )
