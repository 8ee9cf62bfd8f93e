"""From rows of replay to a batch: n-step returns, frame stacks and sequences."""

from typing import Any

import torch
from torch import Tensor

from lightsac.core.batch import Batch, History, Observation
from lightsac.core.learner import Learner
from lightsac.core.per_run import numbers_in, of_run
from lightsac.nets.memory import state_size
from lightsac.replay.storage import Storage


class Windows:
    def __init__(self, replay: Storage, learner: Learner) -> None:
        self.replay, self.learner, self.sampling = replay, learner, learner.sampling
        gammas: Any = self.sampling.gammas
        if numbers_in(gammas):
            gammas = [[of_run(gammas, run)] for run in range(learner.runs)]
        self.gamma = torch.tensor(gammas, dtype=torch.float32, device=replay.device)  # [stream] or [run, 1, stream]
        self.heeds_endings = 1 - self.gamma.new_tensor(self.sampling.ignore_done)
        self.lost_at_an_ending = self.gamma * self.heeds_endings
        net = self.sampling.net
        (self.policy_burn_in, policy_unroll), (critic_burn_in, critic_unroll) = (
            net.span(True),
            net.span(False),
        )
        self.lead = max(self.policy_burn_in, critic_burn_in)
        self.unroll = max(policy_unroll, critic_unroll) if net.memory else 1

    def batch(self, rows: Tensor) -> Batch:
        """`rows` [run, row] are the first steps that carry loss."""
        first, *others = (
            self._sequences(rows, n) if self.sampling.net.memory else self._steps(rows, n)
            for n in self.sampling.n_steps
        )
        if "next_action" in self.sampling.extras:
            first = first._replace(extras=self._next_actions(rows))
        if "taken" in self.sampling.extras:
            first = self._with_chunks(first, rows)
        return first._replace(second=others[0]) if others else first

    def single_steps(self, rows: Tensor) -> Batch:
        """Without memory, with the environment's raw reward and a discount of 1, or 0 after a true ending."""
        columns = self.replay.read(rows)
        now, then = self._observation(rows, columns), self._next_observation(rows, columns)
        return Batch(now, columns["action"], columns["reward"], 1 - columns["terminated"], then)

    def _next_actions(self, rows: Tensor) -> dict[str, Tensor]:
        """The action that was taken at the next observation, and 1 where there is one or 0 where not."""
        path, exists = self.walk(rows, self.replay.following, self.sampling.n_steps[0])
        action = self.replay.column("action", path[..., -1])
        return {"next_action": action, "has_next_action": exists[..., -1].to(action.dtype)}

    def _with_chunks(self, batch: Batch, rows: Tensor) -> Batch:
        """All actions of the n-step window as one vector, and for each entry 1 if it was taken. Beyond an episode's
        end, its last action repeats."""
        path, exists = self.walk(rows, self.replay.following, self.sampling.n_steps[0] - 1)
        actions = self.replay.column("action", path)
        taken = exists[..., None].expand_as(actions).to(actions.dtype)
        return batch._replace(action=actions.flatten(-2), extras={"taken": taken.flatten(-2)})

    def walk(self, rows: Tensor, links: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """`rows` and the next `count` along `links` on a new last axis, and which of them exist.
        Where the links end, the last row repeats."""
        path, exists = [rows], [torch.ones_like(rows, dtype=torch.bool)]
        for _ in range(count):
            onward = links[path[-1]]
            exists.append(onward >= 0)
            path.append(onward.where(exists[-1], path[-1]))
        return torch.stack(path, -1), torch.stack(exists, -1)

    def _steps(self, rows: Tensor, n: int) -> Batch:
        columns = self.replay.read(rows)
        reward, discount, ends, end_columns, _ = self._n_step(rows, columns, n)
        now, then = self._observation(rows, columns), self._next_observation(ends, end_columns)
        return Batch(now, columns["action"], reward, discount, then)

    def _n_step(
        self, rows: Tensor, columns: dict[str, Tensor], n: int
    ) -> tuple[Tensor, Tensor, Tensor, dict[str, Tensor], Tensor | int]:
        """Reward, discount, the window's last row with its columns, and the window's length."""
        length: Tensor | int = 1
        if n == 1:
            ends, discount = rows, self.gamma
            reward = self.learner.reward_streams(columns["reward"][..., 0], lambda: self._flat_steps(rows))
        else:
            path, exists = self.walk(rows, self.replay.following, n - 1)
            raw = self.replay.column("reward")[path, 0]
            rewards = self.learner.reward_streams(raw, lambda: self._flat_steps(path))
            powers = self.gamma.unsqueeze(-2) ** torch.arange(n, device=rows.device)[:, None]
            reward, ends, length = (
                (rewards * powers * exists[..., None]).sum(-2),
                path[..., -1],
                exists.sum(-1),
            )
            discount, columns = self.gamma ** exists.sum(-1, keepdim=True), self.replay.read(ends)
        lost = self.lost_at_an_ending if n == 1 else discount * self.heeds_endings
        return reward, torch.addcmul(discount, lost, columns["terminated"], value=-1), ends, columns, length

    def _flat_steps(self, rows: Tensor) -> Batch:
        return self.single_steps(rows.flatten(1))

    def _sequences(self, anchors: Tensor, n: int) -> Batch:
        """The window is `lead` steps before the anchor, the anchor, and the successors of it and of later rows."""
        replay = self.replay
        back, earlier = (x.flip(-1) for x in self.walk(anchors, replay.preceding, self.lead + 1))
        ahead, later = self.walk(anchors, replay.following, self.unroll + n - 2)
        before, after = replay.read(back[..., 1:]), replay.read(ahead)
        seen, coming = self._observation(back[..., 1:], before), self._next_observation(ahead, after)
        vector = torch.cat([seen.vector, coming.vector], 2)
        image = None if seen.image is None or coming.image is None else torch.cat([seen.image, coming.image], 2)
        led_here = replay.column("action", back[..., :-1]) * earlier[..., :-1, None]
        memory = before["memory"][:, :, self.lead - self.policy_burn_in]
        if not replay.widths["memory"]:  # a log holds no acting state
            memory = vector.new_zeros(*anchors.shape, state_size(self.sampling.net))
        rows = ahead[..., : self.unroll]
        columns = {name: x[:, :, : self.unroll] for name, x in after.items()}
        reward, discount, _, end_columns, length = self._n_step(rows, columns, n)
        position = torch.arange(self.unroll, device=rows.device).expand_as(rows)
        history = History(torch.cat([led_here, after["action"]], 2), earlier[..., 1:-1], memory, position)
        now = Observation(vector, image, self._legal(columns["legal"]), history)
        then = Observation(
            vector,
            image,
            self._legal(end_columns["next_legal"]),
            history._replace(position=position + length),
        )
        return Batch(now, columns["action"], reward, discount, then, mask=later[..., : self.unroll])

    def _observation(self, rows: Tensor, columns: dict[str, Tensor]) -> Observation:
        image = self._stack(rows, self.sampling.net.frames) if self.replay.spec.images else None
        return Observation(columns["vector"], image, self._legal(columns["legal"]))

    def _next_observation(self, rows: Tensor, columns: dict[str, Tensor]) -> Observation:
        image = None
        if self.replay.spec.images:
            image = self.replay.next_images(rows)
            if self.sampling.net.frames > 1:
                image = torch.cat([self._stack(rows, self.sampling.net.frames - 1), image], -3)
        return Observation(columns["next_vector"], image, self._legal(columns["next_legal"]))

    def _stack(self, rows: Tensor, frames: int) -> Tensor:
        """Oldest first. An episode's first frame stands in for those before it."""
        path, _ = self.walk(rows, self.replay.preceding, frames - 1)
        return self.replay.images(path.flip(-1)).flatten(-4, -3)

    def _legal(self, column: Tensor) -> Tensor | None:
        return column > 0 if self.replay.spec.masked else None
