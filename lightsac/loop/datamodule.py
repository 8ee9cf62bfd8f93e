"""What both DataModules share: one endless epoch in which each batch is one update, and evaluation."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from gymnasium import Space
from lightning import LightningDataModule, Trainer
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor

from lightsac.core import ranks, targets
from lightsac.core.batch import Batch
from lightsac.core.errors import UserError
from lightsac.core.learner import Learner
from lightsac.core.spec import Spec
from lightsac.datasets.dataset import Dataset
from lightsac.datasets.sources import load_log
from lightsac.envs.factory import EnvFactory
from lightsac.loop.evaluator import Evaluator
from lightsac.loop.schedule import StepSchedule
from lightsac.loop.scoring import evaluation_of_run
from lightsac.replay.sampler import Sampler
from lightsac.settings.job import Job
from lightsac.settings.options import parse
from lightsac.settings.run import EvalSettings

Data = Any  # a name, a path, a Log, a Dataset, a dict of arrays or a data frame
ENDLESS = 2**40


class DataModule(LightningDataModule):
    spec: Spec
    unit: str
    sampler: Sampler
    trainer: Trainer

    def __init__(self, steps: int | None, seed: int | Sequence[int] | None, eval: Mapping[str, Any] | None) -> None:
        super().__init__()
        seed = torch.initial_seed() if seed is None else seed
        self.steps, self.seeds = steps, [int(x) for x in (seed if isinstance(seed, Sequence) else [seed])]
        given = dict(eval or {})
        targets.allow(given)
        # In Python, the task to evaluate in can be anything that makes an environment.
        self.eval_env: Any = None if isinstance(given.get("env"), Mapping | str | None) else given.pop("env")
        self.eval_settings, self.evaluates_in_fit = parse(EvalSettings, given, "eval"), eval is not None
        if self.eval_settings.env is not None:
            self.eval_env = dict(self.eval_settings.env)
        self.evaluates_by_step = "every" in given
        self.evaluator = Evaluator(self.eval_settings, self.seeds)
        self.dataset: Dataset | None = None
        self.learner: Any = None
        self.updates = 0  # the batches handed out
        self.trouble: str | None = None  # why it cannot go on
        # Callbacks add to these. They run between two updates, and between two environment steps.
        self.between_steps: list[Callable[[], None]] = []
        self.wants_pause: Callable[[], bool] | None = None
        self.shortcut: Callable[[Batch], bool] | None = None  # makes the update itself, if Lightning need not see it
        self._changing, self._handed_at = False, -1

    @property
    def step(self) -> int:
        """Environment steps so far, or updates offline."""
        raise NotImplementedError

    @property
    def settled(self) -> bool:
        """No update is owed for the steps taken so far."""
        return True

    @property
    def finished(self) -> bool:
        return self.steps is not None and self.step >= self.steps and self.settled

    @property
    def is_whole(self) -> bool:
        """A checkpoint of this moment would go on exactly: no step is half stored, and no update half made."""
        return not self._changing and self.learner.updates > self._handed_at

    def features(self) -> list[str]:
        raise NotImplementedError

    def check(self, learner: Learner, processes: int = 1) -> None:
        """Refuse, before anything is trained, what this data and that algorithm cannot do together."""
        features = self.features()
        if processes > 1:
            features.append("ddp")
        learner.require(features)
        fix = (
            "Build the model from data.spec. To go on from a log in an environment, read the log with that "
            "environment's spaces: OfflineDataModule(..., spaces=(env.observation_space, env.action_space))."
        )
        learner.spec.require_same(self.spec, "The model", "the DataModule", fix)
        if learner.sampling.batch_size % processes:
            raise UserError(f"algo.batch_size is shared among {processes} processes. Make it a multiple of that.")
        if learner.runs != len(self.seeds):
            raise UserError(f"The model holds {learner.runs} seeds, and the DataModule {len(self.seeds)}.")
        if self.evaluator.task is not None:
            self.evaluator.task.check()
        learner.observe_returns(self.dataset.whole_returns() if self.dataset else None)

    def planned_updates(self) -> float:
        trainer = self.trainer
        limits = [trainer.max_steps, self.steps and self.updates_for(self.steps)]
        if isinstance(trainer.limit_train_batches, int) and trainer.max_epochs:  # -1 stands for no limit
            limits.append(trainer.max_epochs * trainer.limit_train_batches)
        return min((limit for limit in limits if limit is not None and limit >= 0), default=math.inf)

    def job(self) -> Job:
        """What the defaults follow."""
        return Job(self.planned_updates(), acts=False, spec=self.spec)

    def updates_for(self, steps: int) -> float:
        return steps

    def allocate(self, device: torch.device) -> None:
        raise NotImplementedError

    def advance(self) -> bool:
        """Acts if that comes next. Returns whether an update is due."""
        return True

    def sample(self) -> Batch:
        raise NotImplementedError

    def next_batch(self) -> Batch | None:
        if not self.advance():
            return None
        self._handed_at, self.progress = self.learner.updates, self._progress()
        batch = self.sample()
        self.updates += 1
        return batch

    def update_priorities(self, td_error: Tensor) -> None:
        self.sampler.write_back(td_error)

    def take_returns(self) -> list[float | None]:
        """Each run's mean return, over the training episodes that ended since the last call."""
        return [None] * len(self.seeds)

    def largest_reward(self) -> float:
        """In magnitude, unscaled."""
        raise NotImplementedError

    def local_state(self) -> dict[str, Any]:
        raise NotImplementedError

    def load_local_state(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def evaluate_in(self, task: EnvFactory | None) -> None:
        """`task` is the one that the run is about, from which `eval.env` may differ."""
        self.evaluator.evaluation = evaluation_of_run(task, self.dataset, self.spec, self.eval_settings, self.eval_env)

    # Lightning's hooks

    def setup(self, stage: str) -> None:
        trainer, learner = self.trainer, self.trainer.lightning_module
        if not hasattr(learner, "sampling"):
            raise UserError(f"{type(self).__name__} feeds a lightsac.Algorithm, not {type(learner).__name__}.")
        if stage != TrainerFn.FITTING:
            if self.dataset is not None:  # held-out TD errors need the rewards as they were scaled in training
                learner.observe_returns(self.dataset.whole_returns())  # type: ignore[operator]
            return
        if not learner.updates:
            learner.follow_the_job(self.job())  # type: ignore[operator]
        self.check(learner, ranks.count())  # type: ignore[arg-type]
        self.between_steps, self.wants_pause, self.shortcut, self.progress = [], None, None, 0.0
        self._changing, self._handed_at = False, -1
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        if self.evaluates_by_step and not any(isinstance(x, StepSchedule) for x in callbacks):
            callbacks.insert(0, StepSchedule(eval_every=self.eval_settings.every))
        if learner is not self.learner:  # the same model goes on with what it has collected
            self.learner, self.updates = learner, 0
            self.batch_size = self.learner.sampling.batch_size // ranks.count()
            self.allocate(trainer.strategy.root_device)

    def teardown(self, stage: str) -> None:
        self.evaluator.close()

    def on_exception(self, exception: BaseException) -> None:
        self.teardown(TrainerFn.FITTING)

    def train_dataloader(self) -> "Loader":
        return Loader(self)

    def val_dataloader(self) -> "OneBatch":
        asked = self.evaluates_in_fit or self.trainer.state.fn != TrainerFn.FITTING
        return OneBatch(lambda learner: self.evaluator.scores(learner, in_environment=asked))

    def test_dataloader(self) -> "OneBatch":
        return self.val_dataloader()

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # it was sampled there

    def state_dict(self) -> dict[str, Any]:
        if self.learner is None:  # it has only been evaluated on
            return {}
        return {"ranks": ranks.gather(self.local_state()), "updates": self.updates}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self.trainer.state.fn != TrainerFn.FITTING:
            return
        if len(state_dict["ranks"]) != ranks.count():
            raise UserError(f"The checkpoint was saved by {len(state_dict['ranks'])} processes. Resume with as many.")
        self.updates = state_dict["updates"]
        self.batch_size = self.learner.sampling.batch_size // ranks.count()  # which may now be the checkpoint's
        self.load_local_state(state_dict["ranks"][ranks.index()])

    def _progress(self) -> float:
        done = self.step / self.steps if self.steps else self.trainer.global_step / self.planned_updates()
        return min(max(done, 0.0), 1.0)


class Loader:
    """Not a DataLoader, whose workers would sample a frozen copy of replay. It has a length, because Lightning
    otherwise fetches one batch ahead, which would act with a stale policy and lose a batch on resume."""

    def __init__(self, data: DataModule) -> None:
        self.data = data

    def __len__(self) -> int:
        limit = self.data.trainer.max_steps
        return limit if limit > 0 and self.data.wants_pause is None else ENDLESS

    def __iter__(self) -> Iterator[Batch | tuple[()]]:
        data, trainer = self.data, self.data.trainer
        batch: Batch | tuple[()] | None
        while True:
            for hook in data.between_steps:
                hook()
            if trainer.should_stop and not trainer.min_steps:
                return
            if data.trouble and not data.between_steps:
                raise RuntimeError(data.trouble)
            if data.wants_pause and data.wants_pause():
                batch = ()  # no update, but Lightning logs and validates only after a batch
            elif data.finished:
                trainer.should_stop = True
                return
            else:
                batch = data.next_batch()
            if batch is None or (batch and data.shortcut and data.shortcut(batch)):
                continue
            trainer.should_stop |= data.finished
            yield batch

    # With these, Lightning knows that it can resume in mid-epoch. The state is the DataModule's.

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class OneBatch:
    """The validation loop's only batch is the function that scores a model."""

    def __init__(self, score: Callable[[Learner], list[dict[str, float]]]) -> None:
        self.score = score

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[Any]:
        yield self.score


def as_dataset(data: Data, spaces: tuple[Space, Space] | None, **reading: Any) -> Dataset:
    """`spaces` are an environment's. Without them, they are guessed from data that has none of its own."""
    if isinstance(data, Dataset):
        return data
    return Dataset(load_log(data, spaces, **reading))
