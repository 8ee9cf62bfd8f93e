"""A goal task's own rules for rewards and endings, in Gymnasium-Robotics' form, for hindsight replay."""

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from lightsac.core.arrays import Array, cast, like
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.envs import wrappers
from lightsac.envs.trial import Trial

KEYS = ("achieved_goal", "desired_goal")
ANSWERS = {"compute_reward": "reward", "compute_terminated": "flag"}
RULES = tuple(ANSWERS)
TRIAL_ROWS = 7  # unlike the usual sizes of a goal, and of a simulator's batch
ROUNDING = 1e-3  # replay holds float32, so a goal this close to the edge of success may lie on either side


class GoalRules:
    """`example` is the kind of array that the environment returns."""

    def __init__(self, env: Any, spec: Spec, example: Array, name: str) -> None:
        parts = [part for part in spec.observations if part.kind != "image"]
        ends = accumulate(part.width for part in parts)
        boxes = {
            x.path: (x.shape, slice(end - x.width, end)) for x, end in zip(parts, ends, strict=True) if not x.sizes
        }
        if not all((key,) in boxes for key in KEYS) or boxes[KEYS[:1]][0] != boxes[KEYS[1:]][0]:
            raise UserError(
                "replay.hindsight needs a Dict observation with achieved_goal and desired_goal, two Box or "
                f"MultiBinary spaces of one shape. {name} has [{'; '.join(map(str, spec.observations))}]. "
                "Use a goal task, and do not flatten it."
            )
        (self.shape, self.achieved), (_, self.desired) = (boxes[(key,)] for key in KEYS)
        self.dtype = str(wrappers.spaces_of(env)[0][KEYS[0]].dtype)  # type: ignore[index]
        self.name, self.example = name, example
        self.rules = {rule: _rule(env, rule, name) for rule in RULES}
        self.is_batched = hasattr(env, "num_envs")

    def judge(self, achieved: Tensor, desired: Tensor) -> tuple[Tensor, Tensor]:
        goals = [cast(like(x, self.example), self.dtype).reshape(-1, *self.shape) for x in (achieved, desired)]
        reward, terminated = (self._ask(rule, goals, achieved) for rule in RULES)
        return reward.float(), terminated.bool()

    def try_on(self, trial: Trial) -> None:
        vector, outcome = trial
        achieved, desired = vector[:, self.achieved], vector[:, self.desired]
        rows = torch.arange(TRIAL_ROWS) % len(vector)
        self.judge(achieved[rows], desired[rows])
        if outcome is not None and (going := ~like(outcome.last, vector)).any():  # an ended copy may have been reset
            reward, terminated = like(outcome.reward, vector).float(), like(outcome.terminated, vector)
            self.verify(*(x[going] for x in (achieved, desired, reward, terminated)))

    def verify(self, achieved: Tensor, desired: Tensor, reward: Tensor, terminated: Tensor) -> None:
        wrong = torch.ones_like(terminated)
        for stretch in (0, ROUNDING, -ROUNDING):
            paid, ends = self.judge(achieved + stretch * (achieved - desired), desired)
            wrong &= ~paid.isclose(reward, 1e-4, 1e-4) | (ends & ~terminated)
            if not wrong.any():
                return
        row = int(wrong.int().argmax())
        raise UserError(
            f"A step of {self.name} gave the reward {reward[row]:g} and terminated={bool(terminated[row])}, where "
            f"compute_reward gives {paid[row]:g} and compute_terminated {bool(ends[row])}, so relabelled steps would "
            "be wrong. Make the two follow step(), through any wrapper that changes goals or rewards."
        )

    def _ask(self, rule: str, goals: list[Array], example: Tensor) -> Tensor:
        method, rows = self.rules[rule], len(example)
        try:
            if self.is_batched or rule == RULES[0]:
                answers = method(*goals, {})
            else:  # given a batch, the mazes take one norm over all of it
                answers = [bool(method(*pair, {})) for pair in zip(*goals, strict=True)]
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{_needs(rule)} With an empty info, {self.name} raises {error!r}.") from error
        if len(answers := like(answers, example).flatten()) != rows:
            raise UserError(f"{_needs(rule)} For {rows} rows, {self.name} gives {len(answers)} {ANSWERS[rule]}s.")
        return answers


def _needs(rule: str) -> str:
    return (
        f"replay.hindsight calls {rule}(achieved, desired, {{}}), and needs one {ANSWERS[rule]} for each row of a "
        "batch of goals, from the goals alone."
    )


def _rule(env: Any, rule: str, name: str) -> Any:
    """Of the outermost layer that has it."""
    for layer in wrappers.layers(env):
        if hasattr(type(layer), rule):
            return getattr(layer, rule)
        if rule == RULES[0] and wrappers.changes_rewards(layer):
            raise UserError(
                f"{type(layer).__name__} changes the rewards of {name}, and replay.hindsight would give relabelled "
                "steps unchanged ones. Leave it out; algo.reward_scale and algo.reward_shift apply to both."
            )
    fix = "Use env.count in place of a VectorEnv" if hasattr(env, "num_envs") else "A wrapper can add it"
    raise UserError(f"replay.hindsight needs the method {rule}(achieved, desired, info), which {name} lacks. {fix}.")
