"""Playing whole episodes with a trained policy, for evaluation and for recording."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from lightsac.core.arrays import HOST, Array, like
from lightsac.core.batch import each
from lightsac.core.codec import Codec
from lightsac.core.errors import Diverged, notice
from lightsac.core.messages import activity
from lightsac.core.text import amount
from lightsac.envs.interface import Environments, Outcome, Reading
from lightsac.policy.trained import TrainedPolicy


class Played(NamedTuple):
    reading: Reading
    actions: list[np.ndarray]
    outcome: Outcome  # `real` is always given, and `last` includes a cut
    cut: np.ndarray


class Episode(NamedTuple):
    earned: float
    success: float  # NaN where the environment does not say
    cut: bool


def play(
    envs: Environments,
    policy: TrainedPolicy | Callable[[], Any],
    max_steps: int,
    rng: np.random.Generator | None = None,
) -> Iterator[Played]:
    """Without end, from the first episode on. Greedy, sampled with `rng`, or whatever a function gives."""
    envs.rewind()
    codec = Codec(envs.spec)
    if isinstance(policy, TrainedPolicy):
        policy.reset()
    lengths, abandoned = np.zeros(envs.count, int), np.zeros(envs.count, bool)
    while True:
        reading = _on_host(envs.observe())
        actions = policy.act_on(*reading, rng) if isinstance(policy, TrainedPolicy) else policy()
        if not all(np.isfinite(part).all() for part in actions):
            raise Diverged("The policy's action is NaN, so its weights have diverged")
        actions = codec.inside_the_space(actions)
        reading_after, *rest = envs.step(actions)
        outcome = Outcome(_on_host(reading_after), *(None if x is None else like(x, HOST) for x in rest))
        real = ~abandoned if outcome.real is None else outcome.real & ~abandoned
        lengths += real
        cut = real & ~outcome.last & (lengths >= max_steps)
        yield Played(reading, actions, outcome._replace(real=real, last=real & outcome.last | cut), cut)
        # A batch cannot end one of its episodes, so a cut one is ignored until it ends, or until all are cut.
        lengths[outcome.last | cut], abandoned = 0, (abandoned | cut) & ~outcome.last
        if abandoned.all():
            envs.end_episodes()
            abandoned[:] = False
        if isinstance(policy, TrainedPolicy):
            policy.reset(np.flatnonzero(outcome.last | cut | ~real))


def evaluate(envs: Environments, policy: TrainedPolicy, episodes: int, max_steps: int) -> list[Episode]:
    """Every evaluation starts from the same states. Each copy plays its share, so short episodes are not favoured."""
    earned, success = np.zeros(envs.count), np.full(envs.count, math.nan)
    numbers = np.arange(envs.count)  # of the episode that each copy plays
    played: dict[int, Episode] = {}
    with activity("Evaluating") as work:
        for _, _, outcome, cut in play(envs, policy, max_steps):
            earned += outcome.task_reward * outcome.real
            if outcome.success is not None:
                success = np.where(np.isnan(outcome.success) | ~outcome.real, success, outcome.success)  # type: ignore[operator]
            for index in np.flatnonzero(outcome.last):
                if numbers[index] < episodes:
                    played[numbers[index]] = Episode(earned[index].item(), success[index].item(), cut[index])
                numbers[index] += envs.count
                earned[index], success[index] = 0, math.nan
            work.done = len(played) / episodes
            if len(played) == episodes:
                break
    found = [played[number] for number in range(episodes)]
    if cut_short := sum(episode.cut for episode in found):
        notice(
            f"{cut_short} evaluation episodes had not ended after {max_steps:,} steps, and were cut (eval.max_steps)."
        )
    return found


def scores(episodes: list[Episode], reference: tuple[float, float] | None) -> dict[str, float]:
    returns, successes = [x.earned for x in episodes], np.array([x.success for x in episodes])
    mean = float(np.mean(returns))
    found = {"return_mean": mean, "return_std": float(np.std(returns))}
    if reference is not None:
        found["normalized_score"] = 100 * (mean - reference[0]) / (reference[1] - reference[0])
    if not np.isnan(successes).all():
        found["success_rate"] = float(np.mean(successes == 1))
    return found


def describe_scores(scores: dict[str, float]) -> str:
    if "eval/return_mean" in scores:
        more = {"eval/normalized_score": ", normalised {:.1f}", "eval/success_rate": ", success {:.0%}"}
        rest = "".join(form.format(scores[name]) for name, form in more.items() if name in scores)
        return f"return {amount(scores['eval/return_mean'])} ± {amount(scores['eval/return_std'])}{rest}"
    names = {"holdout/td_error": "TD error", "holdout/action_error": "action error"}
    held_out = ", ".join(f"{label} {scores[name]:.4g}" for name, label in names.items() if name in scores)
    return f"held-out {held_out}" if held_out else "no score"


def _on_host(reading: Reading) -> Reading:
    leaves: list[Array] = [like(leaf, HOST) for leaf in reading.leaves]
    return Reading(leaves, each(lambda x: like(x, HOST), reading.mask))
