"""Clones ten demonstrations, and fine-tunes the clone online: python measure.py FOLDER NAME... (see VARIANTS).

A point must pass through a narrow gap in a wall, and then reach a goal. Only that is rewarded, and touching the wall
ends the episode. The networks have two layers of 64 units. Three seeds go on from one clone. An evaluation is 50
greedy episodes, from each seed's own starting states. The first column is the clone's success from those, and
the others are 500 steps apart.
"""

import sys
from pathlib import Path

import gymnasium
import numpy as np

import lightsac

SPEED, HALF_GAP, GOAL, GOAL_RADIUS = 0.12, 0.1, np.array([0.6, 0.0]), 0.15
SEEDS = [0, 1, 2]
SHARED = ["net.hidden=[64,64]", "algo.batch_size=128", "eval.episodes=50", "compile=false"]
SAC_AS_IT_IS = ["algo.tether=0", "algo.alpha=1", "algo.n_step=1", "net.critic_layer_norm=false"]
VARIANTS = {
    "sac": ["algo=sac", "steps=8000"],
    "sac-unprotected": ["algo=sac", "steps=2000", *SAC_AS_IT_IS, "algo.policy_lr=null", "algo.critic_lr=null"],
}


class Gap(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (3,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.point = np.array([-0.8, self.np_random.uniform(-0.8, 0.8)])
        self.gap = self.np_random.uniform(-0.6, 0.6)
        return self._observation(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        before, self.point = self.point, np.clip(self.point + SPEED * action, -1, 1)
        crashed = before[0] * self.point[0] <= 0 and abs(self.point[1] - self.gap) > HALF_GAP
        arrived = np.linalg.norm(self.point - GOAL) < GOAL_RADIUS
        return self._observation(), float(arrived), bool(crashed or arrived), False, {"is_success": bool(arrived)}

    def _observation(self) -> np.ndarray:
        return np.array([*self.point, self.gap], np.float32)


def make_task() -> gymnasium.Env:
    return gymnasium.wrappers.TimeLimit(Gap(), 40)


def demonstrations(episodes: int = 10) -> dict[str, np.ndarray]:
    """By a controller with a shaky hand, which does not always succeed."""
    task, rng, rows = make_task(), np.random.default_rng(0), []
    for episode in range(episodes):
        observation, ended = task.reset(seed=episode)[0], False
        while not ended:
            way = (GOAL if observation[0] > 0 else np.array([0.1, observation[2]])) - observation[:2]
            action = np.clip(0.7 * way / np.linalg.norm(way) + rng.normal(0, 0.25, 2), -1, 1).astype(np.float32)
            following, reward, terminated, truncated, _ = task.step(action)
            rows.append((observation, action, reward, following, terminated, truncated))
            observation, ended = following, terminated or truncated
    names = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def main(folder: str, *names: str) -> None:
    given = {"env": make_task, "data": demonstrations()}
    raw = "algo.normalize_observations=false"
    clone = lightsac.train("bc", raw, *SHARED, steps=1_000, run_dir=Path(folder, "clone"), **given)
    cloned = [clone.evaluate(seed=seed)["success_rate"] for seed in SEEDS]
    for name in names:
        words, run_dir = [*VARIANTS[name], *SHARED, "data.mix=0.5", "eval.every=500"], Path(folder, name)
        lightsac.train(None, *words, init_from=clone, seeds=SEEDS, run_dir=run_dir, **given)
        for seed, first in zip(SEEDS, cloned, strict=True):
            curve = lightsac.load_run(run_dir / f"seed-{seed}").metrics["eval/success_rate"].dropna()
            print(f"{name:16} seed {seed}", *(f"{x:4.0%}" for x in [first, *curve]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
