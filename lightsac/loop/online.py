"""The DataModule for runs that act: it collects, stores, and samples as updates fall due."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from lightsac.core import ranks, targets
from lightsac.core.arrays import Array, like, namespace
from lightsac.core.batch import Batch, Steps, each
from lightsac.core.errors import UserError, notice
from lightsac.core.learner import Learner
from lightsac.core.messages import activity
from lightsac.datasets.dataset import Dataset
from lightsac.envs.collector import Collector
from lightsac.envs.factory import EnvFactory, EnvSource
from lightsac.envs.interface import Outcome
from lightsac.loop.datamodule import Data, DataModule, as_dataset
from lightsac.loop.scoring import task_of_run
from lightsac.replay.off_policy import ReplayBuffer
from lightsac.replay.on_policy import RolloutBuffer
from lightsac.replay.sampler import Sampler
from lightsac.settings.job import PAPERS_WARM_UP, Job, warm_up
from lightsac.settings.options import parse
from lightsac.settings.replay import ReplaySettings

CATCH_UP_RATE = 4  # times the usual one


class ReplayDataModule(DataModule):
    """`env` is a Gymnasium id, a dict of the `env.` keys, a function that makes an environment, an Env or a VectorEnv.

    `data` gives the share `mix` of each batch, or GAIL's demonstrations. `eval` takes the `eval.` keys.
    """

    unit = "environment steps"

    def __init__(
        self,
        env: EnvSource | EnvFactory,
        *,
        learning_starts: int | None = None,
        replay: Mapping[str, Any] | None = None,
        data: Data | None = None,
        mix: float | None = None,
        steps: int | None = None,
        seed: int | Sequence[int] | None = None,
        eval: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(steps, seed, eval)
        self.settings = parse(ReplaySettings, replay or {}, "replay")
        self.learning_starts, self.mix = learning_starts, mix
        self.dataset = data if isinstance(data, Dataset) else None
        targets.allow(env)
        task = task_of_run(env, self.dataset, required=True)
        if task is None:
            raise UserError("Give the environment as an id, a function, an Env or a VectorEnv, not None.")
        self.task, self.spec, self.repeat = task, task.spec, task.settings.action_repeat
        self.dataset = None if data is None else as_dataset(data, task.spaces)
        if self.dataset is not None:
            self.spec = self.spec.with_images_of(self.dataset.spec).with_record_of(self.dataset.spec)
        self.env_steps = 0  # actions taken
        self.collector: Collector | None = None
        self._resting: dict[str, Any] | None = None  # the collector's state while its environments are closed
        self._has_lost_steps = self._has_lost_episodes = False
        self.evaluate_in(self.task)
        self.evaluator.borrowing = self._lending

    @property
    def step(self) -> int:
        return self.env_steps * self.repeat

    @property
    def settled(self) -> bool:
        return not self.buffer.update_is_due(self._steps_to_learn_for(), self.updates)

    @property
    def sampler(self) -> Sampler:  # type: ignore[override]
        return self.buffer.sampler

    @property
    def envs(self) -> int:
        """How many store their steps in this process."""
        return self.task.count * len(self.seeds)

    def features(self) -> list[str]:
        features = ["online", *self.settings.changed("prioritized", "hindsight")]
        if self.mix is not None:
            features.append("mix")
        return features

    def check(self, learner: Learner, processes: int = 1) -> None:
        super().check(learner, processes)
        self.task.check(len(self.seeds))
        if self.evaluator.task is not None:
            self.evaluator.task.require_apart_from(self.task)
        sampling = learner.sampling
        if self.dataset is None:
            if self.mix is not None or sampling.demonstrations:
                raise UserError("Mixing (data.mix, algo=rlpd) and GAIL need a log. Add data=...")
        elif self.mix is None and not sampling.demonstrations:
            raise UserError("The data would not be used. Set mix to the share of each batch that comes from it.")
        else:
            name = self.dataset.log.id
            self.dataset.spec.require_same(self.spec, name, self.task.name, "Pick the environment that made the data.")
            if self.mix is not None:
                self.dataset.log.require_reward("Mixing a log into online batches")
            if self.mix is not None and self.dataset.spec.masked != self.spec.masked:
                raise UserError(f"Only one of {name} and {self.task.name} has action masks. Mixing needs both.")
        if sampling.rollout and (self.learning_starts or self.settings.changed()):
            raise UserError("learning_starts and replay.* have no effect on an on-policy algorithm. Leave them out.")
        if sampling.rollout and self.task.is_batched and processes > 1:
            raise UserError("Under DDP a batched simulator's rollouts would differ in length. Use one device.")
        if not sampling.rollout and self.settings.capacity < max(sampling.batch_size, processes * self.task.count):
            raise UserError("replay.capacity must hold a batch, and one step of every environment. Raise it.")
        if self.spec.normalize and not learner.spec.normalize:
            raise UserError(f"{self.task.name} has NormalizeObservation, and the model was built without. Remove it.")
        if self.settings.hindsight and sampling.n_steps != (1,):  # an algorithm may have a second n of its own
            learner.require(["hindsight", "n_step"])
        self.goals = self.task.goal_rules() if self.settings.hindsight else None

    def first_update_at(self, learner: Learner) -> int:
        sampling = learner.sampling
        first = sampling.rollout.steps if sampling.rollout else max(self.random_steps(learner) + 1, sampling.batch_size)
        return first * self.repeat

    def random_steps(self, learner: Learner) -> int:
        """Counted in actions. A model that is already trained takes none, unless it is told to."""
        if learner.sampling.rollout:
            return 0
        default = 0 if learner.updates else warm_up(self.steps or math.inf)
        return (default if self.learning_starts is None else self.learning_starts) // self.repeat

    def job(self) -> Job:
        is_plain = self.dataset is None and not self.settings.hindsight
        return Job((self.steps or math.inf) / self.repeat, True, self.spec, self.task.count, is_plain, is_own=True)

    def updates_for(self, steps: int) -> float:
        sampling, actions = self.sampling, steps / self.repeat
        if sampling.rollout:
            return actions * sampling.rollout.epochs / sampling.batch_size
        return max(actions - self.warm_up, 0) / sampling.steps_per_update

    def allocate(self, device: torch.device) -> None:
        learner = self.learner
        self.env_steps, self.warm_up, self.sampling = 0, self.random_steps(learner), learner.sampling
        self._resting, self._catches_up_at_once, self._processes = None, False, ranks.count()
        self.logged: Sampler | None = None
        if self.dataset is not None:
            self.logged = self.dataset.sampler(learner, self.seeds, device, ReplaySettings())
        if self.dataset is not None and self.mix:
            learner.observe_rewards(torch.full([len(self.seeds)], self.dataset.largest_reward()))
        self.buffer: RolloutBuffer | ReplayBuffer
        if self.sampling.rollout:
            self.buffer = RolloutBuffer(learner, self.seeds, device, self.envs)
        else:
            mixed = (self.logged, self.mix) if self.logged and self.mix else None
            rows = self._expected_rows()
            self.buffer = ReplayBuffer(learner, self.seeds, device, self.envs, self.settings, mixed, self.goals, rows)

    def advance(self) -> bool:
        if self.settled:
            self.collect()
        return not self.settled

    def collect(self) -> None:
        collector = self.collector or self._start_acting()
        self.buffer.before_acting()
        steps, outcome = collector.step(at_random=self.env_steps < self.warm_up)
        self._changing = True
        self.learner.observe_rewards(steps.reward)
        taken = self.task.count * ranks.count()
        if outcome.real is None and outcome.lost is None:
            self.buffer.store(steps, slice(None))
        else:
            self._store_what_happened(steps, outcome)
            taken = taken if outcome.real is None or ranks.count() > 1 else int(outcome.real.sum())
        if isinstance(self.buffer, ReplayBuffer):  # a rollout is observed as a whole, after its updates
            self.learner.observe(self.buffer.as_sampled(steps))
        self.env_steps += taken
        self._changing = False

    def sample(self) -> Batch:
        batch = self.buffer.next_batch(self.progress)
        if self.sampling.experience:
            batch = batch._replace(experience=self._single_steps(self.sampler))
        if self.sampling.demonstrations and self.logged:
            batch = batch._replace(demonstrations=self._single_steps(self.logged))
        return batch

    def take_returns(self) -> list[float | None]:
        return (self.collector or self._start_acting()).take_returns()

    def largest_reward(self) -> float:
        replays = [sampler.replay for sampler in (self.sampler, self.logged) if sampler and sampler.size]
        return max((replay.column("reward").abs().max().item() for replay in replays), default=0.0)

    def local_state(self) -> dict[str, Any]:
        return {
            "env_steps": self.env_steps,
            "warm_up": self.warm_up,
            "catches_up_at_once": self._catches_up_at_once,
            "buffer": self.buffer.state_dict(),
            "logged": self.logged.state_dict() if self.logged else None,
            "acting": self._resting or (self.collector.state_dict() if self.collector else None),
        }

    def load_local_state(self, state: dict[str, Any]) -> None:
        self._stop_acting()
        if self.sampling != self.learner.sampling:  # it has taken sizes from the checkpoint
            self.allocate(self.trainer.strategy.root_device)
        self.env_steps, self._resting = state["env_steps"], state["acting"]
        if state["warm_up"] is not None:
            self.warm_up = state["warm_up"]
        elif self.learning_starts is None and not self.sampling.rollout:  # it had not followed the budget
            self.warm_up = PAPERS_WARM_UP // self.repeat
        self._catches_up_at_once = state["catches_up_at_once"]
        self.buffer.load_state_dict(state["buffer"])
        if self.logged:
            self.logged.load_state_dict(state["logged"])

    def teardown(self, stage: str) -> None:
        super().teardown(stage)
        self._stop_acting()

    def _steps_to_learn_for(self) -> int:
        """Those after the warm-up. Updates that had to wait for a first batch catch up gradually."""
        steps = self.env_steps - self.warm_up
        if self._catches_up_at_once or not isinstance(self.buffer, ReplayBuffer):
            return steps
        return min(steps, CATCH_UP_RATE * (self.env_steps + 1 - self.buffer.from_replay * self._processes))

    def _expected_rows(self) -> float:
        """That this process will store for each seed."""
        actions = math.inf if self.steps is None else self.steps / self.repeat
        if self.trainer.max_steps >= 0:
            learning = self.trainer.max_steps * self.sampling.steps_per_update
            actions = min(actions, max(self.warm_up, self.sampling.batch_size) + learning)
        return actions // ranks.count() + 2 * self.envs

    def _start_acting(self) -> Collector:
        """On the first step, when a checkpoint has been loaded and the model is on its device."""
        spec = self.spec.read_as(self.learner.spec)
        envs = self.task.training(spec, self.seeds, ranks.index())
        self.collector = collector = Collector(envs, spec, self.learner, self.seeds, ranks.index())
        if self._resting is not None:
            self._go_on(collector, self._resting)
        return collector

    def _go_on(self, collector: Collector, state: dict[str, Any]) -> None:
        wanted = self.task.settings.resume == "replay"
        with activity("Replaying the open episodes"):
            lost = collector.load_state_dict(state, replay=wanted and self.task.repeats)
        if lost and wanted and not self._has_lost_episodes:
            self._has_lost_episodes, self.task.repeats = True, False
            notice(
                "The environment did not repeat its episode from the same seed and actions, or had taken too many to "
                "keep, so a new episode starts. This run will not match an uninterrupted one bit for bit."
            )
        self.buffer.replay.end_episodes(lost)
        self._resting = None

    def _stop_acting(self) -> None:
        if (collector := self.collector) is not None:
            self._resting, self.collector = self._resting or collector.state_dict(), None
            collector.envs.close()

    @contextmanager
    def _lending(self) -> Iterator[None]:
        """Evaluation uses the one environment that there is. Its training episode is then replayed."""
        if self.evaluator.task is not None and self.evaluator.task.source is self.task.source:
            self._stop_acting()
        yield

    def _store_what_happened(self, steps: Steps, outcome: Outcome) -> None:
        """Not a step in which a batched simulator only reset, nor one whose final observation it withheld."""
        if outcome.lost is not None and not self._has_lost_steps and outcome.lost.any():
            self._has_lost_steps = True
            notice(
                f"{self.task.name} resets in the same step and gives no final observation, so the last step of each "
                'truncated episode is dropped. To learn from it, give info["final_obs"].'
            )
        kept: Array = ~outcome.lost if outcome.real is None else outcome.real  # type: ignore[operator]
        envs, like_rows = namespace(kept).where(kept)[0], self.buffer.replay.open_rows
        self.buffer.store(each(lambda x: x[envs], steps), like(envs, like_rows))
        self.buffer.replay.end_episodes(like(~kept, like_rows))

    def _single_steps(self, sampler: Sampler) -> Batch:
        return sampler.windows.single_steps(sampler.uniform_rows(self.batch_size))
