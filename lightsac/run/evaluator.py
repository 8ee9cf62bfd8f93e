"""Scores a policy with its own environment and randomness, so that evaluating never alters training."""

from typing import Any

import gymnasium as gym
import torch

from lightsac.core import randomness
from lightsac.core.randomness import Use, derive
from lightsac.envs import episodes
from lightsac.envs.make import Task
from lightsac.policy import TrainedPolicy
from lightsac.replay.sampler import mean_per_sequence
from lightsac.replay.storage import Replay
from lightsac.replay.windows import Windows

HELD_OUT_ROWS = 10_240


class Evaluator:
    def __init__(self, task: Task | None, count: int, reference: tuple[float, float] | None) -> None:
        self.task, self.count, self.reference = task, count, reference
        self.env: gym.Env | None = None

    def in_environment(self, weights: dict[str, Any], seed: int) -> dict[str, float]:
        """Through the same object as `load_policy` gives, so the score is that of the saved policy."""
        if self.task is None:
            return {}
        with randomness.isolated(derive(seed, Use.EVALUATION)):
            self.env = self.env or self.task.make()
            returns = episodes.evaluate(self.env, TrainedPolicy(weights), seed, self.count)
        return {f"eval/{name}": value for name, value in episodes.scores(returns, self.reference).items()}

    def close(self) -> None:
        if self.env is not None:
            self.env.close()


@torch.no_grad()
def held_out_errors(replay: Replay, model: Any) -> dict[str, list[float]]:
    """Per run: the mean absolute TD error, and the action error (squared in [-1, 1], plus wrong choices)."""
    rows = torch.linspace(0, len(replay) - 1, min(len(replay), HELD_OUT_ROWS), dtype=torch.float64).long()
    windows, spec, errors = Windows(replay, model), model.spec, []
    model.eval()
    with randomness.isolated(0):
        for piece in rows.to(replay.device).split(1024):
            batch = model.prepare(windows.batch(piece.expand(model.runs, -1)))
            squared = (model.policy(batch.observation).choose() - batch.action).square()
            size, branches = spec.continuous, len(spec.branches)
            found = {
                "action_error": squared[..., :size].sum(-1) / max(size, 1)
                + squared[..., size:].sum(-1) / max(2 * branches, 1)
            }
            if (td_error := model.td_error(batch)) is not None:
                found["td_error"] = td_error
            errors.append({name: mean_per_sequence(x, batch.mask) for name, x in found.items()})
    model.train()
    return {f"holdout/{name}": torch.cat([e[name] for e in errors], 1).mean(1).tolist() for name in errors[0]}
