"""Scores a policy with its own environment and randomness, so that evaluating never alters training."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from lightsac.core import randomness, ranks
from lightsac.core.errors import BadReading
from lightsac.core.learner import Learner
from lightsac.envs.factory import EnvFactory
from lightsac.envs.interface import Environments
from lightsac.loop.scoring import Evaluation, as_deployed, open_for_scoring, score
from lightsac.policy.trained import TrainedPolicy
from lightsac.replay.sampler import mean_per_sequence
from lightsac.replay.storage import Storage
from lightsac.replay.windows import Windows
from lightsac.settings.run import EvalSettings

HELD_OUT_ROWS = 10_240


class Evaluator:
    def __init__(self, settings: EvalSettings, seeds: list[int]) -> None:
        self.settings, self.seeds = settings, seeds
        self.evaluation = Evaluation()
        self.held_out: Callable[[torch.device], Storage] | None = None
        self.borrowing: Callable[[], AbstractContextManager[Any]] = nullcontext  # around the use of a lent environment
        self.envs: dict[int, Environments] = {}

    @property
    def task(self) -> EnvFactory | None:
        return self.evaluation.task

    @property
    def reference(self) -> tuple[float, float] | None:
        return self.evaluation.reference

    def scores(self, learner: Any, in_environment: bool = True) -> list[dict[str, float]]:
        """For each run. The first rank finds them, and every rank gets them."""
        found: list[dict[str, float]] = [{} for _ in self.seeds]
        if ranks.index() == 0:
            if in_environment and self.task is not None:
                with as_deployed():
                    found = [self._in_environment(learner, run) for run in range(len(found))]
            if self.held_out is not None:
                for name, values in held_out_errors(self.held_out(learner.device), learner).items():
                    found = [own | {name: value} for own, value in zip(found, values, strict=True)]
        return ranks.broadcast(found)

    def close(self) -> None:
        while self.envs:
            self.envs.popitem()[1].close()

    def _in_environment(self, learner: Learner, run: int) -> dict[str, float]:
        """Through the same kind of object as `load_policy` gives, so the score is that of the saved policy."""
        assert self.task is not None
        actor, seed = learner.actor_of(run), self.seeds[run]
        if learner.runs > 1 and not all(weight.isfinite().all() for weight in actor.parameters()):
            return {}  # one seed has diverged, and the others go on
        with self.borrowing() if self.task.lends else nullcontext():
            if run not in self.envs or self.task.lends:
                with self.task.opening_a_second():
                    self.envs[run] = open_for_scoring(self.task, learner.spec, seed)
            with _saying_that_it_was_evaluation():
                found = score(TrainedPolicy(actor), self.evaluation, seed, self.settings, self.envs[run])
        return {f"eval/{name}": value for name, value in found.summary.items()}


@contextmanager
def _saying_that_it_was_evaluation() -> Iterator[None]:
    try:
        yield
    except BadReading as error:
        raise BadReading(f"In evaluation, {error}") from error
    except Exception as error:  # the environment's own, which keeps its type
        error.add_note("This happened in evaluation.")
        raise


@torch.no_grad()
def held_out_errors(replay: Storage, model: Any) -> dict[str, list[float]]:
    """Per run: the mean absolute TD error, and the action error (squared in [-1, 1], plus wrong choices)."""
    rows = torch.linspace(0, len(replay) - 1, min(len(replay), HELD_OUT_ROWS), dtype=torch.float64).long()
    windows, spec, actor, errors = Windows(replay, model), model.spec, model.actor, []
    at_once = model.sampling.batch_size if spec.images else 1024  # more frames may not fit in memory
    with randomness.isolated(0), torch.autocast(replay.device.type, enabled=False):
        for piece in rows.to(replay.device).split(at_once):
            batch = model.prepare(windows.batch(piece.expand(model.runs, -1)))
            logged = batch.action[..., : spec.action_size]  # the first of a chunk
            noise = logged.new_empty(*logged.shape[:-1], actor.noise_size).normal_() if actor.always_samples else None
            squared = (actor.choose(batch.observation, noise) - logged).square()
            size, branches = spec.continuous, len(spec.branches)
            found = {
                "action_error": squared[..., :size].sum(-1) / max(size, 1)
                + squared[..., size:].sum(-1) / max(2 * branches, 1)
            }
            if (td_error := model.td_error(batch)) is not None:
                found["td_error"] = td_error
            errors.append({name: mean_per_sequence(x, batch.mask) for name, x in found.items()})
    return {f"holdout/{name}": torch.cat([e[name] for e in errors], 1).mean(1).tolist() for name in errors[0]}
