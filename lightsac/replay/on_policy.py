"""The buffer of on-policy learning: a rollout, its advantages, then shuffled epochs over it."""

from typing import Any

import torch
from torch import Tensor

from lightsac.core import ranks
from lightsac.core.arrays import Array
from lightsac.core.batch import Batch, Observation, Steps, each
from lightsac.core.learner import Learner
from lightsac.nets.memory import state_size
from lightsac.replay.returns import discounted_sum
from lightsac.replay.sampler import Sampler
from lightsac.replay.storage import Replay
from lightsac.settings.replay import ReplaySettings


class RolloutBuffer:
    def __init__(self, learner: Learner, seeds: list[int], device: torch.device, envs: int) -> None:
        sampling = learner.sampling
        assert sampling.rollout is not None
        self.learner, self.rollout = learner, sampling.rollout
        self.size = -(-self.rollout.steps // (envs * ranks.count())) * envs
        capacity = self.size + envs  # where some environments only reset, a step can overshoot
        self.replay = Replay(learner.spec, capacity, device, state_size(sampling.net), "Lower algo.rollout.", envs)
        self.sampler = Sampler(self.replay, learner, seeds, ReplaySettings())
        self.windows = self.sampler.windows
        # Every step must fall within the shorter of the two unrolls of some sequence.
        self.stride = min(sampling.net.span(acts)[1] for acts in (True, False)) if sampling.net.memory else 1
        self.minibatches = self.rollout.steps // sampling.batch_size
        self.waiting: list[Tensor] = []  # the minibatches still to come, as indices into `anchors`
        self.anchors = torch.empty(0)
        self.extras: dict[str, Tensor] = {}

    def update_is_due(self, steps: int, updates: int) -> bool:
        return bool(self.waiting)

    def before_acting(self) -> None:
        if len(self.replay) >= self.size:
            # Only now, so that the ratio to the acting policy started at exactly 1.
            self.learner.observe(self._steps())
            self.replay.clear()

    def store(self, steps: Steps, envs: slice | Array, td_error: Tensor | None = None) -> None:
        self.replay.add(steps, envs)
        if len(self.replay) >= self.size:
            self._assess()
            generator, count = self.sampler.generators[0], len(self.anchors)
            orders = [
                torch.randperm(count, generator=generator, device=self.replay.device)
                for _ in range(self.rollout.epochs)
            ]
            # As many on every rank, and none empty, however the episodes fell into sequences.
            orders = [order.repeat(-(-self.minibatches // count)) for order in orders]
            self.waiting = [index for order in orders for index in order.tensor_split(self.minibatches)]

    def next_batch(self, progress: float) -> Batch:
        index = self.waiting.pop()
        extras = {name: values[:, index] for name, values in self.extras.items()}
        return self.windows.batch(self.anchors[None, index])._replace(extras=extras)

    def state_dict(self) -> dict[str, Any]:
        return {
            "replay": self.replay.state_dict(),
            "sampler": self.sampler.state_dict(),
            "round": {"waiting": self.waiting, "anchors": self.anchors, "extras": self.extras},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.replay.load_state_dict(state["replay"])
        self.sampler.load_state_dict(state["sampler"])
        saved, device = state["round"], self.replay.device
        self.waiting = [index.to(device) for index in saved["waiting"]]
        self.anchors, self.extras = saved["anchors"].to(device), each(lambda x: x.to(device), saved["extras"])

    def _steps(self) -> Steps:
        column, last = self.replay.column, self.replay.following[: len(self.replay)] < 0
        now, then = Observation(column("vector")), Observation(column("next_vector"))
        return Steps(now, column("action"), column("reward")[:, 0], then, column("terminated")[:, 0] > 0, last)

    def _assess(self) -> None:
        """Generalised advantage estimation (arXiv:1506.02438), per stream."""
        replay, windows = self.replay, self.windows
        following, preceding = replay.following[: len(replay)], replay.preceding[: len(replay)]
        depth = discounted_sum(torch.ones_like(preceding), 1.0, preceding) - 1
        self.anchors = (depth % self.stride == 0).nonzero()[:, 0]
        pieces = []
        for anchors in self.anchors.split(1024):
            batch = windows.batch(anchors[None])
            log_prob, value, next_value = self.rollout.assess(batch)
            pieces.append((log_prob, value, batch.reward + batch.discount * next_value - value))
        log_prob, value, delta = (torch.cat(x, 1) for x in zip(*pieces, strict=True))

        rows, exists = windows.walk(self.anchors, following, windows.unroll - 1)
        own = exists & (torch.arange(windows.unroll, device=rows.device) < self.stride)
        by_row = rows[own].argsort()
        row_value, row_delta = (x.view(*rows.shape, -1)[own][by_row] for x in (value, delta))
        advantages = discounted_sum(row_delta, windows.gamma * self.rollout.gae_lambda, following)
        advantage = advantages.mean(-1) - ranks.mean(advantages.mean())
        advantage = advantage / (ranks.mean(advantage.square().mean()).sqrt() + 1e-8)
        self.extras = {
            "log_prob": log_prob,
            "value": value,
            "return": (advantages + row_value)[rows].view_as(value),
            "advantage": advantage[rows].view_as(log_prob),
        }
