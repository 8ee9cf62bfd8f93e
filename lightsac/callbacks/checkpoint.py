"""One checkpoint that is kept up to date, so that no work is lost."""

import time
from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch import callbacks

from lightsac.core import ranks
from lightsac.core.errors import Diverged, notice
from lightsac.loop.schedule import crossed


class Checkpoint(callbacks.Checkpoint):
    """Saves to `path` every so many `seconds`, every `every` steps, at the end, and after an exception that left the
    run whole, as one in the environment does. It also saves while a run only collects."""

    def __init__(self, path: str | Path, seconds: float = 300, every: int | None = None) -> None:
        self.path, self.seconds, self.every = Path(path), seconds, every
        self.is_training = self.is_up_to_date = False

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.trainer, self.vote, self.saved_at = trainer, ranks.Vote(), time.monotonic()
        self.data: Any = trainer.datamodule  # type: ignore[attr-defined]
        self.data.between_steps.append(self._save_if_due)
        self.step, self.is_training, self.is_up_to_date = self.data.step, True, False

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._save()
        self.is_training, self.is_up_to_date = False, True

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        # The other ranks of a DDP run know nothing of the exception, and a checkpoint needs them all.
        if self.is_training and self.data.is_whole and ranks.count() == 1 and not isinstance(exception, Diverged):
            try:
                self._save()
                self.is_up_to_date = True
            except (OSError, Diverged) as error:  # it must not hide the one that ended the run
                notice(f"Could not save: {error}")
        self.is_training = False

    def _save_if_due(self) -> None:
        late = self.vote(time.monotonic() - self.saved_at > self.seconds)
        due = crossed(self.step, self.data.step, self.every) and self.data.settled
        if (late or due) and not self.data.finished:
            self._save()

    def _save(self) -> None:
        self.is_training = False  # a save that fails is not tried again on the way out
        self.trainer.save_checkpoint(self.path, weights_only=False)
        self.is_training, self.saved_at, self.step = True, time.monotonic(), self.data.step
