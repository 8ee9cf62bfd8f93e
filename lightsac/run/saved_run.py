"""What the commands that take a RUN share."""

import argparse
from dataclasses import dataclass
from typing import Any

from lightsac.core import checkpoint as checkpoints
from lightsac.core.errors import UserError
from lightsac.envs.factory import EnvFactory
from lightsac.policy.stored import actor_from
from lightsac.policy.trained import TrainedPolicy

RUN_HELP = "a run's folder, or a checkpoint such as RUN/checkpoints/best.ckpt"
ENV_HELP = "a Gymnasium id to use instead of the run's own environment"


@dataclass(frozen=True)
class SavedRun:
    path: str
    policy: TrainedPolicy
    about: dict[str, Any]  # empty for a checkpoint that a plain Trainer saved

    @classmethod
    def read(cls, path: str) -> "SavedRun":
        checkpoint = checkpoints.read_one_run(path)
        return cls(path, TrainedPolicy(actor_from(checkpoint)), checkpoint["lightsac"].get("run", {}))

    def task(self, env_id: str | None) -> EnvFactory:
        if env_id is None and not self.about.get("task"):
            raise UserError(f"{self.path} was trained without an environment. Name one with --env ID.")
        task = EnvFactory(env_id or self.about["task"] | {"train_wrappers": ()})
        policy, env = self.policy.spec, task.spec
        policy.require_same(env, f"The policy of {self.path}", task.name, "Name another with --env.", bounds=False)
        return task


def whole_number(text: str) -> int:
    """Also written as 1e5."""
    number = float(text)
    if number < 0 or not number.is_integer():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number")
    return int(number)


def count(text: str) -> int:
    if (number := whole_number(text)) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return number
