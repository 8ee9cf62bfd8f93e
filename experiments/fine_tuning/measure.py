"""Clones ten demonstrations, and fine-tunes the clone online: python measure.py FOLDER NAME... (see VARIANTS).

A point must pass through a narrow gap in a wall, and then reach a goal. Only that is rewarded, and touching the wall
ends the episode. The networks have two layers of 64 units. Each of three seeds goes on from its own clone, and each
evaluation is 50 greedy episodes. The success of the clone stands in the first column.
"""

import sys
from pathlib import Path

import gymnasium
import numpy as np

import lightsac

SPEED, HALF_GAP, GOAL, GOAL_RADIUS = 0.12, 0.1, np.array([0.6, 0.0]), 0.15
STEPS, SEEDS = 4_000, (0, 1, 2)
SHARED = ["net.hidden=[64,64]", "algo.batch_size=128", "eval.episodes=50", "compile=false"]
VARIANTS = {
    "sac": ["algo=sac", "data.mix=0.5"],
    "sac-unprotected": ["algo=sac", "data.mix=0.5", "algo.tether=0", "algo.alpha=1"],
    "sac-untethered": ["algo=sac", "data.mix=0.5", "algo.tether=0"],
    "td3": ["algo=td3", "data.mix=0.5"],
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
    for seed in SEEDS:
        clone = Path(folder, f"clone-{seed}")
        cloned = lightsac.train("bc", *SHARED, steps=1_000, seed=seed, run_dir=clone, **given)
        for name in names:
            words = [*VARIANTS[name], *SHARED, "eval.every=500"]
            run_dir = Path(folder, f"{name}-{seed}")
            run = lightsac.train(None, *words, init_from=clone, steps=STEPS, seed=seed, run_dir=run_dir, **given)
            curve = [cloned.results["success_rate"], *run.metrics["eval/success_rate"].dropna()]
            print(f"{name:16} seed {seed}", *(f"{x:5.0%}" for x in curve), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
