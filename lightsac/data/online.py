"""The DataModule for runs that act: it collects, stores, and samples as updates fall due."""

from collections.abc import Sequence
from typing import Any

import torch

from lightsac.core import ranks
from lightsac.core.batch import Batch
from lightsac.core.errors import UserError
from lightsac.core.learner import Learner
from lightsac.data.feed import Data, Feed, as_dataset
from lightsac.envs.collector import Collector
from lightsac.envs.make import Task
from lightsac.replay.off_policy import OffPolicyRhythm
from lightsac.replay.on_policy import OnPolicyRhythm
from lightsac.replay.sampler import ReplaySettings, Sampler
from lightsac.settings.options import parse

LEARNING_STARTS = 10_000


class ReplayDataModule(Feed):
    """`env` is a Gymnasium id, or a dict with `id` and any of `kwargs`, `wrappers` and `count`.
    `data` gives the share `mix` of each batch, or GAIL's demonstrations."""

    unit = "environment steps"

    def __init__(
        self,
        env: str | dict[str, Any],
        *,
        learning_starts: int | None = None,
        replay: dict[str, Any] | None = None,
        data: Data | None = None,
        mix: float | None = None,
        steps: int | None = None,
        seed: int | Sequence[int] | None = None,
    ) -> None:
        super().__init__(steps, seed)
        self.task = parse(Task, {"id": env} if isinstance(env, str) else env, "env")
        self.settings = parse(ReplaySettings, replay or {}, "replay")
        self.spec, _ = self.task.inspect()
        self.learning_starts, self.mix = learning_starts, mix
        self.dataset = None if data is None else as_dataset(data)
        self.env_steps = 0

    @property
    def step(self) -> int:
        return self.env_steps

    @property
    def settled(self) -> bool:
        return not self.rhythm.update_is_due(self.env_steps)

    def features(self) -> list[str]:
        return ["online"] + ["prioritized"] * self.settings.prioritized + ["mix"] * (self.mix is not None)

    def check(self, learner: Learner, processes: int = 1) -> None:
        super().check(learner, processes)
        sampling = learner.sampling
        if self.dataset is None:
            if self.mix is not None or sampling.demonstrations:
                raise UserError("Mixing (data.mix, algo=rlpd) and GAIL need a log. Add data=...")
        elif self.mix is None and not sampling.demonstrations:
            raise UserError("The data would not be used. Set mix to the share of each batch that comes from it.")
        else:
            name = self.dataset.log.id
            self.dataset.spec.require_same(self.spec, name, self.task.name, "Pick the environment that made the data.")
            if self.mix is not None and self.dataset.spec.masked != self.spec.masked:
                raise UserError(f"Only one of {name} and {self.task.name} has action masks. Mixing needs both.")
        if sampling.rollout and (self.learning_starts or self.settings.changed()):
            raise UserError("learning_starts and replay.* have no effect on an on-policy algorithm. Leave them out.")
        if not sampling.rollout and self.settings.capacity < max(sampling.batch_size, processes * self.task.count):
            raise UserError("replay.capacity must hold a batch, and one step of every environment. Raise it.")

    def first_update_at(self, learner: Learner) -> int:
        sampling = learner.sampling
        return sampling.rollout.steps if sampling.rollout else max(self.random_steps(learner) + 1, sampling.batch_size)

    def random_steps(self, learner: Learner) -> int:
        if learner.sampling.rollout:
            return 0
        return LEARNING_STARTS if self.learning_starts is None else self.learning_starts

    def allocate(self, device: torch.device) -> None:
        learner = self.learner
        self.env_steps, self.warm_up, self.wants = 0, self.random_steps(learner), learner.sampling
        self.logged: Sampler | None = None
        if self.dataset is not None:
            self.logged = self.dataset.sampler(learner, self.seeds, device, ReplaySettings())
        self.rhythm: OnPolicyRhythm | OffPolicyRhythm
        if learner.sampling.rollout:
            self.rhythm = OnPolicyRhythm(learner, self.seeds, device, self.task.count)
        else:
            mixed = (self.logged, self.mix) if self.logged and self.mix else None
            self.rhythm = OffPolicyRhythm(learner, self.seeds, device, self.settings, self.warm_up, mixed)
        self.start_acting()

    def start_acting(self) -> None:
        self.collector = Collector(self.task, self.spec, self.learner.actor, self.seeds, ranks.index())

    def collect(self) -> None:
        self.rhythm.before_acting()
        steps = self.collector.step(at_random=self.env_steps < self.warm_up)
        self.rhythm.store(steps, range(len(self.collector.lanes)))
        self.env_steps += self.task.count * ranks.count()

    def next_batch(self) -> Batch | None:
        self.rhythm.sampler.write_back()
        if self.settled:
            self.collect()
            if self.settled:
                return None
        self.note_progress()
        batch = self.rhythm.next_batch()
        if self.wants.experience:
            batch = batch._replace(experience=self._single_steps(self.rhythm.sampler))
        if self.wants.demonstrations and self.logged:
            batch = batch._replace(demonstrations=self._single_steps(self.logged))
        return batch

    def take_returns(self) -> list[list[float]]:
        taken, self.collector.returns = self.collector.returns, [[] for _ in self.seeds]
        return taken

    def largest_reward(self) -> float:
        replays = [sampler.replay for sampler in (self.rhythm.sampler, self.logged) if sampler and sampler.size]
        return max((replay.column("reward").abs().max().item() for replay in replays), default=0.0)

    def local_state(self) -> dict[str, Any]:
        return {
            "env_steps": self.env_steps,
            "rhythm": self.rhythm.state_dict(),
            "logged": self.logged.state_dict() if self.logged else None,
            "acting": self.acting_state(),
        }

    def load_local_state(self, state: dict[str, Any]) -> None:
        self.env_steps = state["env_steps"]
        self.rhythm.load_state_dict(state["rhythm"])
        if self.logged:
            self.logged.load_state_dict(state["logged"])
        self.resume_acting(state["acting"])

    def acting_state(self) -> dict[str, Any]:
        return self.collector.state_dict()

    def resume_acting(self, state: dict[str, Any]) -> None:
        for lane in self.collector.load_state_dict(state):
            self.rhythm.sampler.replay.open_rows.pop(lane, None)

    def teardown(self, stage: str) -> None:
        if hasattr(self, "collector"):
            self.collector.close()

    def _single_steps(self, sampler: Sampler) -> Batch:
        return sampler.windows.single_steps(sampler.uniform_rows(self.batch_size))
