"""Hindsight replay (arXiv:1707.01495): most rows of a batch pretend that a goal which was reached had been the aim."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from lightsac.core import ranks
from lightsac.core.arrays import Array, copied, like, namespace, on_host_if_cpu
from lightsac.core.batch import Batch, Observation, Steps
from lightsac.core.learner import Learner
from lightsac.core.randomness import Use, derive, restore
from lightsac.replay.saving import first_rows, restore_rows
from lightsac.replay.storage import Replay
from lightsac.replay.windows import Windows

RELABELLED = 4  # rows for each that keeps its goal: the paper's k


class Goals(Protocol):
    """A goal task's rules. The slices are columns of an observation's vector."""

    achieved: slice
    desired: slice

    def judge(self, achieved: Tensor, desired: Tensor) -> tuple[Tensor, Tensor]:
        """[row, goal] twice -> each row's reward, and whether it ends the episode."""

    def verify(self, achieved: Tensor, desired: Tensor, reward: Tensor, terminated: Tensor) -> None:
        """Raises unless `judge` gives what the environment gave."""


class Timelines:
    """Each environment's rows in the order of its steps, so that any step of an episode is one look-up away.

    Steps are counted for each environment, and an episode is known by its first one.
    """

    def __init__(self, replay: Replay, envs: int) -> None:
        # Twice an even share, because a batched simulator's environment can spend every other step on a reset.
        self.replay, self.length = replay, 2 * -(-replay.capacity // envs)
        shapes = {
            "steps": (envs,),
            "places": (replay.capacity, 3),  # of each row: its environment, its episode and its step
            "rows": (self.length, envs),  # of each step
            "ends": (self.length, envs),  # of each episode: its newest step
        }
        self.tables = {name: torch.zeros(x, dtype=torch.long, device=replay.device) for name, x in shapes.items()}
        others = torch.arange(envs, device=replay.device), replay.preceding
        self._writable = [on_host_if_cpu(x) for x in (*self.tables.values(), *others)]

    def add(self, new_rows: Array, envs: slice | Array) -> None:
        steps, places, rows, ends, every_env, preceding = self._writable
        xp, env, previous = namespace(steps), every_env[envs], preceding[new_rows]
        step = steps[env]
        episode = xp.where(previous >= 0, places[previous, 1], step)
        places[new_rows] = xp.stack([env, episode, step], 1)
        rows[step % self.length, env], ends[episode % self.length, env], steps[env] = new_rows, step, step + 1

    def choose(self, rows: Tensor, strategy: str, draws: Tensor) -> Tensor:
        """For each row, one of the same episode, by a draw from [0, 1). An open episode counts as far as it has got."""
        places = self.tables["places"]
        env, episode, step = places[rows].unbind(-1)
        last = self.tables["ends"][episode % self.length, env]
        first = {"future": step, "episode": episode, "final": last}[strategy]
        chosen = self.tables["rows"][(first + (draws * (last + 1 - first)).long()) % self.length, env]
        still_held = (places[chosen, :2] == places[rows, :2]).all(-1)  # the oldest episodes have lost their start
        return chosen.where(still_held, rows)

    def state_dict(self) -> dict[str, Tensor]:
        steps = self.tables["steps"]
        used = {"steps": len(steps), "places": len(self.replay)}
        return {name: first_rows(x, used.get(name, int(steps.max()))) for name, x in self.tables.items()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for name, table in self.tables.items():
            restore_rows(table.zero_(), state[name])


class HindsightWindows(Windows):
    """Relabels copies of raw rows, so replay keeps what happened, and standardising comes afterwards."""

    replay: Replay

    def __init__(self, replay: Replay, learner: Learner, seeds: Sequence[int], goals: Goals, strategy: str) -> None:
        super().__init__(replay, learner)
        self.goals, self.strategy, self.timelines = goals, strategy, Timelines(replay, len(replay.open_rows))
        self.generators = [
            torch.Generator(replay.device).manual_seed(derive(seed, Use.HINDSIGHT, ranks.index())) for seed in seeds
        ]

    def batch(self, rows: Tensor) -> Batch:
        """The rows are in random order, so the first ones are as good as any to relabel."""
        goals, count = self.goals, rows.shape[1] * RELABELLED // (RELABELLED + 1)
        columns = self.replay.read(rows)
        achieved, desired = (columns["next_vector"][..., part] for part in (goals.achieved, goals.desired))
        reward, terminated = columns["reward"][..., 0], columns["terminated"][..., 0] > 0
        goals.verify(*(x[:, count:].flatten(0, 1) for x in (achieved, desired, reward, terminated)))

        goal = self._draw_goals(rows[:, :count])
        paid, ends = (
            x.view(len(rows), count) for x in goals.judge(*(x.flatten(0, 1) for x in (achieved[:, :count], goal)))
        )
        ended = terminated[:, :count]
        if ended.any():  # an ending that the old goal does not explain, such as a fall, stays
            ends[ended] |= ~goals.judge(achieved[:, :count][ended], desired[:, :count][ended])[1]
        reward, terminated = (torch.cat([x, old[:, count:]], 1) for x, old in ((paid, reward), (ends, terminated)))

        batch = super().batch(rows)
        return batch._replace(
            observation=self._aimed_at(goal, batch.observation),
            next_observation=self._aimed_at(goal, batch.next_observation),
            reward=self.learner.reward_streams(reward, lambda: self.single_steps(rows)),
            discount=self.gamma * (1 - terminated[..., None] * self.heeds_endings),
        )

    def as_sampled(self, steps: Steps) -> Steps:
        """For the statistics of observations. Were the task's own goal constant, every other would be an outlier."""
        if self.replay.added // len(self.replay.open_rows) % (RELABELLED + 1) == 0:
            return steps
        reached = steps.next_observation.vector[:, self.goals.achieved]
        return steps._replace(observation=self._aimed_at(reached, steps.observation))

    def state_dict(self) -> dict[str, Any]:
        return {"timelines": self.timelines.state_dict(), "generators": [x.get_state() for x in self.generators]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.timelines.load_state_dict(state["timelines"])
        restore(self.generators, state["generators"])

    def _draw_goals(self, rows: Tensor) -> Tensor:
        shape, device = rows.shape[1:], rows.device
        draws = torch.stack(
            [torch.rand(shape, generator=x, dtype=torch.float64, device=device) for x in self.generators]
        )
        chosen = self.timelines.choose(rows, self.strategy, draws)
        return self.replay.column("next_vector", chosen)[..., self.goals.achieved]

    def _aimed_at(self, goal: Array, observation: Observation) -> Observation:
        """As many of the first rows as there are goals."""
        vector = copied(observation.vector)
        vector[..., : goal.shape[-2], self.goals.desired] = like(goal, vector)
        return observation._replace(vector=vector)
