"""Logging and evaluating by environment steps, where Lightning counts batches."""

import math
from functools import partial
from typing import Any

from lightning import Callback, Trainer

from lightsac.core.batch import Batch
from lightsac.loop import lightning_loop


class StepSchedule(Callback):
    """Evaluates every `eval_every` steps and at the end, and logs every `log_every` and at each evaluation.

    A step is an environment step, or an update offline. It also becomes the step of every logger. When something
    falls due while the run only collects, Lightning gets the empty batch `()`. While nothing is due, updates go
    past its loop, which costs as much as a fifth of a small one, unless a hook or a callback could miss them.
    """

    def __init__(self, eval_every: int, log_every: int | None = None) -> None:
        self.eval_every, self.log_every = eval_every, log_every
        self.handled = 0  # the last step that was looked at
        self.evaluated = 0  # the last step at which an evaluation began
        self.evaluation_is_owed = self.must_repeat = False

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        if stage == "fit":
            self.data: Any = trainer.datamodule  # type: ignore[attr-defined]
            self.data.wants_pause = self.is_due
            trainer.check_val_every_n_epoch = None  # so that checkpoints and early stopping follow validation

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        trainer.val_check_batch = math.inf
        if self.log_every is not None and not lightning_loop.needs_every_batch(trainer):
            self.data.shortcut = partial(self._update_directly, trainer, pl_module)

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        log, evaluate = self._due()
        if batch and trainer.global_step + 1 == trainer.max_steps:
            log = evaluate = True
        if log or self.data.settled:
            self.handled = self.data.step
        if evaluate:
            self.evaluated = self.data.step
        self.evaluation_is_owed, self.must_repeat = evaluate, False
        trainer.val_check_batch = 1 if evaluate else math.inf
        if self.log_every is not None:
            trainer.log_every_n_steps = int(log)  # type: ignore[attr-defined]
            lightning_loop.set_logger_step(trainer, self.data.step)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.evaluation_is_owed = False

    def state_dict(self) -> dict[str, Any]:
        return {"handled": self.handled, "evaluated": self.evaluated, "evaluation_is_owed": self.evaluation_is_owed}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.handled, self.evaluated = state_dict["handled"], state_dict["evaluated"]
        self.evaluation_is_owed = self.must_repeat = state_dict["evaluation_is_owed"]

    def is_due(self) -> bool:
        return any(self._due())

    def _update_directly(self, trainer: Trainer, model: Any, batch: Batch) -> bool:
        if self.is_due() or model.window.is_about_to_fold():  # which the health check looks at
            return False
        if self.data.settled:
            self.handled = self.data.step
        model.make_update(batch)
        lightning_loop.count_batch(trainer)
        return True

    def _due(self) -> tuple[bool, bool]:
        """Whether to log, and whether to evaluate."""
        step = self.data.step
        if self.data.finished and self.evaluated < step:  # also if it was stopped at this step, and now ends there
            return True, True
        if step <= self.handled or not self.data.settled:
            return False, self.must_repeat
        evaluate = crossed(self.handled, step, self.eval_every)
        return evaluate or crossed(self.handled, step, self.log_every), evaluate or self.must_repeat


def crossed(before: int, now: int, every: int | None) -> bool:
    return every is not None and now // every > before // every
