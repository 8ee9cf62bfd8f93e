"""A run's policy, with what its checkpoint says about the run."""

import copy
import os
from dataclasses import dataclass, replace
from typing import Any

from lightsac.core import checkpoint as checkpoints
from lightsac.core import secrets
from lightsac.core.keys import merged
from lightsac.core.spec import Spec
from lightsac.datasets.feature_names import named_as
from lightsac.envs.factory import EnvFactory
from lightsac.loop.scoring import Evaluation, evaluation_of_saved
from lightsac.policy.stored import actor_from
from lightsac.policy.trained import TrainedPolicy
from lightsac.run.folder import with_log_near


@dataclass(frozen=True)
class SavedRun:
    path: str
    policy: TrainedPolicy
    about: dict[str, Any]  # empty for a checkpoint that a plain Trainer saved

    @classmethod
    def read(cls, path: str | os.PathLike) -> "SavedRun":
        checkpoint = checkpoints.read_one_run(path)
        about = checkpoint["lightsac"].get("run", {})
        if about:
            about["config"] = with_log_near(about["config"], checkpoints.find(path).parent)
        return cls(os.fspath(path), TrainedPolicy(actor_from(checkpoint)), about)

    def evaluation(self, other: Any = None, own_task: EnvFactory | None = None) -> Evaluation:
        """In the run's own task, which `other` may change as `eval.env` would."""
        stored = secrets.revealed(self.about.get("task"))
        if stored and own_task is None:
            changes = {"id": other} if isinstance(other, str) else other or {}
            if isinstance(changes, dict):
                inherited = stored | {"kwargs": {}} if changes.get("id") else stored
                secrets.require_known(merged(inherited, changes), "env")
        return evaluation_of_saved(self.policy.spec, own_task or stored, self.about.get("reference"), other)

    def named_as(self, task: Spec) -> "SavedRun":
        """With a policy that takes its cameras under that task's keys."""
        actor = copy.copy(self.policy.actor)
        actor.spec = named_as(actor.spec, task)
        return replace(self, policy=TrainedPolicy(actor))

    def task(self, other: Any = None) -> EnvFactory:
        task = self.evaluation(other).task
        assert task is not None
        return task
