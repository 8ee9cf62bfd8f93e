"""What both DataModules share: one endless epoch in which each batch is one update."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from lightning import LightningDataModule

from lightsac.core import ranks
from lightsac.core.batch import Batch
from lightsac.core.errors import UserError
from lightsac.core.learner import Learner
from lightsac.core.spec import Spec
from lightsac.datasets.dataset import Dataset
from lightsac.datasets.log import Log
from lightsac.datasets.sources import resolve
from lightsac.replay.storage import Replay

Data = str | Log | Dataset


class Feed(LightningDataModule):
    spec: Spec
    learner: Learner
    unit: str

    def __init__(self, steps: int | None, seed: int | Sequence[int] | None) -> None:
        super().__init__()
        seed = torch.initial_seed() if seed is None else seed
        self.steps, self.seeds = steps, [seed] if isinstance(seed, int) else list(seed)
        self.yields_while_collecting = False  # an empty batch, so that callbacks can act between updates
        self.dataset: Dataset | None = None
        self.held_out: Replay | None = None
        self.trouble: str | None = None  # why it cannot go on

    @property
    def step(self) -> int:
        raise NotImplementedError

    @property
    def settled(self) -> bool:
        """No update is owed for the steps taken so far."""
        return True

    @property
    def finished(self) -> bool:
        return self.steps is not None and self.step >= self.steps and self.settled

    def features(self) -> list[str]:
        raise NotImplementedError

    def check(self, learner: Learner, processes: int = 1) -> None:
        """Refuse, before anything is trained, what this data and that algorithm cannot do together."""
        learner.require(*self.features(), *["ddp"] * (processes > 1))
        learner.spec.require_same(self.spec, "The model", "the DataModule", "Build the model from data.spec.")
        if learner.sampling.batch_size % processes:
            raise UserError(f"algo.batch_size is shared among {processes} processes. Make it a multiple of that.")

    def allocate(self, device: torch.device) -> None:
        raise NotImplementedError

    def next_batch(self) -> Batch | None:
        raise NotImplementedError

    def take_returns(self) -> list[list[float]]:
        """Per run, of the training episodes finished since the last call."""
        return [[] for _ in self.seeds]

    def largest_reward(self) -> float:
        """In magnitude, unscaled."""
        raise NotImplementedError

    def local_state(self) -> dict[str, Any]:
        raise NotImplementedError

    def load_local_state(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def setup(self, stage: str) -> None:
        assert self.trainer is not None
        self.learner = self.trainer.lightning_module  # type: ignore[assignment]
        self.check(self.learner, ranks.count())
        self.batch_size = self.learner.sampling.batch_size // ranks.count()
        self.allocate(self.trainer.strategy.root_device)

    def train_dataloader(self) -> "Loader":
        return Loader(self)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # it was sampled there

    def note_progress(self) -> None:
        assert self.trainer is not None
        done = self.step / self.steps if self.steps else max(self.learner.updates / self.trainer.max_steps, 0)
        self.learner.__dict__["progress"] = done  # past nn.Module's slow __setattr__

    def state_dict(self) -> dict[str, Any]:
        return {"ranks": ranks.gather(self.local_state())}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.load_local_state(state_dict["ranks"][ranks.index()])


class Loader:
    """Not a DataLoader, whose workers would sample a frozen copy of replay. It has a length, because Lightning
    otherwise fetches one batch ahead, which would act with a stale policy and lose a batch on resume."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed

    def __len__(self) -> int:
        assert self.feed.trainer is not None
        limit = self.feed.trainer.max_steps
        return limit if limit > 0 else 2**40

    def __iter__(self) -> Iterator[Batch | tuple[()]]:
        feed = self.feed
        assert feed.trainer is not None
        while not feed.finished:
            batch = feed.next_batch()
            if batch is not None or feed.yields_while_collecting:
                yield batch or ()
            elif feed.trouble:
                raise RuntimeError(feed.trouble)
        feed.trainer.should_stop = True


def as_dataset(data: Data) -> Dataset:
    if isinstance(data, Dataset):
        return data
    return Dataset(data if isinstance(data, Log) else resolve(str(data)))
